package kernel

import (
	"math"
	"math/big"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/ir"
)

// tens holds the powers of ten that fit 128 bits.
var tens = func() (powers [ir.MaxPrecision + 1]vector.Wide) {
	powers[0] = widened(1)
	for i := range ir.MaxPrecision {
		powers[i+1] = powers[i].Mul(widened(10))
	}
	return powers
}()

func widened(x int64) vector.Wide { return decimal128.New(x>>63, uint64(x)) }

func narrowed(w vector.Wide) (int64, bool) {
	return int64(w.LowBits()), w.HighBits() == int64(w.LowBits())>>63
}

func product(a, b int64) vector.Wide {
	high, low := bits.Mul64(uint64(a), uint64(b))
	return decimal128.New(int64(high)-a>>63&b-b>>63&a, low)
}

// FitsDigits reports whether w has at most that many digits.
func FitsDigits(w vector.Wide, digits uint8) bool {
	size := w.Abs()
	return size.HighBits() >= 0 && vector.CompareWides(size, tens[digits]) < 0
}

func fromBig(n *big.Int) (vector.Wide, bool) {
	if n.BitLen() > 127 {
		return vector.Wide{}, false
	}
	return decimal128.FromBigInt(n), true
}

// A wideOp reports false if the result does not fit 128 bits.
type wideOp func(a, b vector.Wide) (vector.Wide, bool)

func addWides(a, b vector.Wide) (vector.Wide, bool) {
	r := a.Add(b)
	return r, (a.HighBits()^r.HighBits())&(b.HighBits()^r.HighBits()) >= 0
}

func multiplyWides(a, b vector.Wide) (vector.Wide, bool) {
	x, smallX := narrowed(a)
	y, smallY := narrowed(b)
	if smallX && smallY {
		return product(x, y), true
	}
	return fromBig(new(big.Int).Mul(a.BigInt(), b.BigInt()))
}

var wideOps = map[*ir.Function]wideOp{
	ir.Add: addWides,
	ir.Sub: func(a, b vector.Wide) (vector.Wide, bool) { return addWides(a, b.Negate()) },
	ir.Neg: func(a, _ vector.Wide) (vector.Wide, bool) { return a.Negate(), true },
	ir.Mul: multiplyWides,
	ir.Mod: func(a, b vector.Wide) (vector.Wide, bool) { return fromBig(new(big.Int).Rem(a.BigInt(), b.BigInt())) },
}

// asWides returns the rows of an integer or decimal vector in 128 bits, using scratch if it must.
func asWides(v, scratch *vector.Vector) []vector.Wide {
	if v.Kind() == vector.Wides {
		return vector.Values[vector.Wide](v)
	}
	out := vector.Reset[vector.Wide](scratch, v.Len())
	for i, x := range vector.Values[int64](v) {
		out[i] = widened(x)
	}
	return out
}

// exactRows makes a Func whose result is the integer or decimal type t, however that is held.
// prepare returns the function of each row that is not NULL.
func exactRows(t ir.Type, prepare func(args []*vector.Vector) func(i int) (vector.Wide, error)) Func {
	overflow := OutOfRange(t)
	if vector.KindOfType(t) == vector.Wides {
		return func(out *vector.Vector, args []*vector.Vector, n int) (err error) {
			values, row := strict[vector.Wide](out, args, n), prepare(args)
			for i := 0; i < n && err == nil; i++ {
				if !out.IsNull(i) {
					if values[i], err = row(i); err == nil && !FitsDigits(values[i], t.Precision) {
						err = overflow
					}
				}
			}
			return err
		}
	}
	least, greatest := intLimits(t)
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		values, row := strict[int64](out, args, n), prepare(args)
		for i := range values {
			if out.IsNull(i) {
				continue
			}
			w, err := row(i)
			if err != nil {
				return err
			}
			x, ok := narrowed(w)
			if values[i] = x; !ok || x < least || x > greatest {
				return overflow
			}
		}
		return nil
	}
}

func wideArithmetic(c *ir.Call) Func {
	var left, right vector.Vector
	op := wideOps[c.Fn]
	careful := exactRows(c.Type(), func(args []*vector.Vector) func(int) (vector.Wide, error) {
		a, b := asWides(args[0], &left), asWides(args[len(args)-1], &right)
		return func(i int) (vector.Wide, error) {
			if c.Fn == ir.Mod && b[i].Sign() == 0 {
				return vector.Wide{}, errDivideByZero
			}
			r, ok := op(a[i], b[i])
			if !ok {
				return r, errNumericTooWide
			}
			return r, nil
		}
	})
	if c.Fn == ir.Mod || c.Fn == ir.Neg || vector.KindOfType(c.Type()) != vector.Wides {
		return careful
	}
	// A wide type seldom holds a wide value, and then 64-bit operands cannot overflow it.
	var small [2][]int64
	roomy := c.Type().Precision == ir.MaxPrecision || c.Fn != ir.Mul && c.Type().Precision > 19 ||
		c.Fn == ir.Mul && c.Type().Precision >= c.Args[0].Type().Precision+c.Args[1].Type().Precision
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		a, smallA := asInts(args[0], &small[0])
		b, smallB := asInts(args[1], &small[1])
		if !roomy || !smallA || !smallB {
			return careful(out, args, n)
		}
		quickWides(c.Fn, strict[vector.Wide](out, args, n), a, b)
		return nil
	}
}

func quickWides(fn *ir.Function, out []vector.Wide, a, b []int64) {
	a, b = a[:len(out)], b[:len(out)]
	switch fn {
	case ir.Add:
		for i := range out {
			out[i] = widened(a[i]).Add(widened(b[i]))
		}
	case ir.Sub:
		for i := range out {
			out[i] = widened(a[i]).Sub(widened(b[i]))
		}
	default:
		for i := range out {
			out[i] = product(a[i], b[i])
		}
	}
}

// asInts returns the rows of a decimal vector in 64 bits, and whether they all fit.
func asInts(v *vector.Vector, scratch *[]int64) ([]int64, bool) {
	if v.Kind() == vector.Ints {
		return vector.Values[int64](v), true
	}
	*scratch = vector.Sized(*scratch, v.Len())
	out, lost := *scratch, int64(0)
	for i, w := range vector.Values[vector.Wide](v) {
		out[i] = int64(w.LowBits())
		lost |= w.HighBits() ^ out[i]>>63
	}
	return out, lost == 0
}

// nearestDouble returns the double nearest to unscaled ÷ 10^scale.
func nearestDouble(unscaled vector.Wide, scale uint8) float64 {
	const exactDigits, exactPowers = 1 << 53, 22
	if x, ok := narrowed(unscaled); ok && -exactDigits < x && x < exactDigits && scale <= exactPowers {
		return float64(x) / math.Pow10(int(scale))
	}
	return pgnumeric.FromBig(unscaled.BigInt(), int(scale)).Float()
}
