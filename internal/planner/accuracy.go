package planner

import (
	"context"

	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass2"
)

// usableAccuracy returns the accuracy to plan a query for. Where estimates would not keep the one that it allows,
// it also returns which of its expressions is the cause.
func usableAccuracy(ctx context.Context, plan ir.Node, allowed ir.Guarantee) (_ ir.Guarantee, cause string) {
	if allowed.Kind == ir.Exact {
		return allowed, ""
	}
	estimated := pass2.Estimated(plan, allowed)
	switch g := ir.GuaranteeOf(estimated); {
	case g.Kind == ir.Exact:
		return allowed, ""
	case !g.Meets(allowed) && g.Kind == ir.NoGuarantee:
		return allowed, "an estimate would lose its bound in " + ir.LostBound(estimated)
	case !g.Meets(allowed):
		return allowed, "its estimates' errors would add up to more than it allows"
	}
	if rounding := failingCheck(ctx, estimated); rounding != nil {
		return ir.Guarantee{}, "its values are too small to stay within the error in " + checkedIn(rounding)
	}
	return allowed, "an estimate would not make it cheaper"
}

// checkedIn spells the first expression of a node that is checked.
func checkedIn(n ir.Node) (text string) {
	for _, e := range ir.ExprsOf(n) {
		ir.Contains(e, func(e ir.Expr) bool {
			if c := ir.CallOf(e, ir.Checked); c != nil && text == "" {
				text = ir.FormatOver(c.Args[0], n.Inputs()[0])
			}
			return text != ""
		})
	}
	return text
}
