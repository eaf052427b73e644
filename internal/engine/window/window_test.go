package window

import (
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

func TestFunctionsOverTwoPartitions(t *testing.T) {
	bigint, double := ir.Int64.Type(), ir.Float64.Type()
	partition, x := vector.Of[int64](1, 1, 1, 1, 1, 2), vector.Of[int64](10, 20, 20, 30, 40, 50)
	twos := vector.Of[int64](2, 2, 2, 2, 2, 2)
	w := &ir.Window{Partition: []ir.Expr{ir.NewRef(0, bigint)}, Order: []ir.SortKey{{Expr: ir.NewRef(1, bigint)}}}
	layout := NewLayout(w, []*vector.Vector{partition, x}, x.Len())
	for _, c := range []struct {
		fn   *ir.AggregateFunction
		t    ir.Type
		args []*vector.Vector
		want string
	}{
		{ir.RowNumber, bigint, nil, "1 2 3 4 5 1"},
		{ir.Rank, bigint, nil, "1 2 2 4 5 1"},
		{ir.DenseRank, bigint, nil, "1 2 2 3 4 1"},
		{ir.PercentRank, double, nil, "0 0.25 0.25 0.75 1 0"},
		{ir.CumeDist, double, nil, "0.2 0.6 0.6 0.8 1 1"},
		{ir.Ntile, bigint, []*vector.Vector{twos}, "1 1 1 2 2 1"},
		{ir.Lag, bigint, []*vector.Vector{x}, "NULL 10 20 20 30 NULL"},
		{ir.Lead, bigint, []*vector.Vector{x, twos, partition}, "20 30 40 1 1 2"},
		{ir.FirstValue, bigint, []*vector.Vector{x}, "10 10 10 10 10 50"},
		{ir.LastValue, bigint, []*vector.Vector{x}, "10 20 20 30 40 50"},
		{ir.NthValue, bigint, []*vector.Vector{x, twos}, "NULL 20 20 20 20 NULL"},
	} {
		out, err := layout.Compute(t.Context(), ir.WindowCall{Measure: ir.Measure{Fn: c.fn, Type: c.t}}, c.args, nil)
		if err != nil {
			t.Fatal(err)
		}
		var cells []string
		for i := range out.Len() {
			cells = append(cells, out.Value(i, c.t).String())
		}
		if got := strings.Join(cells, " "); got != c.want {
			t.Errorf("%s: got %s, want %s", c.fn.Name, got, c.want)
		}
	}
}
