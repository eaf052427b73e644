package kernel

import (
	"slices"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

func init() {
	Register(ir.Leaders, Fixed(Rows(leaders)))
	Register(ir.LeaderPlace, ofLeader(func(_ ir.Type, items []summaries.Item) ir.Value {
		weight := items[len(items)-1].Least
		return ir.IntValue(int64(slices.IndexFunc(items, func(item summaries.Item) bool { return item.Least == weight })))
	}))
	Register(ir.LeaderWeight, ofLeader(func(t ir.Type, items []summaries.Item) ir.Value {
		weight := items[len(items)-1].Least
		if t.Kind == ir.Float64 {
			return ir.FloatValue(weight)
		}
		return ir.Value{Type: t, Int: int64(weight)}
	}))
	Register(ir.LeaderKey, pickValue(func(s *summaries.TopK, args []*vector.Vector, i int) (string, bool) {
		position := At[int64](args[1], i)
		if position >= int64(len(s.Items())) {
			return "", false
		}
		keys := s.Items()[position].Key
		for range At[int64](args[2], i) {
			_, _, keys, _ = vector.CutValue(keys) // what is left of corrupt bytes fails when it is read
		}
		return keys, true
	}))
}

func leaders(args []*vector.Vector, i int) (string, bool, error) {
	all, err := decodeSummary[*summaries.TopK](At[string](args[0], i))
	if err != nil {
		return "", false, err
	}
	top, err := all.Leaders(int(At[int64](args[1], i)), At[float64](args[3], i))
	if err != nil {
		return "", false, err
	}
	if int64(len(top.Items())) > At[int64](args[2], i) {
		return "", false, summaries.ErrAssumption
	}
	encoded, err := top.AppendBinary(nil)
	return string(encoded), true, err
}

// ofLeader makes the kernel of a function of (leaders, position). f gets the leaders up to that one.
func ofLeader(f func(t ir.Type, items []summaries.Item) ir.Value) Builder {
	return func(c *ir.Call) (Func, error) {
		decode := remembering(decodeSummary[*summaries.TopK])
		return Boxed(c, func(args []ir.Value) (ir.Value, error) {
			top, err := decode(args[0].Text)
			if err != nil || args[1].Int >= int64(len(top.Items())) {
				return ir.NullValue(c.Type()), err
			}
			return f(c.Type(), top.Items()[:args[1].Int+1]), nil
		}), nil
	}
}
