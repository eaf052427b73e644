package series

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/ir"
)

// textFunc gives a text or a label set for a whole row; testFunc, a truth.
type (
	textFunc func(r *Row) string
	testFunc func(r *Row) bool
)

func isText(t ir.Type) bool { return t.Kind == ir.Text || t.Kind == ir.Labels }

func noKernel(e ir.Expr) error { return fmt.Errorf("%s cannot be evaluated over series", e) }

func compileAll[F textFunc | testFunc | cellFunc](exprs []ir.Expr, compile func(ir.Expr) (F, error)) ([]F, error) {
	funcs := make([]F, len(exprs))
	for i, e := range exprs {
		var err error
		if funcs[i], err = compile(e); err != nil {
			return nil, err
		}
	}
	return funcs, nil
}

func evalTexts(funcs []textFunc, r *Row) []string {
	texts := make([]string, len(funcs))
	for i, f := range funcs {
		texts[i] = f(r)
	}
	return texts
}

// compileText compiles an expression of a text or label set. One that reads cells needs rows
// that were split by value first.
func compileText(e ir.Expr) (textFunc, error) {
	switch e := e.(type) {
	case *ir.Ref:
		if isText(e.Type()) {
			return func(r *Row) string { return r.Columns[e.Index].Text }, nil
		}
	case *ir.Const:
		if isText(e.Type()) && !e.Value.Null {
			return func(*Row) string { return e.Value.Text }, nil
		}
	case *ir.Call:
		if e.Fn == ir.FormatValue {
			value, err := compileCells(e.Args[0])
			return func(r *Row) string {
				if ref, ok := e.Args[0].(*ir.Ref); ok && r.Columns[ref.Index].at(0).histogram != nil {
					return r.Columns[ref.Index].Histograms[0].String()
				}
				first := r.span(r.From, r.From+1)
				return strconv.FormatFloat(value(&worker{}, &first)[0], 'f', -1, 64)
			}, err
		}
		args, err := compileAll(e.Args, compileText)
		if err != nil {
			return nil, err
		}
		return compileTextCall(e, args)
	}
	return nil, noKernel(e)
}

func compileTextCall(c *ir.Call, args []textFunc) (textFunc, error) {
	names := ir.LabelNames(c)
	switch c.Fn {
	case ir.LabelOf:
		return func(r *Row) string { return labelset.Set(args[0](r)).Get(names[0]) }, nil
	case ir.LabelsDrop:
		return func(r *Row) string { return string(labelset.Set(args[0](r)).Drop(names...)) }, nil
	case ir.LabelsWith:
		return func(r *Row) string { return string(labelset.Set(args[0](r)).With(names[0], args[2](r))) }, nil
	case ir.LabelsOf:
		return func(r *Row) string {
			var b labelset.Builder
			for i, name := range names {
				b.Add(name, args[2*i+1](r))
			}
			return string(b.Set())
		}, nil
	case ir.JoinLabels:
		return func(r *Row) string { return strings.Join(evalTexts(args[1:], r), args[0](r)) }, nil
	case ir.Relabel:
		pattern, _ := ir.ConstOf(c.Args[1])
		re, err := regexp.Compile("^(?s:" + pattern.Text + ")$")
		return func(r *Row) string {
			source := args[0](r)
			if match := re.FindStringSubmatchIndex(source); match != nil {
				return string(re.ExpandString(nil, args[2](r), source, match))
			}
			return args[3](r)
		}, err
	}
	return nil, noKernel(c)
}

// compileTest compiles a condition on texts alone.
func compileTest(e ir.Expr) (testFunc, error) {
	if v, ok := ir.ConstOf(e); ok && !v.Null {
		return func(*Row) bool { return v.Int != 0 }, nil
	}
	c, ok := e.(*ir.Call)
	if !ok {
		return nil, noKernel(e)
	}
	if c.Fn == ir.And || c.Fn == ir.Or || c.Fn == ir.Not {
		operands, err := compileAll(c.Args, compileTest)
		decides := c.Fn != ir.And // the operand that settles the result
		return func(r *Row) bool {
			for _, operand := range operands {
				if operand(r) == decides {
					return c.Fn == ir.Or
				}
			}
			return c.Fn != ir.Or
		}, err
	}
	args, err := compileAll(c.Args, compileText)
	if err != nil || ir.Contains(e, func(e ir.Expr) bool { return ir.CallOf(e, ir.FormatValue) != nil }) {
		return nil, noKernel(e)
	}
	return compileTextTest(c, args)
}

func compileTextTest(c *ir.Call, args []textFunc) (testFunc, error) {
	switch c.Fn {
	case ir.Eq, ir.Ne:
		return func(r *Row) bool { return (args[0](r) == args[1](r)) == (c.Fn == ir.Eq) }, nil
	case ir.In:
		if len(ir.ColumnsOf(c.Args[1:]...)) == 0 {
			set := make(map[string]bool, len(args))
			for _, text := range evalTexts(args[1:], nil) {
				set[text] = true
			}
			return func(r *Row) bool { return set[args[0](r)] }, nil
		}
	case ir.Matches:
		if pattern, ok := ir.ConstOf(c.Args[1]); ok {
			re, err := labels.NewFastRegexMatcher(pattern.Text)
			return func(r *Row) bool { return re.MatchString(args[0](r)) }, err
		}
	}
	return nil, noKernel(c)
}

// Keeper compiles a condition on a vector's labels. The result is for one goroutine.
func Keeper(condition ir.Expr) (Keep, error) {
	test, err := compileTest(ir.AllOf(condition))
	row := Row{Columns: make([]Column, len(ir.VectorSchema))}
	return func(set labelset.Set) bool {
		row.Columns[0].Text = string(set)
		return test(&row)
	}, err
}

// keeper compiles those of the conditions that a series' labels decide, and returns the others.
func (e *Evaluator) keeper(conditions []ir.Expr) (keep Keep, rest []ir.Expr, err error) {
	var onLabels []ir.Expr
	for _, c := range conditions {
		if _, err := compileTest(c); err == nil {
			onLabels = append(onLabels, c)
		} else {
			rest = append(rest, c)
		}
	}
	keep, err = Keeper(ir.AllOf(onLabels...))
	return keep, rest, err
}
