package promql

import (
	"fmt"
	"math"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/ir"
)

// scalar is a lowered scalar. One that depends on nothing but the instant is an expression over
// t, and needs no join; any other is a relation with a row at every instant.
type scalar struct {
	expr ir.Expr
	node ir.Node
}

var (
	instants = ir.Instants{}.Build()
	instant  = ir.NewCall(ir.PromTime, ir.Float64.Type(), ir.TimeColumn)
)

func (s scalar) relation() ir.Node {
	if s.node != nil {
		return s.node
	}
	return project(instants, ir.LabelsColumn, ir.TimeColumn, s.expr)
}

func (s scalar) constant() (float64, bool) {
	v, ok := ir.ConstOf(s.expr)
	return v.Float, ok
}

// attach returns input with the scalars' values at hand, and an expression for each.
func attach(input ir.Node, scalars ...scalar) (ir.Node, []ir.Expr) {
	values := make([]ir.Expr, len(scalars))
	for i, s := range scalars {
		if values[i] = s.expr; s.node != nil {
			width := len(input.Schema())
			input = ir.Join{Left: input, Right: s.node, On: ir.Predicate(ir.Eq, ir.TimeColumn, ir.Shift(ir.TimeColumn, width))}.Build()
			values[i] = ir.Shift(ir.ValueColumn, width)
		}
	}
	return input, values
}

func (l *lowering) scalars(exprs []parser.Expr) []scalar {
	all := make([]scalar, len(exprs))
	for i, e := range exprs {
		all[i] = l.scalar(e)
	}
	return all
}

func (l *lowering) scalar(expr parser.Expr) scalar {
	switch e := expr.(type) {
	case *parser.ParenExpr:
		return l.scalar(e.Expr)
	case *parser.NumberLiteral:
		return scalar{expr: number(e.Val)}
	case *parser.UnaryExpr:
		s := l.scalar(e.Expr)
		if e.Op != parser.SUB {
			return s
		}
		if f, ok := s.constant(); ok {
			return scalar{expr: number(-f)}
		}
		return computed(func(v []ir.Expr) ir.Expr { return arithmetic("neg", v...) }, s)
	case *parser.BinaryExpr:
		if !isLowered(e.Op) {
			break
		}
		a, b := l.scalar(e.LHS), l.scalar(e.RHS)
		x, xKnown := a.constant()
		y, yKnown := b.constant()
		if f, ok := fold(e.Op, x, y); ok && xKnown && yKnown {
			return scalar{expr: number(f)}
		}
		return computed(func(v []ir.Expr) ir.Expr { return operate(e.Op, v[0], v[1]) }, a, b)
	case *parser.Call:
		switch e.Func.Name {
		case "time":
			return scalar{expr: instant}
		case "pi":
			return scalar{expr: number(math.Pi)}
		case "scalar":
			only := group(l.vector(e.Args[0]).node, nil, false, measure(ir.PromOnly, ir.ValueColumn))
			return scalar{node: union(only, scalar{expr: number(math.NaN())}.relation(), matching{on: true})}
		}
	}
	return scalar{node: l.opaque(expr, fmt.Errorf("%s is not lowered", expr))}
}

func computed(f func(values []ir.Expr) ir.Expr, args ...scalar) scalar {
	input, values := attach(instants, args...)
	if input.ID() == instants.ID() {
		return scalar{expr: f(values)}
	}
	return scalar{node: project(input, ir.LabelsColumn, ir.TimeColumn, f(values))}
}
