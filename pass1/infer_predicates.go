package pass1

import (
	"slices"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// maxFacts bounds what is known of one node, and what is inferred for it. Without a bound, a chain of
// joins would give every input the predicates of all the others.
const maxFacts = 16

// inferPredicates filters one side of a join by what is known of the other side's keys.
//
//	Join(l.k = r.k, Scan l where k = 1, Scan r)  =>  Join(l.k = r.k, Scan l where k = 1, Filter(k = 1, Scan r))
//
// The side must be one whose rows matter only where they have a partner: a unless b{job="x"} keeps
// the series of a from every other job.
func inferPredicates(o *optimizer, root ir.Node) ir.Node {
	known := facts{o, map[ir.ID][]ir.Expr{}}
	return eachNode(func(o *optimizer, n ir.Node) ir.Node {
		j, ok := n.(*ir.Join)
		if !ok {
			return n
		}
		sides, changed := slices.Clone(j.Inputs()), false
		for from, source := range j.Inputs() {
			to := j.Inputs()[1-from]
			if len(known.of(source)) == 0 || len(known.of(to)) == maxFacts {
				continue
			}
			_, news := partition(o.across(j, from, known.of(source)), func(e ir.Expr) bool { return logic.Selection(known.of(to)).Implies(e) })
			if len(news) > 0 && logic.Fence(j) != "" {
				o.decline("the join can fail on the rows that it would drop", news[0], to)
			} else if len(news) > 0 {
				sides[1-from], changed = ir.Where(to, news...), true
			}
		}
		if !changed {
			return n
		}
		return j.WithInputs(sides...)
	})(o, root)
}

// across returns the predicates for the other side of a join that follow from those on one side.
func (o *optimizer) across(j *ir.Join, from int, predicates []ir.Expr) (inferred []ir.Expr) {
	if len(predicates) == 0 || j.Kind == ir.FullJoin || from == right && j.Kind != ir.InnerJoin && j.Kind != ir.SemiJoin && j.Kind != ir.MatchJoin {
		return nil
	}
	var sides [2][]ir.Expr
	keys, _ := j.Keys()
	for _, k := range keys {
		if o.allFree(k.Left, k.Right) {
			sides[left], sides[right] = append(sides[left], k.Left), append(sides[right], k.Right)
		}
	}
	for _, p := range predicates[:min(len(predicates), maxFacts)] {
		overKeys, ok := ir.InTermsOf(p, sides[from])
		if !ok || len(overKeys.Columns()) == 0 || logic.TellsApart(overKeys) {
			continue
		}
		if e := o.substitute(overKeys, sides[1-from]); len(e.Columns()) > 0 && o.free(e) && (!onGrid(j.Left) || onLabels(e)) {
			inferred = append(inferred, e)
		}
	}
	return inferred
}

// facts finds predicates that every row of a node meets.
type facts struct {
	*optimizer
	known map[ir.ID][]ir.Expr
}

func (f facts) of(n ir.Node) []ir.Expr {
	found, ok := f.known[n.ID()]
	if !ok {
		found = ir.Conjuncts(ir.AllOf(f.find(n)...))
		found = slices.Clip(found[:min(len(found), maxFacts)])
		f.known[n.ID()] = found
	}
	return found
}

// stated returns the conjuncts that are about one column. Copies of others could multiply without end.
func (f facts) stated(condition ir.Expr) []ir.Expr {
	found, _ := partition(ir.Conjuncts(condition), func(e ir.Expr) bool { return len(e.Columns()) == 1 && f.free(e) && !isLargeList(e) })
	return found
}

func (f facts) find(n ir.Node) []ir.Expr {
	switch n := n.(type) {
	case *ir.Scan:
		var found []ir.Expr
		for _, e := range f.stated(n.Where) {
			if at := slices.Index(n.Columns, e.Columns()[0]); at >= 0 {
				found = append(found, ir.Remap(e, func(int) int { return at }))
			}
		}
		return found
	case *ir.Filter:
		return append(f.stated(n.Predicate), f.of(n.Input)...)
	case *ir.Project:
		return restated(f.of(n.Input), n.Exprs)
	case *ir.Sample:
		return restated(f.of(n.Input), []ir.Expr{n.Labels()})
	case *ir.Aggregate:
		if len(n.Sets) == 0 {
			return restated(f.of(n.Input), n.Keys)
		}
	case *ir.Sort, *ir.Limit, *ir.Window, *ir.Unique, *ir.WithGrid:
		return f.of(n.Inputs()[0])
	case *ir.SetOp:
		common := f.of(n.Branches[0])
		for _, b := range n.Branches[1:] {
			common, _ = partition(common, func(e ir.Expr) bool { return n.Kind != ir.Union || has(f.of(b), e) })
		}
		common, _ = partition(common, func(e ir.Expr) bool { return keepsRows(n) || !logic.TellsApart(e) })
		return common
	case *ir.Join:
		if n.Kind == ir.FullJoin {
			return nil
		}
		found := f.of(n.Left)
		if n.Kind == ir.InnerJoin || n.Kind == ir.MatchJoin {
			for _, e := range f.of(n.Right) {
				found = append(found, ir.Shift(e, len(n.Left.Schema())))
			}
		}
		return found
	}
	return nil
}

// restated returns those of the predicates that can be said of the expressions' results.
func restated(predicates, exprs []ir.Expr) (found []ir.Expr) {
	for _, p := range predicates {
		if e, ok := ir.InTermsOf(p, exprs); ok && len(e.Columns()) > 0 {
			found = append(found, e)
		}
	}
	return found
}
