package ir

import (
	"errors"
	"fmt"
	"slices"
)

// Check reports the first node under root that is not well formed: a column out of range or of
// another type, a call that its function does not accept, branches that disagree.
func Check(root Node) error {
	var first error
	Walk(root, func(n Node) {
		if first != nil {
			return
		}
		if err := errors.Join(checkExprs(n), checkShape(n)); err != nil {
			first = fmt.Errorf("malformed %T: %w", n, err)
		}
	})
	return first
}

func checkExprs(n Node) (err error) {
	input := ExprInput(n)
	for _, e := range ExprsOf(n) {
		if Contains(e, func(e Expr) bool { err = checkExpr(e, input); return err != nil }) {
			return err
		}
	}
	return nil
}

func checkExpr(e Expr, input Schema) error {
	if e.Type().Kind == Unknown {
		return fmt.Errorf("%s has no type", e)
	}
	switch e := e.(type) {
	case *Ref:
		if e.Index < 0 || e.Index >= len(input) {
			return fmt.Errorf("column %d of an input with %d", e.Index, len(input))
		}
		if t := input[e.Index].Type; t != e.typ {
			return fmt.Errorf("column %d is %s, but is read as %s", e.Index, t, e.typ)
		}
	case *Call:
		if e.Fn.Accepts != nil && !e.Fn.Accepts(e) {
			types := make([]Type, len(e.Args))
			for i, a := range e.Args {
				types[i] = a.Type()
			}
			return fmt.Errorf("%s does not take %v to %s", e.Fn.Name, types, e.typ)
		}
	}
	return nil
}

// SameTypes reports whether two schemas have the same types in the same order.
func SameTypes(a, b Schema) bool {
	return slices.EqualFunc(a, b, func(a, b Column) bool { return a.Type == b.Type })
}

func checkConditions(conditions ...Expr) error {
	for _, c := range conditions {
		if c != nil && c.Type().Kind != Bool {
			return fmt.Errorf("the condition %s is %s", c, c.Type())
		}
	}
	return nil
}

func unless(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New(problem)
}

func checkShape(n Node) error {
	switch n := n.(type) {
	case *Scan:
		return checkConditions(n.Where)
	case *Filter:
		return checkConditions(n.Predicate)
	case *Join:
		return errors.Join(checkConditions(n.On, n.Test), unless(n.Test == nil || n.Kind == MarkJoin, "only a mark join has a test"))
	case *Limit:
		return unless(n.Count >= NoLimit && n.Offset >= 0, "a negative count or offset")
	case *Unnest:
		return unless(!slices.ContainsFunc(n.Arrays, func(e Expr) bool { return e.Type().Kind != Array }), "it is given what is no array")
	case *Values:
		return checkValues(n)
	case *Aggregate:
		return checkAggregate(n)
	case *SetOp:
		differs := slices.ContainsFunc(n.Branches, func(b Node) bool { return !SameTypes(b.Schema(), n.schema) })
		return errors.Join(unless(!differs, "the branches differ in their columns"),
			unless(len(n.Branches) == 2 || n.Kind == Union && len(n.Branches) > 2, "the wrong number of branches"))
	case *Sample:
		return errors.Join(unless(SameTypes(n.Input.Schema(), VectorSchema), "the input is not a vector"),
			unless(n.Fn.Instant == (n.Range == 0), "the range does not suit the function"),
			unless(n.Step > 0 || !n.Input.Traits().Has(OnGrid) || IsState(n.Input), "a vector as input needs a subquery's step"))
	case *WithGrid:
		return unless(len(ColumnsOf(n.Start, n.End, n.Step)) == 0, "the grid reads a column")
	}
	return nil
}

// IsState reports whether n is a ReadState, perhaps filtered.
func IsState(n Node) bool {
	if f, ok := n.(*Filter); ok {
		return IsState(f.Input)
	}
	_, ok := n.(*ReadState)
	return ok
}

func checkValues(n *Values) error {
	for _, row := range n.Rows {
		if !slices.EqualFunc(row, n.Types, func(v Value, t Type) bool { return v.Type == t }) {
			return fmt.Errorf("the row %v does not have the types %v", row, n.Types)
		}
	}
	return nil
}

func checkAggregate(n *Aggregate) error {
	for _, m := range n.Measures {
		if err := errors.Join(checkConditions(m.Filter), unless(!m.Fn.WindowOnly, m.Fn.Name+" needs a window")); err != nil {
			return err
		}
	}
	for _, set := range n.Sets {
		if slices.ContainsFunc(set, func(k int) bool { return k < 0 || k >= len(n.Keys) }) {
			return fmt.Errorf("the grouping set %v names a key that is not there", set)
		}
	}
	return nil
}
