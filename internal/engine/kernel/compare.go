package kernel

import (
	"github.com/asapd/asapd/internal/engine/keys"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

func init() {
	Register(ir.Eq, Fixed(comparison(equal, false, false)))
	Register(ir.Ne, Fixed(comparison(equal, false, true)))
	Register(ir.Lt, Fixed(comparison(less, false, false)))
	Register(ir.Gt, Fixed(comparison(less, true, false)))
	Register(ir.Le, Fixed(comparison(less, true, true)))
	Register(ir.Ge, Fixed(comparison(less, false, true)))
	Register(ir.Distinct, Fixed(distinctness(true)))
	Register(ir.NotDistinct, Fixed(distinctness(false)))
	Register(ir.IsNull, Fixed(nullness(true)))
	Register(ir.IsNotNull, Fixed(nullness(false)))
	Register(ir.Not, Fixed(not))
	Register(ir.NullIf, buildNullIf)
}

// relation sets out[i] to whether a's and b's row i are related, or with negate to the opposite.
type relation func(out []bool, a, b *vector.Vector, negate bool)

func comparison(r relation, swap, negate bool) Func {
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		r(strict[bool](out, args, n), args[vector.Bit(swap)], args[vector.Bit(!swap)], negate)
		return nil
	}
}

func pair[T vector.Element](a, b *vector.Vector, n int) ([]T, []T) {
	return vector.Values[T](a)[:n], vector.Values[T](b)[:n]
}

func equal(out []bool, a, b *vector.Vector, negate bool) {
	switch a.Kind() {
	case vector.Ints:
		x, y := pair[int64](a, b, len(out))
		for i := range out {
			out[i] = (x[i] == y[i]) != negate
		}
	case vector.Texts:
		x, y := pair[string](a, b, len(out))
		for i := range out {
			out[i] = (x[i] == y[i]) != negate
		}
	default:
		compare := vector.Comparer(a, b)
		for i := range out {
			out[i] = (compare(int32(i), int32(i)) == 0) != negate
		}
	}
}

func less(out []bool, a, b *vector.Vector, negate bool) {
	switch a.Kind() {
	case vector.Ints:
		x, y := pair[int64](a, b, len(out))
		for i := range out {
			out[i] = (x[i] < y[i]) != negate
		}
	case vector.Floats:
		x, y := pair[float64](a, b, len(out))
		for i := range out {
			// NaN is greatest: it is less than nothing, and all else is less than it.
			out[i] = (vector.Bit(x[i] >= y[i])|vector.Bit(x[i] != x[i]) == 0) != negate
		}
	default:
		compare := vector.Comparer(a, b)
		for i := range out {
			out[i] = (compare(int32(i), int32(i)) < 0) != negate
		}
	}
}

func distinctness(distinct bool) Func {
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		values, a, b := vector.Reset[bool](out, n), args[0], args[1]
		equal(values, a, b, distinct)
		for i := range n * vector.Bit(a.HasNulls() || b.HasNulls()) {
			if a.IsNull(i) || b.IsNull(i) {
				values[i] = (a.IsNull(i) != b.IsNull(i)) == distinct
			}
		}
		return nil
	}
}

func nullness(null bool) Func {
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		values := vector.Reset[bool](out, n)
		for i := range values {
			values[i] = args[0].IsNull(i) == null
		}
		return nil
	}
}

func not(out *vector.Vector, args []*vector.Vector, n int) error {
	values := strict[bool](out, args, n)
	for i, b := range vector.Values[bool](args[0]) {
		values[i] = !b
	}
	return nil
}

func buildNullIf(*ir.Call) (Func, error) {
	var same []bool
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		same = vector.Sized(same, n)
		equal(same, args[0], args[1], false)
		out.Gather(args[0], vector.All(n))
		out.Const = false
		for i := range same {
			if same[i] && !args[1].IsNull(i) {
				out.SetNull(i)
			}
		}
		return nil
	}, nil
}

// inList is x IN (...): true if x equals a candidate, else NULL if x or a candidate is NULL.
type inList struct {
	hashed  *keys.Finder
	hasNull bool // among the hashed
	same    []bool
}

// hashedCandidates is the length from which a list of constants is cheaper hashed than compared.
const hashedCandidates = 6

// hashIn splits a long IN into a table of its constants and a call of the candidates that are left,
// so that the constants are never spread out as columns.
func hashIn(c *ir.Call) (*inList, []ir.Expr) {
	rest := []ir.Expr{c.Args[0]}
	var constants []ir.Value
	list := &inList{}
	for _, a := range c.Args[1:] {
		switch v, ok := ir.ConstOf(a); {
		case !ok:
			rest = append(rest, a)
		case v.Null:
			list.hasNull = true
		default:
			constants = append(constants, v)
		}
	}
	if len(constants) < hashedCandidates {
		return &inList{}, c.Args
	}
	column := vector.FromValues(c.Args[0].Type(), constants...)
	set := keys.NewTable([]vector.Kind{column.Kind()})
	set.Insert([]*vector.Vector{column}, len(constants))
	list.hashed = set.Finder()
	return list, rest
}

func (l *inList) apply(out *vector.Vector, args []*vector.Vector, n int) error {
	x, found := args[0], vector.Reset[bool](out, n)
	clear(found)
	if l.hashed != nil {
		for i, id := range l.hashed.Find(args[:1], n) {
			found[i] = id != keys.Absent
		}
	}
	l.same = vector.Sized(l.same, n)
	for _, candidate := range args[1:] {
		equal(l.same, x, candidate, false)
		for i, same := range l.same {
			found[i] = vector.Bit(found[i])|vector.Bit(same)&^vector.Bit(candidate.IsNull(i)) != 0
		}
		out.AddNulls(candidate)
	}
	if l.hasNull || out.HasNulls() {
		for i, null := range out.Mask() {
			out.Nulls[i] = (null || l.hasNull) && !found[i]
		}
	}
	out.AddNulls(x)
	return nil
}
