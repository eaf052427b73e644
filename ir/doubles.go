package ir

import "slices"

// InDoubles returns e with a double for each numeric, for an engine that has no such type. It reports
// false where more than the last digits could change, as in floor(0.3 / 0.1) or 0.3 / 3 = 0.1.
func InDoubles(e Expr) (_ Expr, near bool) {
	near = true
	done := map[ID]Expr{}
	var convert func(e Expr) Expr
	convert = func(e Expr) Expr {
		t := doubleFor(e.Type())
		switch e := e.(type) {
		case *Ref:
			return NewRef(e.Index, t)
		case *Param:
			return NewParam(e.Name, t)
		case *Const:
			return NewConst(e.Value.InDoubles())
		}
		c := e.(*Call)
		if done[c.id] == nil {
			near = near && (!slices.ContainsFunc(c.Args, isNumericExpr) || toleratesDoubles(c))
			args := mapAll(c.Args, convert)
			done[c.id] = NewCallAt(c.Site, c.Fn, t, args...)
			if c.Fn == Cast {
				done[c.id] = NewCast(args[0], t)
			}
		}
		return done[c.id]
	}
	out := convert(e)
	return out, near
}

func isNumericExpr(e Expr) bool { return e.Type().Kind == Numeric }

func toleratesDoubles(c *Call) bool {
	if c.Fn == Cast {
		return c.typ.Kind.IsFloat()
	}
	return slices.Contains([]*Function{Add, Sub, Mul, Div, Neg, Abs, Lt, Le, Gt, Ge, IsNull, IsNotNull, Case, Coalesce}, c.Fn) ||
		c.Fn == NullIf && isZeroConst(c.Args[1])
}

func doubleFor(t Type) Type {
	if t.Kind == Numeric {
		return Float64.Type()
	}
	return t
}

// InDoubles returns a numeric as the nearest double, and any other value as it is.
func (v Value) InDoubles() Value {
	if v.Type.Kind == Numeric {
		return Value{Type: Float64.Type(), Null: v.Null, Float: v.Float}
	}
	return v
}

// InDoubles is [InDoubles] for a measure.
func (m Measure) InDoubles() (_ Measure, near bool) {
	near = !m.Distinct || !slices.ContainsFunc(m.Args, isNumericExpr)
	m.Type = doubleFor(m.Type)
	m = m.Map(func(e Expr) Expr {
		e, ok := InDoubles(e)
		near = near && ok
		return e
	})
	return m, near
}
