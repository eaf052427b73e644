package ir

import "slices"

// Predicate returns the boolean call fn(args...).
func Predicate(fn *Function, args ...Expr) Expr { return NewCall(fn, Bool.Type(), args...) }

// NewCast returns e as type t, which is e itself if it has that type.
func NewCast(e Expr, t Type) Expr {
	if e.Type() == t {
		return e
	}
	return NewCall(Cast, t, e)
}

// Conjuncts returns the operands of e's nested ANDs, in written order. True and nil have none.
func Conjuncts(e Expr) []Expr { return appendOperands(nil, e, And, True) }

// Disjuncts returns the operands of e's nested ORs, in written order. False has none.
func Disjuncts(e Expr) []Expr { return appendOperands(nil, e, Or, False) }

func appendOperands(list []Expr, e Expr, fn *Function, neutral Expr) []Expr {
	if e == nil || e.ID() == neutral.ID() {
		return list
	}
	c := CallOf(e, fn)
	if c == nil {
		return append(list, e)
	}
	for _, a := range c.Args {
		list = appendOperands(list, a, fn, neutral)
	}
	return list
}

// AllOf returns the flat conjunction of the conditions, each once; of none, true.
func AllOf(conditions ...Expr) Expr { return connect(conditions, And, True) }

// AnyOf returns the flat disjunction of the conditions, each once; of none, false.
func AnyOf(conditions ...Expr) Expr { return connect(conditions, Or, False) }

func connect(conditions []Expr, fn *Function, neutral Expr) Expr {
	var flat []Expr
	for _, c := range conditions {
		flat = appendOperands(flat, c, fn, neutral)
	}
	seen := make(map[ID]bool, len(flat))
	once := flat[:0]
	for _, e := range flat {
		if !seen[e.ID()] {
			seen[e.ID()] = true
			once = append(once, e)
		}
	}
	switch len(once) {
	case 0:
		return neutral
	case 1:
		return once[0]
	}
	return Predicate(fn, once...)
}

// Replace rewrites e from the top. Where f returns an expression, that takes the place of the
// whole subexpression; where it returns nil, the arguments are tried. A nil e stays nil.
func Replace(e Expr, f func(Expr) Expr) Expr {
	if e == nil {
		return nil
	}
	r := replacer{f: f}
	return r.replace(e)
}

type replacer struct {
	f    func(Expr) Expr
	done map[ID]Expr
}

func (r *replacer) replace(e Expr) Expr {
	if out, ok := r.done[e.ID()]; ok {
		return out
	}
	if out := r.f(e); out != nil {
		return out
	}
	c, ok := e.(*Call)
	if !ok {
		return e
	}
	out := e
	if args, changed := mapExprs(c.Args, r.replace); changed {
		out = c.WithArgs(args...)
	}
	if c.calls < smallTree {
		return out
	}
	if r.done == nil {
		r.done = map[ID]Expr{}
	}
	r.done[e.ID()] = out
	return out
}

func mapExprs(exprs []Expr, f func(Expr) Expr) (out []Expr, changed bool) {
	if exprs == nil {
		return nil, false
	}
	out = slices.Clip(exprs) // shared until something differs
	for i, e := range exprs {
		if mapped := f(e); mapped != e && mapped.ID() != e.ID() {
			if !changed {
				out, changed = slices.Clone(exprs), true
			}
			out[i] = mapped
		}
	}
	return out, changed
}

// Substitute returns e with columns[i] in place of each reference to column i.
func Substitute(e Expr, columns []Expr) Expr {
	return Replace(e, func(e Expr) Expr {
		if r, ok := e.(*Ref); ok {
			return columns[r.Index]
		}
		return nil
	})
}

// SubstituteAll is [Substitute] for each of the expressions.
func SubstituteAll(exprs, columns []Expr) []Expr {
	return mapAll(exprs, func(e Expr) Expr { return Substitute(e, columns) })
}

// Remap returns e with each column i moved to position to(i).
func Remap(e Expr, to func(int) int) Expr {
	return Replace(e, func(e Expr) Expr {
		if r, ok := e.(*Ref); ok {
			return NewRef(to(r.Index), r.Type())
		}
		return nil
	})
}

// Shift returns e with every column moved by that many positions.
func Shift(e Expr, by int) Expr {
	if by == 0 {
		return e
	}
	return Remap(e, func(i int) int { return i + by })
}

// InTermsOf rewrites e to read the results of the given expressions, as columns 0, 1, ..., instead
// of their input. It reports false if e needs more than they provide.
func InTermsOf(e Expr, provided []Expr) (Expr, bool) {
	ok := true
	out := Replace(e, func(e Expr) Expr {
		if _, constant := e.(*Const); constant {
			return e
		}
		for i, p := range provided {
			if p.ID() == e.ID() {
				return NewRef(i, e.Type())
			}
		}
		if through := labelsInTermsOf(e, provided); through != nil {
			return through
		}
		if _, isRef := e.(*Ref); isRef {
			ok = false
		}
		return nil
	})
	return out, ok
}

// Contains reports whether found holds for e or any expression inside it.
func Contains(e Expr, found func(Expr) bool) bool {
	hit := false
	Replace(e, func(e Expr) Expr {
		if hit = hit || found(e); hit {
			return e
		}
		return nil
	})
	return hit
}
