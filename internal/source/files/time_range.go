package files

import (
	"fmt"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

// checkTimeRange refuses the dates and timestamps that SQL here cannot hold. DuckDB writes
// infinity as the largest integer, which would wrap around to an ordinary day.
func checkTimeRange(v *vector.Vector, t ir.Type) error {
	first, last := int64(pgtime.MinDate), int64(pgtime.MaxDate)
	switch {
	case t.Kind.IsTimestamp():
		first *= pgtime.Day
		last = (last+1)*pgtime.Day - 1
	case t.Kind != ir.Date:
		return nil
	}
	for row, value := range vector.Values[int64](v) {
		if (value < first || value > last) && !v.IsNull(row) {
			return fmt.Errorf("a %s is infinite, or outside the years 4714 BC to 200000: write NULL or a finite one in its place", t)
		}
	}
	return nil
}
