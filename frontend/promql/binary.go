package promql

import (
	"errors"
	"slices"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/ir"
)

var comparisons = map[parser.ItemType]*ir.Function{
	parser.EQLC: ir.PromEq, parser.NEQ: ir.PromNe, parser.LSS: ir.PromLt, parser.LTE: ir.PromLe, parser.GTR: ir.PromGt, parser.GTE: ir.PromGe,
}

// operate returns the value of a binary operator; for a comparison, as the bool modifier has it.
func operate(op parser.ItemType, a, b ir.Expr) ir.Expr {
	if compare := comparisons[op]; compare != nil {
		return ir.NewCall(ir.PromBool, ir.Float64.Type(), ir.Predicate(compare, a, b))
	}
	return arithmetic(op.String(), a, b)
}

func isLowered(op parser.ItemType) bool {
	return op.IsSetOperator() || comparisons[op] != nil || ir.PromFunction(op.String()) != nil
}

func filters(e *parser.BinaryExpr) bool { return e.Op.IsComparisonOperator() && !e.ReturnBool }

var errKeepsName = errors.New("in older versions of Prometheus, atan2 keeps the metric's name")

// mayKeepName reports whether the upstream may leave an operand's name on the result of arithmetic.
func (l *lowering) mayKeepName(op parser.ItemType, operands ...vector) bool {
	return op == parser.ATAN2 && l.isOlderPrometheus() &&
		slices.ContainsFunc(operands, func(v vector) bool { return !v.oneName || v.name != "" })
}

func (l *lowering) binary(e *parser.BinaryExpr) vector {
	if e.LHS.Type() == parser.ValueTypeScalar || e.RHS.Type() == parser.ValueTypeScalar {
		return l.withScalar(e)
	}
	left, right := l.vector(e.LHS), l.vector(e.RHS)
	if l.mayKeepName(e.Op, left, right) {
		return vector{node: l.opaque(e, errKeepsName)}
	}
	m := matching{on: e.VectorMatching.On, names: sorted(e.VectorMatching.MatchingLabels)}
	switch e.Op {
	case parser.LAND:
		return left.withNode(m.join(ir.SemiJoin, left.node, right.node))
	case parser.LUNLESS:
		return left.withNode(m.join(ir.AntiJoin, left.node, right.node))
	case parser.LOR:
		return vector{
			node:    union(left.node, right.node, m),
			oneName: left.oneName && right.oneName && left.name == right.name, name: left.name,
			closed: left.closed && right.closed, only: slices.Concat(left.only, right.only),
		}
	}
	return match(e, m, left, right)
}

func (l *lowering) withScalar(e *parser.BinaryExpr) vector {
	vectorExpr, scalarExpr := e.LHS, e.RHS
	scalarFirst := e.LHS.Type() == parser.ValueTypeScalar
	if scalarFirst {
		vectorExpr, scalarExpr = e.RHS, e.LHS
	}
	v := l.vector(vectorExpr)
	if l.mayKeepName(e.Op, v) {
		return vector{node: l.opaque(e, errKeepsName)}
	}
	input, values := attach(v.node, l.scalar(scalarExpr))
	a, b := ir.ValueColumn, values[0]
	if scalarFirst {
		a, b = b, a
	}
	if filters(e) {
		return v.withNode(ir.Select(ir.Where(input, ir.Predicate(comparisons[e.Op], a, b)), ir.VectorSchema.Refs()...))
	}
	return v.mapped(input, operate(e.Op, a, b))
}

var trims = map[parser.ItemType]*ir.Function{parser.TRIM_UPPER: ir.TrimAbove, parser.TRIM_LOWER: ir.TrimBelow}

// trim lowers the trimming of native histograms at a scalar. It keeps their names.
func (l *lowering) trim(e *parser.BinaryExpr) vector {
	v := l.vector(e.LHS)
	input, bounds := attach(v.node, l.scalar(e.RHS))
	trimmed := ir.NewCall(trims[e.Op], ir.Float64.Type(), ir.ValueColumn, bounds[0])
	return v.withNode(project(onlyHistograms(input), ir.LabelsColumn, ir.TimeColumn, trimmed))
}

func onlyHistograms(n ir.Node) ir.Node {
	return ir.Where(n, ir.Predicate(ir.IsHistogram, ir.ValueColumn))
}

func sorted(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// matching is on(names) or ignoring(names).
type matching struct {
	on    bool
	names []string
}

// keys returns what must be equal for two series to match, the instant last.
func (m matching) keys() []ir.Expr {
	if !m.on {
		return []ir.Expr{ir.DropLabels(nameless, m.names...), ir.TimeColumn}
	}
	var keys []ir.Expr
	for _, name := range m.names {
		keys = append(keys, ir.Label(ir.LabelsColumn, name))
	}
	return append(keys, ir.TimeColumn)
}

// identifies reports whether no two series of v can have the same keys.
func (m matching) identifies(v vector) bool {
	lost := func(name string) bool { return slices.Contains(m.names, name) != m.on }
	if !v.oneName && (!m.on || lost(ir.MetricName)) {
		return false
	}
	if v.closed {
		return !slices.ContainsFunc(v.only, lost)
	}
	return !m.on && len(m.names) == 0
}

func right(e ir.Expr) ir.Expr { return ir.Shift(e, len(ir.VectorSchema)) }

func (m matching) join(kind ir.JoinKind, l, r ir.Node) ir.Node {
	var conditions []ir.Expr
	for _, key := range m.keys() {
		conditions = append(conditions, ir.Predicate(ir.Eq, key, right(key)))
	}
	return ir.Join{Kind: kind, Left: l, Right: r, On: ir.AllOf(conditions...)}.Build()
}

func union(l, r ir.Node, m matching) ir.Node {
	return ir.SetOp{Kind: ir.Union, All: true, Branches: []ir.Node{l, m.join(ir.AntiJoin, r, l)}}.Build()
}

// match lowers arithmetic or a comparison between vectors. The "many" side is the join's left.
func match(e *parser.BinaryExpr, m matching, many, one vector) vector {
	a, b := ir.ValueColumn, right(ir.ValueColumn)
	if e.VectorMatching.Card == parser.CardOneToMany {
		many, one, a, b = one, many, b, a
	}
	kind := ir.InnerJoin
	if !m.identifies(one) {
		kind = ir.MatchJoin
	}
	pairs := m.join(kind, many.node, one.node)

	result, labels := many, ir.LabelsColumn
	if !filters(e) {
		result.oneName, result.name, labels = true, "", nameless
	}
	if e.VectorMatching.Card == parser.CardOneToOne {
		if !m.identifies(many) {
			const message = "multiple matches for labels: many-to-one matching must be explicit (group_left/group_right)"
			pairs = ir.Unique{Input: pairs, Keys: m.keys(), Message: message}.Build()
		}
		if slices.Contains(m.names, ir.MetricName) != m.on {
			result.oneName, result.name = true, ""
		}
		if m.on {
			labels, result.closed = ir.KeepLabels(labels, m.names...), true
			result.only = slices.DeleteFunc(slices.Clone(m.names), func(name string) bool { return name == ir.MetricName })
		} else {
			labels = ir.DropLabels(labels, m.names...)
			result.only = slices.DeleteFunc(slices.Clone(many.only), func(name string) bool { return slices.Contains(m.names, name) })
		}
	} else {
		include := sorted(e.VectorMatching.Include)
		for _, name := range include {
			labels = ir.WithLabel(labels, name, ir.Label(right(ir.LabelsColumn), name))
		}
		if !many.oneName || len(include) > 0 && (!many.closed || !disjoint(many.only, include)) {
			const message = "multiple matches for labels: grouping labels must ensure unique matches"
			pairs = ir.Unique{Input: pairs, Keys: []ir.Expr{labels, ir.TimeColumn}, Message: message}.Build()
		}
		result.oneName = result.oneName && !slices.Contains(include, ir.MetricName)
		result.only = slices.Concat(many.only, include)
	}
	if filters(e) {
		return result.withNode(project(ir.Where(pairs, ir.Predicate(comparisons[e.Op], a, b)), labels, ir.TimeColumn, a))
	}
	return result.withNode(project(pairs, labels, ir.TimeColumn, operate(e.Op, a, b)))
}

func disjoint(a, b []string) bool {
	return !slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}
