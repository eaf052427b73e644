package tablestate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/e2e/sqltest"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// closeGroups has groups about 1% apart in size and in values, in tied pairs. One has a NULL key, one only NULLs,
// and three values that are not finite.
func closeGroups(r *rand.Rand, groups, size int) *database {
	t := sqltest.Table{Name: "e", Columns: events}
	for g := range groups {
		own := rand.New(rand.NewPCG(uint64(g/2), r.Uint64N(2)))
		for range size + size*(g/2)/100 {
			row := []ir.Value{
				{Type: events[0].Type, Int: epoch.Add(time.Duration(61+own.IntN(4*60)) * time.Minute).UnixMicro()}, ir.TextValue(fmt.Sprint("s", g)), ir.IntValue(200),
				ir.IntValue(own.Int64()), ir.FloatValue(float64(90+g/2) + own.Float64()),
			}
			switch g {
			case groups / 2:
				row[1] = ir.NullValue(events[1].Type)
			case 1, 2, 3:
				row[4] = ir.FloatValue([]float64{math.Inf(1), math.Inf(-1), math.NaN()}[g-1])
			case 0:
				row[3], row[4] = ir.NullValue(events[3].Type), ir.NullValue(events[4].Type)
			}
			t.Rows = append(t.Rows, row)
		}
	}
	db := newDatabase(t)
	db.tables["e"].Stats.Columns[1].Distinct, db.tables["e"].Stats.Columns[3].Distinct = 40, 1e8
	return db
}

func TestCertifiedThresholds(t *testing.T) {
	const epsilon = 0.05
	estimated := 0
	for seed := range uint64(48) {
		r := rand.New(rand.NewPCG(seed, 9))
		groups, size := 40, 1500
		measure, threshold := "percentile_cont(0.9) WITHIN GROUP (ORDER BY ms)", 97+r.IntN(8)
		if seed%2 == 1 {
			measure, threshold = "count(DISTINCT who)", 1600+r.IntN(100)
		}
		if seed%8 == 4 || seed%8 == 6 {
			measure, threshold = "percentile_disc(0.5) WITHIN GROUP (ORDER BY -ms)", -threshold
		}
		if seed%16 == 1 {
			groups, size, threshold = ir.MaxVerdicts+1, 4, 12
		}
		text, top := "SELECT svc, "+measure+" FROM e WHERE ts > now() - interval '79 hours' GROUP BY 1 ", seed%4 >= 2
		if top {
			text += fmt.Sprintf("ORDER BY 2 %s, 1 LIMIT %d OFFSET %d", []string{"", "DESC", "DESC NULLS LAST", "NULLS FIRST"}[r.IntN(4)], 1+r.IntN(22), r.IntN(3))
		} else {
			text += fmt.Sprintf("HAVING %s %s %d", measure, []string{"<", "<=", ">", ">="}[r.IntN(4)], threshold)
		}
		w := workloadOf(text)
		w.Accuracy, w.Memory = &workload.Accuracy{Kind: workload.Relative, Epsilon: epsilon}, new(int64(400<<20))
		want, got, _, route := both(t, planned(t, closeGroups(r, groups, size), w, false), text)
		g := route.Guarantee
		if route.Source != planfile.FromBoth || !g.Meets(ir.Guarantee{Kind: ir.RelativeError, Epsilon: epsilon, Delta: 0.01}) ||
			(g.Delta > 0.009) != (seed%2 == 1) || (g.Epsilon == 0) != top {
			t.Errorf("%s: from %s with %s: %s", text, route.Source, g, route.Reason)
			continue
		}
		if !top {
			byKey := func(a, b []string) int { return strings.Compare(a[0], b[0]) }
			slices.SortFunc(want, byKey)
			slices.SortFunc(got, byKey)
		}
		if !slices.EqualFunc(want, got, func(a, b []string) bool {
			if a[1] == b[1] {
				return a[0] == b[0]
			}
			estimated++
			x, _ := strconv.ParseFloat(a[1], 64)
			y, _ := strconv.ParseFloat(b[1], 64)
			return a[0] == b[0] && math.Abs(x-y) <= (g.Epsilon+1e-9)*math.Abs(x)
		}) {
			t.Errorf("%s\nwant %v\ngot  %v", text, want, got)
		}
	}
	if estimated == 0 {
		t.Error("no group was let in on its estimate")
	}
}

func TestWhatCannotBeCertifiedIsExact(t *testing.T) {
	db := closeGroups(rand.New(rand.NewPCG(1, 9)), 40, 300)
	for _, rest := range []string{
		"HAVING median(ms) = 100", "HAVING median(ms) > avg(code) / 2", "HAVING median(ms) - 100 > 0",
		"HAVING median(ms) > 100 OR count(*) > 350", "HAVING median(ms) > 95 AND median(ms) < 105", "HAVING median(ms) > 100 ORDER BY 2, 1 LIMIT 3",
	} {
		text := "SELECT svc, median(ms) FROM e WHERE ts > now() - interval '79 hours' GROUP BY 1 " + rest
		w := workloadOf(text)
		w.Accuracy, w.Memory = &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.05}, new(int64(400<<20))
		if route := agrees(t, planned(t, db, w, false), text); route.Guarantee.Kind != ir.Exact {
			t.Errorf("%s: %s", text, route.Guarantee)
		}
	}
}
