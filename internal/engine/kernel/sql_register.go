package kernel

import (
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// registerSQL gives a kernel to one of the SQL functions that ir knows only by name.
func registerSQL(name string, b Builder) {
	fn := ir.FunctionNamed(name)
	if fn == nil {
		panic("kernel: no such function: " + name)
	}
	Register(fn, b)
}

// byArgument picks a kernel by the kind of the call's argument at a position, or else the last.
func byArgument(position int, kinds map[ir.Kind]Builder, otherwise Builder) Builder {
	return func(c *ir.Call) (Func, error) {
		if b := kinds[c.Args[position].Type().Kind]; b != nil {
			return b(c)
		}
		return otherwise(c)
	}
}

// optionalAt is At for an argument that the call may lack.
func optionalAt[T vector.Element](args []*vector.Vector, position, i int, otherwise T) T {
	if position < len(args) {
		return At[T](args[position], i)
	}
	return otherwise
}

// remembering wraps the compiler of a pattern, unit or zone, which is nearly always the same for each row.
func remembering[K comparable, V any](compile func(K) (V, error)) func(K) (V, error) {
	var (
		last     K
		compiled V
		err      error
		have     bool
	)
	return func(key K) (V, error) {
		if !have || key != last {
			compiled, err = compile(key)
			last, have = key, true
		}
		return compiled, err
	}
}
