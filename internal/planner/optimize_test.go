package planner

import (
	"strings"
	"testing"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/ir"
)

type oneTable struct{}

func (oneTable) Names() []string { return []string{"t"} }

func (oneTable) Table(name string) (*ir.Table, error) {
	return &ir.Table{Name: name, Columns: ir.Schema{{Name: "k", Type: ir.Text.Type()}, {Name: "y", Type: ir.Float64.Type()}}}, nil
}

func TestChoose(t *testing.T) {
	const (
		having   = "SELECT k, sum(y) FROM t GROUP BY k HAVING k = 'a'"
		quantile = "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY y) FROM t"
	)
	onePercent := ir.Guarantee{Kind: ir.RelativeError, Epsilon: 0.01, Delta: 0.01}
	for _, c := range []struct {
		text, id, off string
		accuracy      ir.Guarantee
		want          string
	}{
		{text: having, want: "where k = 'a'"},
		{text: having, id: "c0", want: "Filter k = 'a'"},
		{text: having, off: "PushFilterBelowAggregate", want: "Filter k = 'a'"},
		{text: having, id: "c9", want: "there is no candidate"},
		{text: having, off: "Nothing", want: "there is no rule"},
		{text: quantile, want: "percentile_cont"},
		{text: quantile, accuracy: onePercent, id: "c2", want: "ddsketch"},
		{text: quantile, accuracy: ir.Guarantee{Kind: ir.RelativeError, Epsilon: 1e-15}, id: "c2", want: "there is no candidate"},
		{text: "SELECT k FROM t GROUP BY k HAVING count(DISTINCT y) > 5", accuracy: onePercent, want: "count(distinct y)"},
	} {
		q, err := sql.Lower(c.text, sql.Options{Catalog: oneTable{}})
		if err != nil {
			t.Fatal(err)
		}
		s := Planner{Disabled: strings.Fields(c.off)}
		var got string
		if err := CheckRules(s.Disabled); err != nil {
			got = err.Error()
		} else if plan, err := s.Choose(q.Root, c.accuracy, c.id); err != nil {
			got = err.Error()
		} else {
			got = ir.Format(plan)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got\n%s", c, got)
		}
	}
}

func TestPromQLHasASecondPlanOnlyIfItSelectsLess(t *testing.T) {
	for text, want := range map[string]int{`abs(a{job="x"} * 2)`: 1, `abs(-a) / b`: 1, `a{job="x"} / b`: 2} {
		q, err := promql.Lower(text, promql.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if plans := new(Planner).candidatesOf(q.Root, ir.Guarantee{}); len(plans) != want || plans[0].Plan != q.Root {
			t.Errorf("%s has %d plans, want %d with the lowered one first", text, len(plans), want)
		}
	}
}
