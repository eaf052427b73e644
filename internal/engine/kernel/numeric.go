package kernel

import (
	"math"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func init() {
	for _, kind := range fixedNumbers {
		RegisterCast(kind, ir.Numeric, buildToNumeric)
		RegisterCast(ir.Numeric, kind, buildFromNumeric)
	}
	RegisterCast(ir.Numeric, ir.Text, Fixed(Map(vector.Number.String)))
	RegisterCast(ir.Text, ir.Numeric, Fixed(Unary(pgnumeric.Parse)))
	Register(ir.FitNumeric, Fixed(Ternary(func(x vector.Number, precision, scale int64) (vector.Number, error) {
		x = x.Round(int(scale), pgnumeric.HalfAway)
		if !x.IsNaN() && !x.IsBelowPower(int(precision-scale)) {
			return x, errNumericTooWide
		}
		return x, nil
	})))
}

var numericArithmetic = map[*ir.Function]Func{
	ir.Add: Binary(vector.Number.Add), ir.Sub: Binary(vector.Number.Sub), ir.Mul: Binary(vector.Number.Mul),
	ir.Div: Binary(vector.Number.Div), ir.Mod: Binary(vector.Number.Mod), ir.Neg: Map(vector.Number.Neg),
}

// AsNumbers returns the rows of a vector of exact numbers of type t as numerics, using scratch if it must.
func AsNumbers(v *vector.Vector, t ir.Type, scratch *vector.Vector) []vector.Number {
	if v.Kind() == vector.Numbers {
		return vector.Values[vector.Number](v)
	}
	out := vector.Reset[vector.Number](scratch, v.Len())
	if v.Kind() == vector.Ints {
		for i, x := range vector.Values[int64](v) {
			out[i] = pgnumeric.FromScaled(x, int(t.Scale))
		}
		return out
	}
	for i, w := range vector.Values[vector.Wide](v) {
		if x, small := narrowed(w); small {
			out[i] = pgnumeric.FromScaled(x, int(t.Scale))
		} else {
			out[i] = pgnumeric.FromBig(w.BigInt(), int(t.Scale))
		}
	}
	return out
}

func floatBits(t ir.Type) int { return 32 << (t.Kind - ir.Float32) }

func buildToNumeric(c *ir.Call) (Func, error) {
	from := c.Args[0].Type()
	if from.Kind.IsFloat() {
		return Map(func(x float64) vector.Number { return pgnumeric.FromFloat(x, floatBits(from)) }), nil
	}
	return func(out *vector.Vector, args []*vector.Vector, _ int) error {
		AsNumbers(args[0], from, out)
		out.AddNulls(args[0])
		return nil
	}, nil
}

func buildFromNumeric(c *ir.Call) (Func, error) {
	to := c.Type()
	if to.Kind.IsFloat() {
		return Unary(func(x vector.Number) (float64, error) {
			if f := x.Float(); to.Kind == ir.Float64 && f != 0 && !math.IsInf(f, 0) {
				return f, nil
			}
			return pgtext.ParseFloat(x.String(), floatBits(to))
		}), nil
	}
	return exactRows(to, func(args []*vector.Vector) func(int) (vector.Wide, error) {
		return func(i int) (vector.Wide, error) { return fixedDigits(At[vector.Number](args[0], i), to) }
	}), nil
}

// fixedDigits rounds x to the scale of an integer or decimal type.
func fixedDigits(x vector.Number, to ir.Type) (vector.Wide, error) {
	if !x.IsFinite() {
		return vector.Wide{}, sqlstate.FeatureNotSupported.Errorf("cannot convert %s to %s", x, to)
	}
	w, ok := fromBig(x.Round(int(to.Scale), pgnumeric.HalfAway).Unscaled())
	if !ok {
		return w, OutOfRange(to)
	}
	return w, nil
}
