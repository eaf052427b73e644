package kernel

import (
	"math"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/ir"
)

// fixedNumbers are the kinds of number whose values have one size.
var fixedNumbers = []ir.Kind{ir.Int16, ir.Int32, ir.Int64, ir.OID, ir.Float32, ir.Float64, ir.Decimal}

func init() {
	for _, from := range fixedNumbers {
		for _, to := range fixedNumbers {
			RegisterCast(from, to, buildNumberCast)
		}
		if from.IsInteger() {
			RegisterCast(from, ir.Bool, Fixed(Map(func(x int64) bool { return x != 0 })))
			RegisterCast(ir.Bool, from, Fixed(Map(func(b bool) int64 { return int64(vector.Bit(b)) })))
		}
	}
}

// sameRepresentation reports whether a cast changes nothing but the type.
func sameRepresentation(from, to ir.Type) bool {
	switch {
	case vector.KindOfType(from) != vector.KindOfType(to):
		return false
	case from.Kind == ir.Decimal && to.Kind == ir.Decimal:
		return from.Scale == to.Scale && from.Precision <= to.Precision
	case from.Kind.IsInteger() && to.Kind.IsInteger():
		return to.Kind.HoldsEvery(from.Kind)
	case from.Kind.IsFloat() && to.Kind.IsFloat():
		return from.Kind <= to.Kind
	}
	return from == to || from.Kind.IsTimestamp() && to.Kind.IsTimestamp()
}

func buildNumberCast(c *ir.Call) (Func, error) {
	from, to := c.Args[0].Type(), c.Type()
	switch {
	case from.Kind.IsFloat() && to.Kind.IsFloat():
		return Unary(toReal), nil
	case from.Kind.IsFloat():
		return floatToExact(from, to), nil
	case to.Kind == ir.Float64 && from.Kind.IsInteger():
		return intsToDoubles, nil
	case to.Kind.IsFloat():
		return exactToFloat(from, to), nil
	}
	return rescale(from, to), nil
}

func toReal(x float64) (float64, error) {
	switch r := float64(float32(x)); {
	case math.IsInf(r, 0) && !math.IsInf(x, 0):
		return 0, errFloatTooLarge
	case r == 0 && x != 0:
		return 0, errFloatTooSmall
	default:
		return r, nil
	}
}

func intsToDoubles(out *vector.Vector, args []*vector.Vector, n int) error {
	values := strict[float64](out, args, n)
	for i, x := range vector.Values[int64](args[0]) {
		values[i] = float64(x)
	}
	return nil
}

func exactToFloat(from, to ir.Type) Func {
	var scratch vector.Vector
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		values := strict[float64](out, args, n)
		for i, w := range asWides(args[0], &scratch) {
			if values[i] = nearestDouble(w, from.Scale); to.Kind == ir.Float32 {
				values[i] = float64(float32(values[i]))
			}
		}
		return nil
	}
}

// floatToExact rounds to an integer half to even, and to a decimal by way of the digits that the
// float is sure of, both as PostgreSQL does.
func floatToExact(from, to ir.Type) Func {
	overflow := OutOfRange(to)
	return exactRows(to, func(args []*vector.Vector) func(int) (vector.Wide, error) {
		values := vector.Values[float64](args[0])
		return func(i int) (w vector.Wide, err error) {
			x := values[i]
			if to.Kind.IsInteger() {
				if x = math.RoundToEven(x); !(x >= -0x1p63 && x < 0x1p63) {
					return w, overflow
				}
				return widened(int64(x)), nil
			}
			return fixedDigits(pgnumeric.FromFloat(x, floatBits(from)), to)
		}
	})
}

// rescale casts among integers and decimals, rounding half away from zero.
func rescale(from, to ir.Type) Func {
	var scratch vector.Vector
	overflow := OutOfRange(to)
	return exactRows(to, func(args []*vector.Vector) func(int) (vector.Wide, error) {
		values := asWides(args[0], &scratch)
		return func(i int) (vector.Wide, error) {
			w, ok := rescaled(values[i], from.Scale, to.Scale)
			if !ok {
				return w, overflow
			}
			return w, nil
		}
	})
}

func rescaled(w vector.Wide, from, to uint8) (vector.Wide, bool) {
	if to >= from {
		return multiplyWides(w, tens[to-from])
	}
	if x, ok := narrowed(w); ok && from-to <= vector.NarrowDigits {
		unit := int64(tens[from-to].LowBits())
		return widened(x/unit + x%unit*2/unit), true
	}
	return fromBig(pgtext.Rescale(w.BigInt(), int(from), int(to)))
}
