package clickhouse

import (
	"context"
	"regexp"
	"strings"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
)

// rowFilter finds a row policy in a plan: as a step of its own, or within the step that reads.
var rowFilter = regexp.MustCompile(`(?i)row[ -]level (security )?filter`)

// restriction returns why the user may not be reading all that the table's parts hold, or "". A row
// policy can depend on other tables and on the time, so no list of changes would do for it.
//
// It asks for a plan, since that checks the grants and shows the policies without a further privilege.
func (t *Table) restriction(ctx context.Context) (string, error) {
	var names []string
	for _, c := range t.Schema.Columns {
		names = append(names, chsql.Name(c.Name))
	}
	var line, why string
	err := t.source.each(ctx, "EXPLAIN actions = 1 SELECT "+strings.Join(names, ", ")+" FROM "+t.From.Name, func() {
		if rowFilter.MatchString(line) {
			why = "a row policy decides which rows the user sees"
		}
	}, &line)
	if code := sqlstate.Of(err, ""); code == denied || code == refused {
		return "the user may not read all of it: " + err.Error(), nil
	}
	return why, err
}
