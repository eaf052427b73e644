package promql

import (
	"regexp"
	"slices"
	"strings"

	model "github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/ir"
)

// only returns the argument of scalar() if n is that call.
func only(n ir.Node) ir.Node {
	if u, ok := n.(*ir.SetOp); ok {
		if p, ok := u.Branches[0].(*ir.Project); ok {
			if a, ok := p.Input.(*ir.Aggregate); ok && len(a.Measures) == 1 && a.Measures[0].Fn == ir.PromOnly {
				return a.Input
			}
		}
	}
	return nil
}

func isScalar(n ir.Node) bool {
	switch n := n.(type) {
	case *ir.Opaque:
		expr, err := stable.ParseExpr(n.Text)
		return err == nil && expr.Type() == parser.ValueTypeScalar
	case *ir.Project:
		return len(n.Exprs) > 0 && n.Exprs[0].ID() == ir.LabelsColumn.ID() && detach(n.Input)[0].ID() == instants.ID()
	}
	return only(n) != nil
}

func spellScalar(n ir.Node) spelled {
	switch n := n.(type) {
	case *ir.Opaque:
		return spelled{n.Text, true}
	case *ir.Project:
		return detach(n.Input).spell(n.Exprs[len(n.Exprs)-1])
	}
	if v := only(n); v != nil {
		return call("scalar", spellVector(v))
	}
	return unspellable
}

// operands are a vector and the scalars that were attached to it.
type operands []ir.Node

func detach(n ir.Node) operands {
	if j, ok := n.(*ir.Join); ok && j.Kind == ir.InnerJoin && len(ir.Conjuncts(j.On)) == 1 && isScalar(j.Right) {
		return append(detach(j.Left), j.Right)
	}
	return operands{n}
}

func (o operands) spell(e ir.Expr) spelled {
	switch e := e.(type) {
	case *ir.Const:
		return spellNumber(e.Value.Float)
	case *ir.Ref:
		if i := e.Index / len(ir.VectorSchema); i == 0 {
			return spellVector(o[0])
		} else if i < len(o) {
			return spellScalar(o[i])
		}
	case *ir.Call:
		if e.Fn == ir.PromTime {
			return spelled{text: "time()"}
		}
		op, args := operator(e)
		texts := make([]spelled, len(args))
		for i, a := range args {
			texts[i] = o.spell(a)
		}
		if op != "" && len(texts) == 2 {
			return infix(texts[0], op, texts[1])
		}
		if e.Fn == ir.PromFunction("neg") {
			return spelled{"-" + texts[0].operand(), true}
		}
		return call(strings.TrimPrefix(e.Fn.Name, "prom_"), texts...)
	}
	return unspellable
}

// operator returns a call's binary operator, if it is one, and its operands.
func operator(c *ir.Call) (op string, args []ir.Expr) {
	if c.Fn == ir.PromBool {
		if compare, ok := c.Args[0].(*ir.Call); ok {
			return compare.Fn.Infix + " bool", compare.Args
		}
	}
	return c.Fn.Infix, c.Args
}

func spellProject(n *ir.Project) spelled {
	labels, value := n.Exprs[0], n.Exprs[2]
	if a, ok := n.Input.(*ir.Aggregate); ok && len(value.Columns()) == 1 {
		if _, plain := value.(*ir.Ref); plain && ir.CallOf(labels, ir.LabelsWith) == nil {
			return spellAggregate(a)
		}
	}
	if s, ok := spellMatch(n); ok {
		return s
	}
	if with := ir.CallOf(labels, ir.LabelsWith); with != nil {
		return spellRelabel(with, spellVector(n.Input))
	}
	if j, ok := n.Input.(*ir.Join); ok && j.Left.ID() == instants.ID() && j.Kind == ir.AntiJoin {
		return spellAbsent(j.Right, ir.LabelNames(ir.CallOf(labels, ir.LabelsOf)))
	}
	switch f, filtered := n.Input.(*ir.Filter); {
	case filtered && filtersItsInput(value):
		return detach(f.Input).spell(value)
	case labels.ID() == ir.LabelsColumn.ID(): // it only sheds attached scalars
		return spellVector(n.Input)
	case value.ID() == instant.ID():
		return call("timestamp", spellVector(n.Input))
	}
	return detach(n.Input).spell(value)
}

// filtersItsInput reports whether a value is a function whose lowering starts with a filter.
func filtersItsInput(value ir.Expr) bool {
	c, ok := value.(*ir.Call)
	return ok && (c.Fn == ir.PromFunction("clamp") || ir.TakesHistogram(c.Fn) || c.Fn == ir.TrimAbove || c.Fn == ir.TrimBelow)
}

// spellAbsent spells absent() so that its result has the given labels. Prometheus takes them from
// how the selector is written: a label's only equality, if it is its last matcher.
func spellAbsent(n ir.Node, shown []string) spelled {
	name, arg := "absent", spellVector(n)
	s, ok := n.(*ir.Sample)
	if ok && s.Fn.Name == "last_over_time" {
		name, arg = "absent_over_time", spellSamples(s)
	}
	if !ok || s.Step > 0 || s.Fn.Name != "last_over_time" && s.Fn.Name != ir.Latest.Name {
		return call(name, arg)
	}
	scan, _ := s.Input.(*ir.Scan)
	matchers, _ := Matchers(scan)
	var first, last []model.Matcher
	for _, m := range matchers {
		switch {
		case m.Type != model.MatchEqual || m.Name == ir.MetricName:
			first = append(first, m)
		case slices.Contains(shown, m.Name):
			last = append(last, m)
		default:
			first = append(first, model.Matcher{Type: model.MatchRegexp, Name: m.Name, Value: regexp.QuoteMeta(m.Value)})
		}
	}
	arg.text = strings.Replace(arg.text, Selector(scan), selector(scan.Table.Name, append(first, last...)), 1)
	return call(name, arg)
}

func spellRelabel(with *ir.Call, v spelled) spelled {
	value, ok := with.Args[2].(*ir.Call)
	if !ok {
		return unspellable
	}
	var args []spelled
	for _, a := range value.Args {
		constant, _ := ir.ConstOf(a)
		if label := ir.CallOf(a, ir.LabelOf); label != nil {
			constant.Text = ir.LabelNames(label)[0]
		}
		args = append(args, quoted(constant.Text))
	}
	target := quoted(ir.LabelNames(with)[0])
	if value.Fn == ir.Relabel {
		return call("label_replace", v, target, args[2], args[0], args[1])
	}
	return call("label_join", append([]spelled{v, target}, args...)...)
}

// spellMatch spells arithmetic or a comparison between two vectors.
func spellMatch(n *ir.Project) (spelled, bool) {
	input, operation := n.Input, n.Exprs[2]
	if f, ok := input.(*ir.Filter); ok {
		input, operation = f.Input, f.Predicate
	}
	if u, ok := input.(*ir.Unique); ok {
		input = u.Input
	}
	j, isJoin := input.(*ir.Join)
	c, isCall := operation.(*ir.Call)
	if !isJoin || !isCall || !j.Kind.GivesRight() || len(j.Left.Schema()) != len(ir.VectorSchema) {
		return unspellable, false
	}
	labels, include := n.Exprs[0], []string(nil)
	for with := ir.CallOf(labels, ir.LabelsWith); with != nil; with = ir.CallOf(labels, ir.LabelsWith) {
		labels, include = with.Args[0], append(include, ir.LabelNames(with)[0])
	}
	m, keepsAll := matchingOf(j), labels.ID() == ir.LabelsColumn.ID() || labels.ID() == nameless.ID()
	op, args := operator(c)
	if op == "" || len(detach(j)) > 1 && keepsAll && include == nil {
		return unspellable, false // the right side is a scalar
	}
	a, b := spellVector(j.Left), spellVector(j.Right)
	op, side := op+m.String(), " group_left "
	swapped := args[0].ID() != ir.ValueColumn.ID()
	if swapped {
		a, b, side = b, a, " group_right "
	}
	if swapped || include != nil || keepsAll && m.String() != "" {
		if slices.Sort(include); m.String() == "" {
			op += " ignoring ()"
		}
		op += side + nameList(include)
	}
	return infix(a, op, b), true
}
