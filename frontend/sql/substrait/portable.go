package substrait

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Portable returns an equal plan that keeps its meaning in DataFusion, or the reason why there is none.
//
// DataFusion finds a function by its name alone, gives it a meaning of its own, and infers its type
// anew. So the plan has only what is known to mean the same there, on types for which it does.
func Portable(root ir.Node) (_ ir.Node, err error) {
	defer recoverInto(&err)
	if root = ir.Transform(root, withoutMark); root.Traits().Has(ir.Volatile) || treeSize(root) > maxInlined {
		unlike("a plan that is this large, or calls random()")
	}
	root = (&porter{}).node(ir.Transform(root, inDoubles))
	columns := root.Schema().Refs()
	for i, c := range columns {
		if c.Type().Kind == ir.Decimal || c.Type().Kind.IsTimestamp() {
			columns[i] = portCast(ir.NewCall(ir.Cast, c.Type(), c))
		}
	}
	return ir.Transform(ir.Select(root, columns...), func(n ir.Node) ir.Node { return n.MapExprs(withTwoValues) }), nil
}

func unlike(format string, args ...any) {
	panic(failure{sqlstate.FeatureNotSupported.Errorf("DataFusion is not known to give PostgreSQL's result for "+format, args...)})
}

// inDoubles gives a node a double for each numeric. DataFusion's decimal quotients have few digits.
func inDoubles(node ir.Node) ir.Node {
	check := func(near bool) {
		if !near {
			unlike("what the last digit of a quotient or an average could decide")
		}
	}
	switch n := node.(type) {
	case *ir.Aggregate:
		a := *n
		a.Measures = nil
		for _, m := range n.Measures {
			m, near := m.InDoubles()
			check(near)
			a.Measures = append(a.Measures, m)
		}
		node = &a
	case *ir.Values:
		if slices.Contains(n.Types, ir.Numeric.Type()) {
			return valuesInDoubles(n)
		}
	}
	return node.MapExprs(func(e ir.Expr) ir.Expr {
		e, near := ir.InDoubles(e)
		check(near)
		return e
	})
}

func valuesInDoubles(n *ir.Values) ir.Node {
	out := ir.Values{Rows: make([][]ir.Value, len(n.Rows))}
	for c, t := range n.Types {
		out.Types = append(out.Types, ir.NullValue(t).InDoubles().Type)
		for i, row := range n.Rows {
			out.Rows[i] = append(out.Rows[i], row[c].InDoubles())
		}
	}
	return out.Build()
}

// withoutMark parts the rows of a mark join by their mark. DataFusion misplaces the columns of its own.
func withoutMark(node ir.Node) ir.Node {
	n, ok := node.(*ir.Join)
	if !ok || n.Kind != ir.MarkJoin {
		return node
	}
	var branches []ir.Node
	rest := n.Left
	marked := func(rows ir.Node, mark ir.Expr) {
		branches = append(branches, ir.Select(rows, append(rows.Schema().Refs(), mark)...))
	}
	part := func(mark, test ir.Expr) {
		marked(ir.Join{Kind: ir.SemiJoin, Left: rest, Right: n.Right, On: ir.AllOf(n.On, test)}.Build(), mark)
		rest = ir.Join{Kind: ir.AntiJoin, Left: rest, Right: n.Right, On: ir.AllOf(n.On, test)}.Build()
	}
	if part(ir.True, n.Test); n.Test != nil {
		part(null(ir.True), ir.Predicate(ir.IsNull, n.Test))
	}
	marked(rest, ir.False)
	return ir.SetOp{Kind: ir.Union, All: true, Branches: branches}.Build()
}

// porter walks a plan as the tree that it is written as.
type porter struct{ renamed int64 }

func (p *porter) node(node ir.Node) ir.Node {
	if a, ok := node.(*ir.Aggregate); ok {
		return portAggregate(a.WithInputs(p.node(a.Input)).(*ir.Aggregate))
	}
	inputs := slices.Clone(node.Inputs())
	for i, in := range inputs {
		inputs[i] = p.node(in)
	}
	switch n := node.WithInputs(inputs...).MapExprs(portExpr).(type) {
	case *ir.Scan:
		for _, c := range ColumnsRead(n) {
			checkType(n.Table.Columns[c].Type)
		}
		return n
	case *ir.Values, *ir.Filter, *ir.Project:
		return n
	case *ir.Sort:
		return overKeys(n)
	case *ir.Limit:
		if len(n.Per) > 0 {
			unlike("a limit for each group")
		}
		return overKeys(n)
	case *ir.Join:
		return p.join(*n)
	case *ir.SetOp:
		if n.Kind != ir.Union || !n.All {
			unlike("a set operation other than UNION ALL")
		}
		return n
	default:
		unlike("the operator %s", strings.TrimPrefix(fmt.Sprintf("%T", n), "*ir."))
		return nil
	}
}

// overKeys computes the keys of an order below it.
func overKeys(n ir.Node) ir.Node {
	columns := n.Schema().Refs()
	ordered := n.MapExprs(func(e ir.Expr) ir.Expr {
		if _, plain := canonical(e).(*ir.Ref); plain {
			return e
		}
		columns = append(columns, canonical(e))
		return ir.NewRef(len(columns)-1, e.Type())
	})
	return ir.Select(ordered.WithInputs(ir.Select(n.Inputs()[0], columns...)), n.Schema().Refs()...)
}

func (p *porter) join(n ir.Join) ir.Node {
	if n.Kind == ir.SingleJoin {
		if n.Kind = ir.LeftJoin; !hasOnePartner(&n) {
			unlike("a scalar subquery that may have several rows")
		}
	}
	crosses := n.On == nil && (n.Kind == ir.InnerJoin || n.Kind == ir.LeftJoin && hasOneRow(n.Right))
	if !crosses && len(ir.ColumnsOf(n.On)) == 0 {
		unlike("a %s join without a condition", n.Kind)
	}
	conditions := ir.Conjuncts(n.On)
	for i, e := range conditions {
		if c := ir.CallOf(e, ir.NotDistinct); c != nil { // as a key, its optimizer would forget that NULLs match
			bothNull := ir.AllOf(ir.Predicate(ir.IsNull, c.Args[0]), ir.Predicate(ir.IsNull, c.Args[1]))
			conditions[i] = ir.NewCall(ir.Coalesce, c.Type(), ir.Predicate(ir.Eq, c.Args...), bothNull)
		}
	}
	n.On = ir.AllOf(conditions...)
	// DataFusion names a column after its table or its expression, and fails where two of a join are named alike.
	seen, clash := map[string]bool{}, false
	for side, input := range n.Inputs() {
		ir.Walk(input, func(n ir.Node) {
			name := ""
			if scan, ok := n.(*ir.Scan); ok {
				name = scan.Table.Name
			}
			if side == 0 {
				seen[name] = true
			}
			clash = clash || side == 1 && seen[name]
		})
	}
	if clash {
		p.renamed++
		columns, always := n.Right.Schema().Refs(), ir.Predicate(ir.Gt, typing.Int(p.renamed), typing.Int(0))
		for i, c := range columns {
			columns[i] = ir.NewCall(ir.Coalesce, c.Type(), c, ir.NewCall(ir.Case, c.Type(), always, null(c), null(c)))
		}
		n.Right = ir.Select(n.Right, columns...)
	}
	return n.Build()
}

func null(like ir.Expr) ir.Expr { return ir.NewConst(ir.NullValue(like.Type())) }

// opaque returns an equal expression that DataFusion's optimizer does not see through.
func opaque(e ir.Expr) ir.Expr { return ir.NewCall(ir.Coalesce, e.Type(), e, null(e)) }

func double(f float64) ir.Expr { return ir.NewConst(ir.FloatValue(f)) }

// portAggregate computes the keys and the arguments first, and each different measure once.
func portAggregate(n *ir.Aggregate) ir.Node {
	if len(n.Sets) > 0 || len(n.Schema()) == 0 {
		unlike("grouping sets")
	}
	var inputs, columns []ir.Expr
	input := func(e ir.Expr) ir.Expr {
		i := slices.IndexFunc(inputs, func(known ir.Expr) bool { return known.ID() == e.ID() })
		if i < 0 {
			i, inputs = len(inputs), append(inputs, e)
		}
		return ir.NewRef(i, e.Type())
	}
	// To a key that it knows to be unique, DataFusion adds the columns which that decides, and so moves the measures.
	regroups := false
	ir.Walk(n.Input, func(below ir.Node) { _, groups := below.(*ir.Aggregate); regroups = regroups || groups })
	var out ir.Aggregate
	for _, k := range n.Keys {
		if k = canonical(portExpr(k)); regroups {
			k = opaque(k)
		}
		key := input(k)
		if columns = append(columns, key); len(inputs) > len(out.Keys) {
			out.Keys = append(out.Keys, key)
		}
	}
	add := func(m ir.Measure) ir.Expr {
		if m.Filter != nil { // an argument is evaluated only for the rows that pass
			x := append(slices.Clip(m.Args), ir.True)[0]
			m.Args, m.Filter = []ir.Expr{ir.NewCall(ir.Case, x.Type(), m.Filter, x, null(x))}, nil
		}
		m = m.Map(func(e ir.Expr) ir.Expr {
			if e = portExpr(e); m.Distinct {
				e = canonical(e)
			}
			return input(e)
		})
		i := slices.IndexFunc(out.Measures, func(known ir.Measure) bool { return known.ID() == m.ID() })
		if i < 0 {
			i, out.Measures = len(out.Measures), append(out.Measures, m)
		}
		return ir.NewRef(len(out.Keys)+i, m.Type)
	}
	for _, m := range n.Measures {
		columns = append(columns, portMeasure(m, add))
	}
	if out.Input = n.Input; len(inputs) > 0 {
		out.Input = ir.Select(n.Input, inputs...)
	}
	return ir.Select(out.Build(), columns...)
}

// portMeasure returns a measure in terms of those that it adds.
func portMeasure(m ir.Measure, add func(ir.Measure) ir.Expr) ir.Expr {
	if parts, ok := m.SumAndCount(); ok { // its average of decimals is one, of few digits
		return portExpr(parts.Finish([]ir.Expr{portMeasure(parts.Measures[0], add), portMeasure(parts.Measures[1], add)}))
	}
	t, extreme := m.Type, m.Fn == ir.Min || m.Fn == ir.Max
	switch {
	case len(m.Args) > 1:
	case m.Fn == ir.Sum && m.Args[0].Type().Kind.IsInteger(): // its sum of integers wraps around
		m.Args, m.Type = []ir.Expr{ir.NewCast(m.Args[0], wideInteger)}, ir.DecimalType(ir.MaxPrecision, 0)
		return ir.NewCast(add(m), t)
	case extreme && t.Kind == ir.Float64:
		return floatExtreme(m, add)
	case m.Fn == ir.Count, m.Fn == ir.Sum && (t.Kind == ir.Decimal || t.Kind == ir.Float64), m.Fn.IgnoresRepeats:
		return add(m)
	case m.Fn == ir.Summarize:
		unlike("a summary of the family %s, which Substrait has no type for", m.Sketch.Family)
	}
	unlike("this call of %s", m.Fn.Name)
	return nil
}

// floatExtreme finds the extreme among the finite values, and apart from that which kind of value wins.
func floatExtreme(m ir.Measure, add func(ir.Measure) ir.Expr) ir.Expr {
	x, kinds, finite := m.Args[0], m, m
	odd := []ir.Expr{double(math.Inf(-1)), nil, double(math.Inf(1)), double(math.NaN())} // in their order
	is := func(a, b ir.Expr) ir.Expr { return ir.Predicate(ir.Eq, a, b) }
	isFinite := ir.Predicate(ir.Lt, ir.NewCall(ir.Abs, m.Type, x), odd[2])
	rank := func(i int) ir.Expr { return ir.NewConst(ir.IntValue(int64(i))) }
	kinds.Type, finite.Filter = ir.Int64.Type(), ir.AllOf(m.Filter, isFinite)
	kinds.Args = []ir.Expr{ir.NewCall(ir.Case, kinds.Type, isFinite, rank(1), is(x, odd[0]), rank(0), is(x, odd[2]), rank(2), ir.Predicate(ir.IsNotNull, x), rank(3), null(rank(0)))}
	won := add(kinds)
	return ir.NewCall(ir.Case, m.Type, is(won, rank(0)), odd[0], is(won, rank(2)), odd[2], is(won, rank(3)), odd[3], add(finite))
}
