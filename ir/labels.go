package ir

import (
	"maps"
	"slices"
)

// MetricName is the label that holds a series' name.
const MetricName = "__name__"

func text(s string) Expr { return NewConst(TextValue(s)) }

func textOf(e Expr) string {
	v, _ := ConstOf(e)
	return v.Text
}

// LabelNames returns the label names among a call's arguments: those that labels() builds, that
// drop() removes, or the one that label() or with_label() names.
func LabelNames(c *Call) []string {
	var names []string
	for i, a := range c.Args {
		if c.Fn == LabelsOf && i%2 == 0 || c.Fn == LabelsDrop && i > 0 || (c.Fn == LabelOf || c.Fn == LabelsWith) && i == 1 {
			names = append(names, textOf(a))
		}
	}
	return names
}

// LabelPairs returns the names and values of a call of labels().
func LabelPairs(c *Call) map[string]Expr {
	pairs := make(map[string]Expr, len(c.Args)/2)
	for i := 0; i < len(c.Args); i += 2 {
		pairs[textOf(c.Args[i])] = c.Args[i+1]
	}
	return pairs
}

// Label returns the value of one label of a set, empty if it is missing.
func Label(set Expr, name string) Expr {
	value, from := traceLabel(set, name)
	if value != nil {
		return value
	}
	return NewCall(LabelOf, Text.Type(), from, text(name))
}

var missingLabel = text("")

// traceLabel returns a label's value if the set is built in sight, and otherwise the set that it comes from.
func traceLabel(set Expr, name string) (value, from Expr) {
	c, ok := set.(*Call)
	switch {
	case !ok:
	case c.Fn == LabelsOf:
		for i := 0; i < len(c.Args); i += 2 {
			if textOf(c.Args[i]) == name {
				return c.Args[i+1], nil
			}
		}
		return missingLabel, nil
	case c.Fn == LabelsDrop && slices.ContainsFunc(c.Args[1:], func(a Expr) bool { return textOf(a) == name }):
		return missingLabel, nil
	case c.Fn == LabelsWith && textOf(c.Args[1]) == name:
		return c.Args[2], nil
	case c.Fn == LabelsDrop, c.Fn == LabelsWith:
		return traceLabel(c.Args[0], name)
	}
	return nil, set
}

// MakeLabels returns the set of the given labels.
func MakeLabels(pairs map[string]Expr) Expr {
	var args []Expr
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if v, ok := ConstOf(pairs[name]); !ok || v.Null || v.Text != "" {
			args = append(args, text(name), pairs[name])
		}
	}
	return NewCall(LabelsOf, Labels.Type(), args...)
}

// KeepLabels returns a set with only the named labels of another.
func KeepLabels(set Expr, names ...string) Expr {
	pairs := make(map[string]Expr, len(names))
	for _, name := range names {
		pairs[name] = Label(set, name)
	}
	return MakeLabels(pairs)
}

// DropLabels returns a set without the named labels.
func DropLabels(set Expr, names ...string) Expr {
	if len(names) == 0 {
		return set
	}
	if c, ok := set.(*Call); ok {
		switch c.Fn {
		case LabelsOf:
			pairs := LabelPairs(c)
			maps.DeleteFunc(pairs, func(name string, _ Expr) bool { return slices.Contains(names, name) })
			return MakeLabels(pairs)
		case LabelsDrop:
			return DropLabels(c.Args[0], slices.Concat(names, LabelNames(c))...)
		case LabelsWith:
			rest := DropLabels(c.Args[0], names...)
			if name := textOf(c.Args[1]); !slices.Contains(names, name) {
				return WithLabel(rest, name, c.Args[2])
			}
			return rest
		}
	}
	args := []Expr{set}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		args = append(args, text(name))
	}
	return NewCall(LabelsDrop, Labels.Type(), args...)
}

// WithLabel returns a set in which one label has the given value, or is missing if that is empty.
func WithLabel(set Expr, name string, value Expr) Expr {
	if c := CallOf(set, LabelsOf); c != nil {
		pairs := LabelPairs(c)
		pairs[name] = value
		return MakeLabels(pairs)
	}
	if v, ok := ConstOf(value); ok && !v.Null && v.Text == "" {
		return DropLabels(set, name)
	}
	return NewCall(LabelsWith, Labels.Type(), set, text(name), value)
}

// foldLabels returns fn(args...) in its one spelling, or nil if fn is not about label sets.
func foldLabels(fn *Function, args []Expr) Expr {
	switch call := (Call{Fn: fn, Args: args}); fn {
	case LabelOf:
		return Label(args[0], textOf(args[1]))
	case LabelsOf:
		return MakeLabels(LabelPairs(&call))
	case LabelsDrop:
		return DropLabels(args[0], LabelNames(&call)...)
	case LabelsWith:
		return WithLabel(args[0], textOf(args[1]), args[2])
	}
	return nil
}

// labelsInTermsOf finds a label, or a narrower set, inside one of the provided label sets.
func labelsInTermsOf(e Expr, provided []Expr) Expr {
	c, ok := e.(*Call)
	for i, p := range provided {
		if p.Type().Kind != Labels {
			continue
		}
		if built := CallOf(p, LabelsOf); built != nil {
			for j := 0; j < len(built.Args); j += 2 {
				if built.Args[j+1].ID() == e.ID() {
					return NewCall(LabelOf, Text.Type(), NewRef(i, p.Type()), built.Args[j])
				}
			}
		}
		switch {
		case !ok:
		case c.Fn == LabelOf && passesOn(p, c):
			if ref := NewRef(i, p.Type()); ref.id != c.Args[0].ID() {
				return NewCall(LabelOf, Text.Type(), ref, c.Args[1])
			}
			return c
		case c.Fn == LabelsDrop && DropLabels(p, LabelNames(c)...).ID() == c.id:
			return DropLabels(NewRef(i, p.Type()), LabelNames(c)...)
		}
	}
	return nil
}

// passesOn reports whether a set has the value of a call of label() under the same name.
func passesOn(set Expr, label *Call) bool {
	value, from := traceLabel(set, textOf(label.Args[1]))
	if value != nil {
		return value.ID() == label.id
	}
	return from.ID() == label.Args[0].ID()
}

// PossibleLabels returns, sorted, the names of the labels that a vector's series may have, given
// those of each metric that it scans.
func PossibleLabels(vector Node, ofMetric func(name string) []string) []string {
	var visit func(n Node, e Expr) []string
	type column struct {
		node ID
		expr ID
	}
	seen := map[column][]string{}
	visit = func(n Node, e Expr) (names []string) {
		key := column{n.ID(), e.ID()}
		if names, ok := seen[key]; ok {
			return names
		}
		defer func() { seen[key] = names }()
		if c, ok := e.(*Call); ok {
			switch c.Fn {
			case LabelsDrop:
				return slices.DeleteFunc(slices.Clone(visit(n, c.Args[0])), func(s string) bool { return slices.Contains(LabelNames(c), s) })
			case LabelsWith:
				return slices.Concat(visit(n, c.Args[0]), LabelNames(c))
			}
			return LabelNames(c)
		}
		ref, ok := e.(*Ref)
		if !ok {
			return nil
		}
		switch n := n.(type) {
		case *Scan:
			return append([]string{MetricName}, ofMetric(n.Table.Name)...)
		case *Project:
			return visit(n.Input, n.Exprs[ref.Index])
		case *Aggregate:
			return visit(n.Input, n.Keys[ref.Index])
		case *Sample:
			return visit(n.Input, n.Labels())
		case *Join:
			if width := len(n.Left.Schema()); ref.Index >= width {
				return visit(n.Right, Shift(e, -width))
			}
			return visit(n.Left, e)
		}
		for _, in := range n.Inputs() {
			names = slices.Concat(names, visit(in, e))
		}
		return slices.Compact(slices.Sorted(slices.Values(names)))
	}
	return slices.Compact(slices.Sorted(slices.Values(visit(vector, LabelsColumn))))
}
