package coverage

import (
	"slices"

	"github.com/asapd/asapd/internal/cores"
	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

// Form is a subplan split into a base and what it does with the base's rows. Subplans that differ
// only in their projections and key predicates have the same base.
type Form struct {
	Base    ir.Node
	Columns []ir.Expr // the subplan's, over the base
	// Where holds the predicates that run before anything that can fail. After holds those that run
	// later: they must be applied, but the rows that they drop were seen, errors and all.
	Where, After logic.Selection
	equal        [][2]ir.Expr // expressions that an inner join has made equal, as (right, left)
}

// Splitter splits subplans, each once. It is for one goroutine.
type Splitter struct {
	forms   map[ir.ID]*Form
	assumed map[assumedKey]assumed
	failed  map[attempt]bool
	sizes   map[ir.ID]int
}

// NewSplitter returns a splitter.
func NewSplitter() *Splitter {
	return &Splitter{forms: map[ir.ID]*Form{}, assumed: map[assumedKey]assumed{}, failed: map[attempt]bool{}, sizes: map[ir.ID]int{}}
}

// EachWithSplitter calls do for each i in [0, n), on all cores. Neighbours have much in common, so they
// share a splitter.
func EachWithSplitter(n int, do func(s *Splitter, i int)) {
	const run = 256
	cores.Each((n+run-1)/run, func(part int) {
		s := NewSplitter()
		for i := part * run; i < min((part+1)*run, n); i++ {
			do(s, i)
		}
	})
}

// Split returns a subplan's form, which is shared and must not be changed.
func (s *Splitter) Split(n ir.Node) *Form {
	f, ok := s.forms[n.ID()]
	if !ok {
		f = s.split(n)
		s.forms[n.ID()] = f
	}
	return f
}

func whole(base ir.Node) *Form { return &Form{Base: base, Columns: base.Schema().Refs()} }

func (s *Splitter) split(n ir.Node) *Form {
	if n.Traits().Has(ir.Volatile) {
		return whole(n)
	}
	switch n := n.(type) {
	case *ir.Scan:
		f := &Form{Base: ir.ScanAll(n.Table), Where: ir.Conjuncts(n.Where)}
		for _, c := range n.Columns {
			f.Columns = append(f.Columns, n.Table.Columns.Ref(c))
		}
		return f
	case *ir.Filter:
		f := *s.Split(n.Input)
		conditions := ir.Conjuncts(ir.Substitute(n.Predicate, f.Columns))
		if n.Input.Traits().Has(ir.Raises) {
			f.After = slices.Concat(f.After, conditions)
		} else {
			f.Where = slices.Concat(f.Where, conditions)
		}
		return &f
	case *ir.Project:
		if !discardsValue(n) {
			return s.project(n)
		}
	case *ir.Aggregate:
		return s.aggregate(n)
	case *ir.Sample:
		return s.sample(n)
	case *ir.Join:
		// A base keeps the columns of all its tables, so they double with each nested self-join.
		const maxBaseColumns = 1024
		width := len(s.Split(n.Left).Base.Schema()) + len(s.Split(n.Right).Base.Schema())
		if n.Kind != ir.FullJoin && n.Kind != ir.MarkJoin && n.Kind != ir.SingleJoin && width <= maxBaseColumns {
			return s.join(n)
		}
	case *ir.Unique:
		f := s.beforeFailure(n.Input)
		f.Base = ir.Unique{Input: f.Base, Keys: ir.SubstituteAll(n.Keys, f.Columns), Message: n.Message}.Build()
		return &f
	case *ir.Limit:
		if len(n.Per) > 0 && n.CountFrom == nil {
			return s.limitPerGroup(n)
		}
	}
	return whole(ir.MapInputs(n, func(in ir.Node) ir.Node { return s.Split(in).Node() }))
}

// Node returns the subplan in a canonical shape.
func (f *Form) Node() ir.Node { return ir.Select(f.selected(f.Where, f.After), f.Columns...) }

// selected returns the base's rows that meet the conditions, in a shape that identifies them.
func (f *Form) selected(where, after logic.Selection) ir.Node {
	n := ir.Where(f.Base, canonical(where)...)
	if len(after) == 0 {
		return n
	}
	return ir.Where(ir.Project{Input: n, Exprs: n.Schema().Refs()}.Build(), canonical(after)...)
}

// canonical orders the conditions that cannot raise, whose order does not matter.
func canonical(conditions logic.Selection) logic.Selection {
	conditions = slices.Clone(conditions)
	slices.SortStableFunc(conditions, func(a, b ir.Expr) int {
		if x, y := a.Traits()&ir.Raises, b.Traits()&ir.Raises; x|y != 0 {
			return int(x) - int(y)
		}
		return a.ID().Compare(b.ID())
	})
	return conditions
}

// beforeFailure returns the form of the input of something that can fail. Conditions that already
// stand between two such things stay where they are, as part of the base.
func (s *Splitter) beforeFailure(input ir.Node) Form {
	f := *s.Split(input)
	if len(f.After) > 0 {
		f.Base, f.After = f.selected(nil, f.After), nil
	}
	return f
}

func (s *Splitter) input(n ir.Node) Form {
	if n.OwnTraits().Has(ir.Raises) {
		return s.beforeFailure(n.Inputs()[0])
	}
	return *s.Split(n.Inputs()[0])
}

// discardsValue reports whether a projection is timestamp() of a vector. How the vector's values were computed
// still matters then, since that drops native histograms: timestamp(abs(h)) is empty, and timestamp(h) is not.
func discardsValue(n *ir.Project) bool {
	_, isScalar := n.Input.(*ir.Instants)
	return !isScalar && slices.ContainsFunc(n.Exprs, func(e ir.Expr) bool { return ir.CallOf(e, ir.PromTime) != nil })
}

func isComputedValue(e ir.Expr) bool {
	_, isCall := e.(*ir.Call)
	return isCall && e.Type().Kind == ir.Float64
}

func (s *Splitter) project(n *ir.Project) *Form {
	f := s.input(n)
	f.Columns = ir.SubstituteAll(n.Exprs, f.Columns)
	if n.OwnTraits().Has(ir.Raises) { // computed even if nothing reads it, so it is part of the base
		exprs := f.Base.Schema().Refs()
		for i, e := range f.Columns {
			if e.Traits().Has(ir.Raises) {
				f.Columns[i], exprs = ir.NewRef(len(exprs), e.Type()), append(exprs, e)
			}
		}
		f.Base = ir.Select(f.Base, exprs...)
	}
	return &f
}

// overKeys rewrites a condition to read the given expressions, if all rows that are equal in
// those meet it alike. It uses the equalities of the form's joins where it has to.
func (f *Form) overKeys(condition ir.Expr, keys []ir.Expr) (ir.Expr, bool) {
	out, ok := ir.InTermsOf(condition, keys)
	for _, pair := range slices.Backward(f.equal) {
		if ok {
			break
		}
		condition = ir.Replace(condition, func(e ir.Expr) ir.Expr {
			over, ok := ir.InTermsOf(e, pair[:1])
			if !ok || len(e.Columns()) == 0 {
				return nil
			}
			return ir.Substitute(over, pair[1:])
		})
		out, ok = ir.InTermsOf(condition, keys)
	}
	return out, ok && !logic.TellsApart(out)
}

// lift takes the conditions that read only the keys above an operator that keeps groups of equal
// keys apart. It returns them, over the keys, and the operator's input with the others.
func (f *Form) lift(keys []ir.Expr) (lifted Form, input ir.Node) {
	part := func(conditions logic.Selection) (up, down logic.Selection) {
		for _, c := range conditions {
			if over, ok := f.overKeys(c, keys); ok && len(keys) > 0 && !c.Traits().Has(ir.Raises) && !f.hidesFailure(c, keys) {
				up = append(up, over)
			} else {
				down = append(down, c)
			}
		}
		return up, down
	}
	var where, after logic.Selection
	lifted.Where, where = part(f.Where)
	lifted.After, after = part(f.After)
	return lifted, f.selected(where, after)
}

// hidesFailure reports whether a condition reaches the keys only through a join that can fail.
// Lifted, it would look like a condition on the other side, which lets other rows meet the join.
func (f *Form) hidesFailure(c ir.Expr, keys []ir.Expr) bool {
	_, direct := ir.InTermsOf(c, keys)
	return !direct && f.Base.Traits().Has(ir.Raises)
}

func (s *Splitter) aggregate(n *ir.Aggregate) *Form {
	g := s.grouping(n)
	keys := g.Keys
	if len(n.Sets) > 0 {
		keys = nil
	}
	lifted, input := g.Input.lift(keys)
	lifted.Base = ir.Aggregate{Input: input, Keys: g.Keys, Measures: g.Measures, Sets: n.Sets}.Build()
	lifted.Columns = lifted.Base.Schema().Refs()
	return &lifted
}

func (s *Splitter) sample(n *ir.Sample) *Form {
	f := s.Split(n.Input)
	lifted, input := f.lift([]ir.Expr{ir.Substitute(n.Labels(), f.Columns)})
	base := *n
	base.Input = ir.Select(input, f.Columns...)
	lifted.Base, lifted.Columns = base.Build(), ir.VectorSchema.Refs()
	return &lifted
}

func (s *Splitter) limitPerGroup(n *ir.Limit) *Form {
	f := s.input(n)
	base := n.MapExprs(func(e ir.Expr) ir.Expr { return ir.Substitute(e, f.Columns) })
	keys := ir.SubstituteAll(n.Per, f.Columns)
	lifted, input := f.lift(keys)
	return &Form{
		Base: base.WithInputs(input), Columns: f.Columns, equal: f.equal,
		Where: ir.SubstituteAll(lifted.Where, keys), After: ir.SubstituteAll(lifted.After, keys),
	}
}

func (s *Splitter) join(n *ir.Join) *Form {
	left, right := s.input(n), s.beforeFailure(n.Right)
	inner := n.Kind == ir.InnerJoin || n.Kind == ir.MatchJoin
	if !inner { // dropping right rows does more than drop result rows
		right = Form{Base: right.selected(right.Where, nil), Columns: right.Columns}
	}
	if !n.Kind.GivesRight() && n.Right.Traits().Has(ir.OnGrid) && slices.ContainsFunc(right.Columns, isComputedValue) {
		right = *whole(right.Node()) // as in discardsValue: x and abs(h) is not x and h
	}
	shift := func(exprs []ir.Expr) []ir.Expr {
		out := make([]ir.Expr, len(exprs))
		for i, e := range exprs {
			out[i] = ir.Shift(e, len(left.Base.Schema()))
		}
		return out
	}
	both := slices.Concat(left.Columns, shift(right.Columns))
	if n.Kind == ir.LeftJoin { // a computed column must turn NULL with the rest
		right.Base = ir.Select(right.Base, right.Columns...)
		both = slices.Concat(left.Columns, shift(right.Base.Schema().Refs()))
	}
	base := ir.Join{Kind: n.Kind, Left: left.Base, Right: right.Base, On: ir.AllOf(canonical(ir.Conjuncts(ir.Substitute(n.On, both)))...)}.Build()
	f := &Form{Base: base, Columns: both[:len(n.Schema())], Where: slices.Concat(left.Where, shift(right.Where)), After: left.After, equal: left.equal}
	if inner {
		f.equal = slices.Clone(f.equal)
		for _, pair := range right.equal {
			f.equal = append(f.equal, [2]ir.Expr(shift(pair[:])))
		}
		keys, _ := base.Keys()
		for _, k := range keys {
			if kind := k.Left.Type().Kind; kind == ir.Text || kind == ir.Labels || kind.IsInteger() {
				f.equal = slices.Insert(f.equal, len(left.equal), [2]ir.Expr{shift([]ir.Expr{k.Right})[0], k.Left})
			}
		}
	}
	return f
}

// Grouping is an aggregate over the base of its input.
type Grouping struct {
	Input    Form
	Keys     []ir.Expr
	Measures []ir.Measure
}

// Grouping returns an aggregate's keys and measures over the base of its input.
func (s *Splitter) Grouping(n *ir.Aggregate) (g Grouping, ok bool) {
	if len(n.Sets) > 0 || n.Traits().Has(ir.Volatile) {
		return g, false
	}
	return s.grouping(n), true
}

func (s *Splitter) grouping(n *ir.Aggregate) Grouping {
	g := Grouping{Input: s.input(n)}
	g.Keys = ir.SubstituteAll(n.Keys, g.Input.Columns)
	for _, m := range n.Measures {
		m.Allows = ir.Guarantee{} // it decides the query's accuracy, and not what is computed
		g.Measures = append(g.Measures, m.Map(func(e ir.Expr) ir.Expr { return ir.Substitute(e, g.Input.Columns) }))
	}
	return g
}
