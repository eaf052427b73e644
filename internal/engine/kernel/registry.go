package kernel

import (
	"slices"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// Func computes n rows of out, which it resets, from n rows of each argument. n is at least 1.
type Func func(out *vector.Vector, args []*vector.Vector, n int) error

// Builder makes the Func for a call. It runs once for each worker, so the Func may keep state.
// Parameters and constant subexpressions are already ir.Const. Its error is raised only if a row
// reaches the call.
type Builder func(c *ir.Call) (Func, error)

var (
	builders = map[*ir.Function]Builder{}
	casts    = map[[2]ir.Kind]Builder{}
)

// Register gives a function its kernel. Call it from init.
func Register(fn *ir.Function, b Builder) {
	if builders[fn] != nil {
		panic("kernel: registered twice: " + fn.Name)
	}
	builders[fn] = b
}

// RegisterCast is Register for the casts from one kind to another.
func RegisterCast(from, to ir.Kind, b Builder) { casts[[2]ir.Kind{from, to}] = b }

// Has reports whether a function can be evaluated.
func Has(fn *ir.Function) bool { return builders[fn] != nil || fn.Lazy || fn == ir.Cast || fn == ir.In }

// Fixed is the Builder of a Func that has no state and does not depend on the call.
func Fixed(f Func) Builder { return func(*ir.Call) (Func, error) { return f, nil } }

// strict resets out to n rows that are NULL wherever an argument is.
func strict[R vector.Element](out *vector.Vector, args []*vector.Vector, n int) []R {
	values := vector.Reset[R](out, n)
	for _, a := range args {
		out.AddNulls(a)
	}
	return values
}

// Rows makes a Func of a function of row i of the arguments. It is not called where an argument is
// NULL, and gives NULL by returning ok false.
func Rows[R vector.Element](f func(args []*vector.Vector, i int) (result R, ok bool, err error)) Func {
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		return fillRows(out, strict[R](out, args, n), args, f)
	}
}

// RowsWithNulls is Rows for a function that also sees NULL arguments.
func RowsWithNulls[R vector.Element](f func(args []*vector.Vector, i int) (result R, ok bool, err error)) Func {
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		return fillRows(out, vector.Reset[R](out, n), args, f)
	}
}

func fillRows[R vector.Element](out *vector.Vector, values []R, args []*vector.Vector, f func([]*vector.Vector, int) (R, bool, error)) error {
	for i := range values {
		if out.IsNull(i) {
			continue
		}
		result, ok, err := f(args, i)
		if err != nil {
			return err
		}
		if values[i] = result; !ok {
			out.SetNull(i)
		}
	}
	return nil
}

// At returns row i of v.
func At[T vector.Element](v *vector.Vector, i int) T { return vector.Values[T](v)[i] }

// Unary makes a Func of a function of one value. NULL gives NULL.
func Unary[A, R vector.Element](f func(A) (R, error)) Func {
	return func(out *vector.Vector, args []*vector.Vector, n int) (err error) {
		values, a := strict[R](out, args, n), vector.Values[A](args[0])
		for i := 0; i < n && err == nil; i++ {
			if !out.IsNull(i) {
				values[i], err = f(a[i])
			}
		}
		return err
	}
}

// Binary is Unary for two values.
func Binary[A, B, R vector.Element](f func(A, B) (R, error)) Func {
	return func(out *vector.Vector, args []*vector.Vector, n int) (err error) {
		values, a, b := strict[R](out, args, n), vector.Values[A](args[0]), vector.Values[B](args[1])
		for i := 0; i < n && err == nil; i++ {
			if !out.IsNull(i) {
				values[i], err = f(a[i], b[i])
			}
		}
		return err
	}
}

// Ternary is Unary for three values.
func Ternary[A, B, C, R vector.Element](f func(A, B, C) (R, error)) Func {
	return Rows(func(args []*vector.Vector, i int) (R, bool, error) {
		result, err := f(At[A](args[0], i), At[B](args[1], i), At[C](args[2], i))
		return result, true, err
	})
}

// Map is Unary for a function that cannot fail.
func Map[A, R vector.Element](f func(A) R) Func {
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		values := strict[R](out, args, n)
		for i, a := range vector.Values[A](args[0]) {
			if !out.IsNull(i) {
				values[i] = f(a)
			}
		}
		return nil
	}
}

// Map2 is Binary for a function that cannot fail.
func Map2[A, B, R vector.Element](f func(A, B) R) Func {
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		values, b := strict[R](out, args, n), vector.Values[B](args[1])
		for i, a := range vector.Values[A](args[0]) {
			if !out.IsNull(i) {
				values[i] = f(a, b[i])
			}
		}
		return nil
	}
}

// Boxed makes a Func of a function of constants, of any types. It is the slow way, for rare calls.
// NULL gives NULL, and so does a NULL result.
func Boxed(c *ir.Call, f func(args []ir.Value) (ir.Value, error)) Func {
	return BoxedWithNulls(c, func(args []ir.Value) (ir.Value, error) {
		if slices.ContainsFunc(args, isNull) {
			return ir.NullValue(c.Type()), nil
		}
		return f(args)
	})
}

func isNull(v ir.Value) bool { return v.Null }

// BoxedWithNulls is Boxed for a function that also sees NULL arguments.
func BoxedWithNulls(c *ir.Call, f func(args []ir.Value) (ir.Value, error)) Func {
	row := make([]ir.Value, len(c.Args))
	return func(out *vector.Vector, args []*vector.Vector, n int) error {
		out.SetAllNull(vector.KindOfType(c.Type()), n)
		for i := range n {
			for j, a := range args {
				row[j] = a.Value(i, c.Args[j].Type())
			}
			result, err := f(row)
			if err != nil {
				return err
			}
			out.Set(i, result)
		}
		return nil
	}
}
