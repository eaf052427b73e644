package promql

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/asapd/asapd/ir"
)

// Spell returns PromQL for a vector in the shape that lowering gives. It lowers its own text again,
// and fails unless that is the same plan: a spelling is never merely close.
func Spell(n ir.Node, opts Options) (string, error) {
	if !ir.SameTypes(n.Schema(), ir.VectorSchema) {
		return "", errors.New("only a vector can be written as PromQL")
	}
	text := spellVector(n).text
	again, err := Lower(text, opts)
	if err != nil {
		return "", fmt.Errorf("the plan has no PromQL spelling: %s: %w", text, err)
	}
	if again.Root.ID() != n.ID() && canonical(again.Root).ID() != canonical(n).ID() {
		return "", fmt.Errorf("the plan has no PromQL spelling: %s means something else", text)
	}
	return text, nil
}

// canonical returns a plan with its scans' conditions in one order.
func canonical(root ir.Node) ir.Node {
	return ir.Transform(root, func(n ir.Node) ir.Node {
		scan, ok := n.(*ir.Scan)
		if !ok {
			return n
		}
		sorted := *scan
		sorted.Where = ir.AllOf(inOrder(ir.Conjuncts(scan.Where))...)
		return sorted.Build()
	})
}

// spelled is an expression's text. A compound one needs parentheses to be an operand.
type spelled struct {
	text     string
	compound bool
}

var unspellable = spelled{text: "?"}

func (s spelled) operand() string {
	if s.compound {
		return "(" + s.text + ")"
	}
	return s.text
}

func call(name string, args ...spelled) spelled {
	texts := make([]string, len(args))
	for i, a := range args {
		texts[i] = a.text
	}
	return spelled{text: name + "(" + strings.Join(texts, ", ") + ")"}
}

func infix(a spelled, op string, b spelled) spelled {
	return spelled{a.operand() + " " + op + " " + b.operand(), true}
}

func quoted(s string) spelled { return spelled{text: strconv.Quote(s)} }

func spellNumber(f float64) spelled {
	if math.IsNaN(f) {
		return spelled{text: "NaN"}
	}
	return spelled{strings.TrimPrefix(strconv.FormatFloat(f, 'g', -1, 64), "+"), math.Signbit(f)}
}

func labelName(name string) string {
	if model.LegacyValidation.IsValidLabelName(name) && !strings.EqualFold(name, "nan") && !strings.EqualFold(name, "inf") &&
		!strings.EqualFold(name, "without") {
		return name
	}
	return strconv.Quote(name)
}

func nameList(names []string) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = labelName(name)
	}
	return "(" + strings.Join(texts, ", ") + ")"
}

// Selector returns the selector of a metric's scan.
func Selector(scan *ir.Scan) string {
	matchers, _ := Matchers(scan)
	return selector(scan.Table.Name, matchers)
}

func selector(metric string, matchers []labels.Matcher) string {
	var name parser.Item
	parser.Lex(metric).NextItem(&name)
	bare := name.Val == metric && (name.Typ == parser.IDENTIFIER || name.Typ == parser.METRIC_IDENTIFIER)
	var texts []string
	for i, m := range matchers {
		bare = bare && (i == 0 || m.Name != ir.MetricName)
		texts = append(texts, labelName(m.Name)+m.Type.String()+strconv.Quote(m.Value))
	}
	switch {
	case bare && len(texts) == 1:
		return name.Val
	case bare:
		return name.Val + "{" + strings.Join(texts[1:], ", ") + "}"
	}
	return "{" + strings.Join(texts, ", ") + "}"
}

// spellSamples returns what a Sample's function is applied to.
func spellSamples(n *ir.Sample) spelled {
	var text string
	if scan, ok := n.Input.(*ir.Scan); ok {
		if text = Selector(scan); n.Range > 0 {
			text += "[" + model.Duration(n.Range).String() + "]"
		}
		text = strings.TrimSpace(text + " " + n.Fn.Modifier)
	} else {
		text = fmt.Sprintf("(%s)[%s:%s]", spellVector(n.Input).text, model.Duration(n.Range), model.Duration(n.Step))
	}
	text += [...]string{ir.AtTime: fmt.Sprintf(" @ %.3f", float64(n.At)/1000), ir.AtStart: " @ start()", ir.AtEnd: " @ end()"}[n.Anchor]
	if n.Offset > 0 {
		text += " offset " + model.Duration(n.Offset).String()
	} else if n.Offset < 0 {
		text += " offset -" + model.Duration(-n.Offset).String()
	}
	return spelled{text, n.Offset != 0 || n.Fn.Modifier != ""}
}

func spellSample(n *ir.Sample) spelled {
	arg := spellNumber(n.Arg)
	if n.ArgFrom != nil {
		arg = spellScalar(n.ArgFrom)
	}
	switch {
	case n.Fn.Name == ir.Latest.Name:
		return spellSamples(n)
	case !n.Fn.HasArg:
		return call(n.Fn.Name, spellSamples(n))
	case parser.Functions[n.Fn.Name].ArgTypes[0] == parser.ValueTypeScalar:
		return call(n.Fn.Name, arg, spellSamples(n))
	}
	return call(n.Fn.Name, spellSamples(n), arg)
}

func spellVector(n ir.Node) spelled {
	if isScalar(n) {
		return call("vector", spellScalar(n))
	}
	switch n := n.(type) {
	case *ir.Unique:
		return spellVector(n.Input)
	case *ir.Opaque:
		return spelled{n.Text, true}
	case *ir.Sample:
		return spellSample(n)
	case *ir.Sort:
		return call(map[bool]string{false: "sort", true: "sort_desc"}[n.Keys[0].Descending], spellVector(n.Input))
	case *ir.SetOp:
		if rest, ok := n.Branches[1].(*ir.Join); ok {
			return infix(spellVector(n.Branches[0]), "or"+matchingOf(rest).String(), spellVector(rest.Left))
		}
	case *ir.Join:
		op := map[ir.JoinKind]string{ir.SemiJoin: "and", ir.AntiJoin: "unless"}[n.Kind]
		return infix(spellVector(n.Left), op+matchingOf(n).String(), spellVector(n.Right))
	case *ir.Filter:
		return detach(n.Input).spell(n.Predicate)
	case *ir.Limit:
		in, count := detach(n.Input), n.CountFrom
		if count == nil {
			count = number(float64(n.Count))
		}
		name := map[bool]string{false: "bottomk", true: "topk"}[len(n.Order) > 0 && n.Order[0].Descending]
		return call(name+groupingOf(n.Per).clause(), in.spell(count), in.spell(ir.ValueColumn))
	case *ir.Aggregate:
		return spellAggregate(n)
	case *ir.Project:
		if len(n.Exprs) == len(ir.VectorSchema) {
			return spellProject(n)
		}
	}
	return unspellable
}

func groupingOf(keys []ir.Expr) matching {
	m := matching{on: true}
	for _, k := range keys {
		if c, ok := k.(*ir.Call); ok {
			m.on, m.names = c.Fn == ir.LabelOf, append(m.names, ir.LabelNames(c)...)
		}
	}
	if !m.on {
		m.names = slices.DeleteFunc(m.names, func(name string) bool { return name == ir.MetricName })
	}
	return m
}

func matchingOf(j *ir.Join) matching {
	pairs, _ := j.Keys()
	keys := make([]ir.Expr, len(pairs))
	for i, k := range pairs {
		keys[i] = k.Left
	}
	return groupingOf(keys)
}

func (m matching) String() string {
	switch {
	case m.on:
		return " on " + nameList(m.names)
	case len(m.names) > 0:
		return " ignoring " + nameList(m.names)
	}
	return ""
}

func (m matching) clause() string {
	switch {
	case !m.on:
		return " without " + nameList(m.names) + " "
	case len(m.names) > 0:
		return " by " + nameList(m.names) + " "
	}
	return ""
}

func spellAggregate(n *ir.Aggregate) spelled {
	if len(n.Measures) != 1 {
		return unspellable
	}
	m, in, by := n.Measures[0], detach(n.Input), groupingOf(n.Keys)
	if p, ok := n.Input.(*ir.Project); ok {
		if with := ir.CallOf(p.Exprs[0], ir.LabelsWith); with != nil && ir.CallOf(with.Args[2], ir.FormatValue) != nil {
			name := ir.LabelNames(with)[0]
			by.names = slices.DeleteFunc(by.names, func(other string) bool { return by.on && other == name })
			return call("count_values"+by.clause(), quoted(name), spellVector(p.Input))
		}
	}
	name := strings.TrimPrefix(m.Fn.Name, "prom_")
	if m.Fn == ir.HistogramFraction {
		return call(name, in.spell(m.Args[1]), in.spell(m.Args[3]), in.spell(ir.ValueColumn))
	}
	if m.Fn != ir.HistogramQuantile {
		name += by.clause()
	}
	if len(m.Args) > 1 {
		return call(name, in.spell(m.Args[1]), in.spell(ir.ValueColumn))
	}
	return call(name, in.spell(ir.ValueColumn))
}
