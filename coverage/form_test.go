package coverage

import (
	"testing"

	"github.com/asapd/asapd/ir"
)

func TestNestedSelfJoinsKeepTheirBaseNarrow(t *testing.T) {
	schema := ir.Schema{{Type: ir.Int64.Type()}, {Type: ir.Float64.Type()}, {Type: ir.Text.Type()}}
	var n ir.Node = ir.ScanAll(&ir.Table{Name: "r", Columns: schema})
	splitter := NewSplitter()
	for depth := 1; depth <= 40; depth++ {
		both := ir.Join{Left: n, Right: n}.Build().Schema()
		on := ir.Predicate(ir.Eq, both.Ref(0), both.Ref(len(n.Schema())))
		n = ir.Select(ir.Join{Left: n, Right: n, On: on}.Build(), both.Ref(0))
		form := splitter.Split(n)
		if width := len(form.Base.Schema()); width > 1024 || len(form.Columns) != 1 {
			t.Fatalf("at depth %d, the form has %d columns over a base of %d; want 1 over at most 1024", depth, len(form.Columns), width)
		}
	}
}
