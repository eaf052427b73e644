package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// withoutImplied drops the comparisons with constants that other conjuncts imply, and adds false if
// some exclude each other.
func (o *optimizer) withoutImplied(conjuncts []ir.Expr) []ir.Expr {
	const most = 64 // each is compared with every other
	if len(conjuncts) < 2 || len(conjuncts) > most {
		return conjuncts
	}
	boxes, _ := partition(conjuncts, func(e ir.Expr) bool { return o.free(e) && logic.IsBox(e) })
	if len(boxes) < 2 {
		return conjuncts
	}
	if logic.Selection(boxes).IsEmpty() {
		return append(conjuncts, ir.False)
	}
	for i, box := range slices.Backward(slices.Clone(boxes)) {
		others := slices.Delete(slices.Clone(boxes), i, i+1)
		if logic.Selection(others).Implies(box) {
			boxes = others
			at := slices.IndexFunc(conjuncts, func(e ir.Expr) bool { return e.ID() == box.ID() })
			conjuncts = slices.Delete(slices.Clone(conjuncts), at, at+1)
		}
	}
	return conjuncts
}
