package ir

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
)

// Format returns a plan as an indented tree. A node with several consumers is printed once, with
// a mark such as "@1", and later as "-> @1".
func Format(root Node) string {
	var out strings.Builder
	p, consumers, marks := NewPrinter(), Consumers(root), map[ID]int{}
	var write func(n Node, indent string)
	write = func(n Node, indent string) {
		if mark, ok := marks[n.ID()]; ok {
			fmt.Fprintf(&out, "%s-> @%d\n", indent, mark)
			return
		}
		out.WriteString(indent + p.Line(n))
		if consumers[n.ID()] > 1 && len(n.Inputs()) > 0 {
			marks[n.ID()] = len(marks) + 1
			fmt.Fprintf(&out, " @%d", len(marks))
		}
		out.WriteByte('\n')
		for _, in := range n.Inputs() {
			write(in, indent+"  ")
		}
	}
	write(root, "")
	return out.String()
}

// Printer describes nodes. The names that it gives columns follow from the plan's structure alone.
type Printer struct{ names map[ID][]string }

// NewPrinter returns a printer.
func NewPrinter() *Printer { return &Printer{names: map[ID][]string{}} }

// maxName is the longest expression that names its own column; a longer one is named by position.
const maxName = 40

// Names returns a distinct name for each of a node's columns.
func (p *Printer) Names(n Node) []string {
	if names, ok := p.names[n.ID()]; ok {
		return names
	}
	input := p.inputNames(n)
	var names []string
	switch n := n.(type) {
	case *Project:
		names = texts(n.Exprs, input)
		if SameTypes(n.schema, VectorSchema) {
			names = columnNames(VectorSchema)
		}
	case *Aggregate:
		names = texts(n.Keys, input)
		for _, m := range n.Measures {
			names = append(names, FormatMeasure(m, input))
		}
	case *Unnest:
		names = slices.Clone(input)
		for _, array := range texts(n.Arrays, input) {
			names = append(names, "unnest("+array+")")
		}
		names = append(names, "ordinality")
	case *Window:
		names = slices.Clone(input)
		for _, c := range n.Calls {
			names = append(names, FormatMeasure(c.Measure, input))
		}
	case *Join:
		names = slices.Clone(input)
		if !n.Kind.GivesRight() {
			names = names[:len(n.Left.Schema())]
		}
	case *Scan, *Values, *ReadState, *Sample, *Instants, *Opaque:
	default:
		names = slices.Clone(input)
	}
	names = distinctNames(append(names, columnNames(n.Schema())[len(names):]...))
	p.names[n.ID()] = names
	return names
}

func columnNames(s Schema) []string {
	names := make([]string, len(s))
	for i, c := range s {
		names[i] = c.Name
	}
	return names
}

func distinctNames(names []string) []string {
	taken := make(map[string]bool, len(names))
	for i, name := range names {
		switch bare, _, _ := strings.Cut(name, "#"); {
		case name == "" || len(name) > maxName:
			names[i] = fmt.Sprint("#", i)
		case taken[name]:
			names[i] = fmt.Sprint(bare, "#", i)
		}
		taken[names[i]] = true
	}
	return names
}

func (p *Printer) inputNames(n Node) []string {
	switch n := n.(type) {
	case *Scan:
		return columnNames(n.Table.Columns)
	case *Join:
		return distinctNames(slices.Concat(p.Names(n.Left), p.Names(n.Right)))
	}
	if len(n.Inputs()) == 0 {
		return nil
	}
	return p.Names(n.Inputs()[0])
}

func texts(exprs []Expr, names []string) []string {
	out := make([]string, len(exprs))
	for i, e := range exprs {
		out[i] = FormatExpr(e, names)
	}
	return out
}

func bracket(items []string) string { return "[" + strings.Join(items, ", ") + "]" }

func orderText(keys []SortKey, names []string) string {
	items := make([]string, len(keys))
	for i, k := range keys {
		items[i] = FormatExpr(k.Expr, names) + when(k.Descending, " desc") +
			when(k.NullsFirst && !k.Descending, " nulls first") + when(!k.NullsFirst && k.Descending, " nulls last")
	}
	return bracket(items)
}

func when(ok bool, s string) string {
	if ok {
		return s
	}
	return ""
}

func clause(prefix string, e Expr, names []string) string {
	if e == nil {
		return ""
	}
	return prefix + FormatExpr(e, names)
}

// FormatMeasure returns m as text, with the given names for its input's columns.
func FormatMeasure(m Measure, names []string) string {
	args := strings.Join(texts(m.Args, names), ", ") + when(m.Fn == Count && len(m.Args) == 0, "*")
	sketch := when(m.Sketch.Family != "", "<"+string(m.Sketch.Family)+when(m.Sketch.Epsilon > 0, fmt.Sprint(" ", m.Sketch.Epsilon))+">")
	sketch += when(m.Allows.Epsilon > 0, fmt.Sprint("<within ", m.Allows.Epsilon, ">"))
	return m.Fn.Name + sketch + "(" + when(m.Distinct, "distinct ") + args +
		when(len(m.Order) > 0, " order "+orderText(m.Order, names)) + clause(" filter ", m.Filter, names) + ")"
}

// Line describes one node, without its inputs.
func (p *Printer) Line(n Node) string {
	in := p.inputNames(n)
	switch n := n.(type) {
	case *Scan:
		return "Scan " + n.Table.Name + when(n.Table.Name == "", "{}") +
			when(!n.Table.Metric || len(n.Columns) != len(VectorSchema), " "+bracket(p.Names(n))) + clause(" where ", n.Where, in)
	case *Values:
		return valuesLine(n)
	case *ReadState:
		return "ReadState " + n.State + " " + bracket(p.Names(n))
	case *Filter:
		return "Filter " + FormatExpr(n.Predicate, in)
	case *Project:
		return "Project " + bracket(texts(n.Exprs, in))
	case *Aggregate:
		line := "Aggregate by=" + bracket(texts(n.Keys, in)) + when(len(n.Sets) > 0, fmt.Sprint(" sets=", n.Sets))
		for _, m := range n.Measures {
			line += " " + FormatMeasure(m, in)
		}
		return line
	case *Window:
		line := "Window by=" + bracket(texts(n.Partition, in)) + when(len(n.Order) > 0, " order="+orderText(n.Order, in))
		for _, c := range n.Calls {
			line += " " + FormatMeasure(c.Measure, in) + frameText(c.Frame)
		}
		return line
	case *Join:
		return "Join " + n.Kind.String() + clause(" on ", n.On, in) + clause(" test ", n.Test, in) + when(n.BuildLeft, " build=left")
	case *SetOp:
		return n.Kind.String() + when(n.All, " all")
	case *Sort:
		return "Sort " + orderText(n.Keys, in)
	case *Limit:
		return "Limit" + when(n.CountFrom == nil && n.Count != NoLimit, fmt.Sprint(" ", n.Count)) + clause(" ", n.CountFrom, in) +
			when(n.Offset > 0, fmt.Sprint(" offset=", n.Offset)) + when(len(n.Order) > 0, " order="+orderText(n.Order, in)) +
			when(len(n.Per) > 0, " per="+bracket(texts(n.Per, in)))
	case *Unnest:
		return "Unnest " + when(n.Outer, "outer ") + bracket(texts(n.Arrays, in))
	case *Unique:
		return "Unique " + bracket(texts(n.Keys, in))
	case *Sample:
		return sampleLine(n)
	case *Opaque:
		return "Opaque " + n.Text
	case *WithGrid:
		return fmt.Sprintf("WithGrid start=%s end=%s step=%s", n.Start, n.End, n.Step)
	}
	return strings.TrimPrefix(fmt.Sprintf("%T", n), "*ir.")
}

func valuesLine(n *Values) string {
	const shown = 8
	line := "Values" + when(len(n.Rows) == 0, " none")
	for _, row := range n.Rows[:min(len(n.Rows), shown)] {
		items := make([]string, len(row))
		for i, v := range row {
			items[i] = v.String()
		}
		line += " (" + strings.Join(items, ", ") + ")"
	}
	return line + when(len(n.Rows) > shown, fmt.Sprintf(" and %d more", len(n.Rows)-shown))
}

func frameText(f Frame) string {
	if f == (Frame{}) {
		return ""
	}
	bound := func(b Bound, byDefault string) string {
		return [...]string{byDefault, b.Offset.String() + " preceding", "current row", b.Offset.String() + " following", "unbounded following"}[b.Kind]
	}
	return fmt.Sprintf(" %s(%s, %s%s)", [...]string{"range", "rows", "groups"}[f.Unit], bound(f.Start, "unbounded preceding"),
		bound(f.End, "current row"), [...]string{"", ", exclude current row", ", exclude group", ", exclude ties"}[f.Exclude])
}

func sampleLine(n *Sample) string {
	window := "[" + model.Duration(n.Range).String() + when(n.Step > 0, ":"+model.Duration(n.Step).String()) + "]"
	return "Sample " + n.Fn.Name + when(n.Fn.HasArg && n.ArgFrom == nil, fmt.Sprint("(", n.Arg, ")")) + when(n.Range > 0, window) +
		when(n.Fn.Modifier != "", " "+n.Fn.Modifier) +
		when(n.Offset != 0, " offset "+when(n.Offset < 0, "-")+model.Duration(n.Offset.Abs()).String()) +
		[...]string{"", fmt.Sprint(" @ ", float64(n.At)/1000), " @ start()", " @ end()"}[n.Anchor]
}
