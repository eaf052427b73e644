package kernel

import (
	"math"
	"math/bits"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func init() {
	for _, fn := range []*ir.Function{ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Mod, ir.Neg} {
		Register(fn, buildArithmetic)
	}
}

var (
	errDivideByZero   = sqlstate.DivisionByZero.Errorf("division by zero")
	errFloatTooLarge  = sqlstate.NumericValueOutOfRange.Errorf("value out of range: overflow")
	errFloatTooSmall  = sqlstate.NumericValueOutOfRange.Errorf("value out of range: underflow")
	errNumericTooWide = sqlstate.NumericValueOutOfRange.Errorf("numeric field overflow")
)

// OutOfRange returns the error for a number that does not fit type t.
func OutOfRange(t ir.Type) error {
	switch {
	case t.Kind == ir.Decimal:
		return errNumericTooWide
	case t.Kind.IsFloat():
		return errFloatTooLarge
	}
	return sqlstate.NumericValueOutOfRange.Errorf("%s out of range", t)
}

// intLimits returns the least and greatest value of a number type that is held as an int64.
func intLimits(t ir.Type) (least, greatest int64) {
	switch t.Kind {
	case ir.Int16:
		return math.MinInt16, math.MaxInt16
	case ir.Int32:
		return math.MinInt32, math.MaxInt32
	case ir.OID:
		return 0, math.MaxUint32
	case ir.Decimal:
		greatest = int64(tens[t.Precision].LowBits()) - 1
		return -greatest, greatest
	}
	return math.MinInt64, math.MaxInt64
}

func buildArithmetic(c *ir.Call) (Func, error) {
	if c.Type().Kind.IsFloat() {
		return floatArithmetic(c), nil
	}
	if c.Type().Kind == ir.Numeric {
		return numericArithmetic[c.Fn], nil
	}
	narrow := vector.KindOfType(c.Type()) == vector.Ints
	for _, a := range c.Args {
		narrow = narrow && vector.KindOfType(a.Type()) == vector.Ints
	}
	if narrow {
		return intArithmetic(c), nil
	}
	return wideArithmetic(c), nil
}

// intArithmetic tries a loop without branches, which only notices that some row may be out of range.
// That is rare, and then the careful loop, which skips NULLs, decides.
func intArithmetic(c *ir.Call) Func {
	least, greatest := intLimits(c.Type())
	overflow, op := OutOfRange(c.Type()), checkedInts[c.Fn]
	if c.Fn == ir.Neg {
		return Unary(func(a int64) (int64, error) {
			if a < -greatest {
				return 0, overflow
			}
			return -a, nil
		})
	}
	divides := c.Fn == ir.Div || c.Fn == ir.Mod
	careful := Binary(func(a, b int64) (int64, error) {
		if divides && b == 0 {
			return 0, errDivideByZero
		}
		r, ok := op(a, b)
		if !ok || r < least || r > greatest {
			return 0, overflow
		}
		return r, nil
	})
	if divides {
		return careful
	}
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		a, b := pair[int64](args[0], args[1], n)
		if quickInts(c.Fn, strict[int64](out, args, n), a, b) < uint64(greatest) {
			return nil
		}
		return careful(out, args, n)
	}
}

// magnitude is |x|, or one less.
func magnitude(x int64) uint64 { return uint64(x ^ x>>63) }

// quickInts returns a bound on the magnitude of the true results.
func quickInts(fn *ir.Function, out, a, b []int64) uint64 {
	var x, y uint64
	a, b = a[:len(out)], b[:len(out)]
	switch fn {
	case ir.Add:
		for i := range out {
			out[i], x, y = a[i]+b[i], x|magnitude(a[i]), y|magnitude(b[i])
		}
	case ir.Sub:
		for i := range out {
			out[i], x, y = a[i]-b[i], x|magnitude(a[i]), y|magnitude(b[i])
		}
	default:
		for i := range out {
			out[i], x, y = a[i]*b[i], x|magnitude(a[i]), y|magnitude(b[i])
		}
		if high, low := bits.Mul64(x+1, y+1); high == 0 {
			return low
		}
		return math.MaxUint64
	}
	return x + y + 1
}

var checkedInts = map[*ir.Function]func(a, b int64) (int64, bool){
	ir.Add: func(a, b int64) (int64, bool) { return a + b, (a^(a+b))&(b^(a+b)) >= 0 },
	ir.Sub: func(a, b int64) (int64, bool) { return a - b, (a^b)&(a^(a-b)) >= 0 },
	ir.Mul: func(a, b int64) (int64, bool) { return narrowed(product(a, b)) },
	ir.Div: func(a, b int64) (int64, bool) { return a / b, a != math.MinInt64 || b != -1 },
	ir.Mod: func(a, b int64) (int64, bool) { return a % b, true },
}

func floatArithmetic(c *ir.Call) Func {
	if c.Fn == ir.Neg {
		return Map(func(a float64) float64 { return -a })
	}
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		values := strict[float64](out, args, n)
		a, b := pair[float64](args[0], args[1], n)
		floatLoop(c.Fn, values, a, b)
		if c.Type().Kind == ir.Float32 {
			for i, r := range values {
				values[i] = float64(float32(r))
			}
		}
		for i, r := range values {
			if size := math.Abs(r); !(size > 0 && size <= math.MaxFloat64) && !out.IsNull(i) {
				if err := floatFault(c.Fn, a[i], b[i], r); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func floatLoop(fn *ir.Function, out, a, b []float64) {
	a, b = a[:len(out)], b[:len(out)]
	switch fn {
	case ir.Add:
		for i := range out {
			out[i] = a[i] + b[i]
		}
	case ir.Sub:
		for i := range out {
			out[i] = a[i] - b[i]
		}
	case ir.Mul:
		for i := range out {
			out[i] = a[i] * b[i]
		}
	case ir.Div:
		for i := range out {
			out[i] = a[i] / b[i]
		}
	default:
		for i := range out {
			out[i] = math.Mod(a[i], b[i])
		}
	}
}

// floatFault applies PostgreSQL's rules to a result that is zero, infinite or NaN.
func floatFault(fn *ir.Function, a, b, r float64) error {
	switch {
	case (fn == ir.Div || fn == ir.Mod) && b == 0 && !math.IsNaN(a):
		return errDivideByZero
	case math.IsInf(r, 0) && !math.IsInf(a, 0) && !math.IsInf(b, 0):
		return errFloatTooLarge
	case r == 0 && a != 0 && (fn == ir.Mul && b != 0 || fn == ir.Div && !math.IsInf(b, 0)):
		return errFloatTooSmall
	}
	return nil
}
