package aggregate

import (
	"context"
	"unsafe"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// Accumulator holds one measure's state for each group.
type Accumulator interface {
	// Grow makes room for that many groups.
	Grow(groups int)
	// Add gives row i of the inputs to groups[i]. The inputs are the values of Inputs, and for an
	// Ordered measure one more: an int64 that rises with the order of arrival.
	Add(groups []int32, inputs []*vector.Vector)
	// Merge adds another accumulator of the same measure, whose group i is into[i] here.
	Merge(other Accumulator, into []int32)
	// Result returns a row for each group. The accumulator is of no use afterwards.
	Result(ctx context.Context) (*vector.Vector, error)
	// Bytes returns the memory held, with what Result will need.
	Bytes() int64
}

// Folder is an Accumulator whose states have a fixed size and merge in any order.
type Folder interface {
	Accumulator
	// Combine adds other's group from[i] to group into[i], for each i.
	Combine(other Folder, from, into []int32)
}

var folders = map[*ir.AggregateFunction]func(m ir.Measure) Folder{
	ir.Count:         newCount,
	ir.Sum:           newSum,
	ir.Avg:           newSum,
	ir.Min:           newExtreme,
	ir.Max:           newExtreme,
	ir.BoolAnd:       newExtreme,
	ir.BoolOr:        newExtreme,
	ir.VarSamp:       newMoments,
	ir.VarPop:        newMoments,
	ir.StddevSamp:    newMoments,
	ir.StddevPop:     newMoments,
	ir.CovarSamp:     newMoments,
	ir.CovarPop:      newMoments,
	ir.Corr:          newMoments,
	ir.RegrSlope:     newMoments,
	ir.RegrIntercept: newMoments,
	ir.RegrR2:        newMoments,
	ir.RegrSXX:       newMoments,
	ir.RegrSYY:       newMoments,
	ir.RegrSXY:       newMoments,
	ir.BitAnd:        bitwise(func(a, b int64) int64 { return a & b }),
	ir.BitOr:         bitwise(func(a, b int64) int64 { return a | b }),
	ir.BitXor:        bitwise(func(a, b int64) int64 { return a ^ b }),
}

var collectors = map[*ir.AggregateFunction]finisher{
	ir.PercentileCont: percentile,
	ir.PercentileDisc: percentile,
	ir.Mode:           mode,
	ir.StringAgg:      joinTexts,
	ir.First:          first,
	ir.ArrayAgg:       gatherItems,
}

// Check returns an error unless the measure can be computed.
func Check(m ir.Measure) error {
	if summarizes(m) {
		return summaries.Check(m.Sketch)
	}
	if folders[m.Fn] == nil && collectors[m.Fn] == nil {
		return sqlstate.FeatureNotSupported.Errorf("the aggregate %s cannot be computed over rows", m.Fn.Name)
	}
	return nil
}

// Inputs returns what an accumulator of m needs to know of each row. It does not apply m's filter.
func Inputs(m ir.Measure) []ir.Expr {
	if m.Fn == ir.PercentileCont || m.Fn == ir.PercentileDisc {
		return m.Args[:1:1]
	}
	inputs := append([]ir.Expr{}, m.Args...)
	for _, k := range m.Order[:len(m.Order)*vector.Bit(Ordered(m) || m.Sketch.Family == ir.FirstRow)] {
		inputs = append(inputs, k.Expr)
	}
	return inputs
}

// Ordered reports whether m's result depends on the order of its rows.
func Ordered(m ir.Measure) bool { return m.Fn.Positional }

// New returns an accumulator for a measure that passed Check.
func New(m ir.Measure) Accumulator {
	if f := NewFolder(m); f != nil {
		return f
	}
	if m.Distinct {
		return newDistinct(m)
	}
	if summarizes(m) {
		return newSummarizer(m)
	}
	return &collector{measure: m, finish: collectors[m.Fn]}
}

// NewFolder is New for a measure that has a Folder, and otherwise returns nil.
func NewFolder(m ir.Measure) Folder {
	if folders[m.Fn] == nil || m.Distinct {
		return nil
	}
	return folders[m.Fn](m)
}

// nullSkipper drops the rows that a function does not see.
type nullSkipper struct {
	rows, groups []int32
	kept         vector.Batch
}

// skip drops each row in which one of the first args inputs is NULL.
func (s *nullSkipper) skip(groups []int32, inputs []*vector.Vector, args int) ([]int32, []*vector.Vector) {
	rows := vector.All(len(groups))
	for _, v := range inputs[:args] {
		if v.HasNulls() {
			s.rows = vector.Sized(s.rows, len(groups))
			kept := 0
			for _, row := range rows {
				s.rows[kept] = row
				kept += vector.Bit(!v.Nulls[row])
			}
			rows = s.rows[:kept]
		}
	}
	if len(rows) == len(groups) {
		return groups, inputs
	}
	s.groups = vector.Sized(s.groups, len(rows))
	vector.Take(s.groups, groups, rows)
	s.kept.Gather(&vector.Batch{Columns: inputs}, rows)
	return s.groups, s.kept.Columns
}

// fold is a Folder with a state of type S for each group, and results of type R.
type fold[S any, R vector.Element] struct {
	initial S
	update  func(states []S, groups []int32, args []*vector.Vector)
	combine func(into, from *S)
	finish  func(s *S) (result R, ok bool, err error)
	// held, if set, points at the bytes that the states refer to.
	held *int64

	states []S
	nulls  nullSkipper
}

func (f *fold[S, R]) Grow(groups int) {
	old := len(f.states)
	f.states = vector.Extended(f.states, groups)
	for i := old; i < groups; i++ {
		f.states[i] = f.initial
	}
}

func (f *fold[S, R]) Add(groups []int32, inputs []*vector.Vector) {
	groups, inputs = f.nulls.skip(groups, inputs, len(inputs))
	f.update(f.states, groups, inputs)
}

func (f *fold[S, R]) Merge(other Accumulator, into []int32) {
	states := other.(*fold[S, R]).states
	for i, g := range into {
		f.combine(&f.states[g], &states[i])
	}
}

func (f *fold[S, R]) Combine(other Folder, from, into []int32) {
	states := other.(*fold[S, R]).states
	for i, g := range into {
		f.combine(&f.states[g], &states[from[i]])
	}
}

func (f *fold[S, R]) Result(context.Context) (*vector.Vector, error) {
	out := &vector.Vector{}
	values := vector.Reset[R](out, len(f.states))
	for i := range values {
		result, ok, err := f.finish(&f.states[i])
		if err != nil {
			return nil, err
		}
		if values[i] = result; !ok {
			out.SetNull(i)
		}
	}
	f.states = nil
	return out, nil
}

func (f *fold[S, R]) Bytes() int64 {
	var result R
	bytes := int64(cap(f.states))*int64(unsafe.Sizeof(f.initial)) + int64(len(f.states))*int64(unsafe.Sizeof(result))
	if f.held != nil {
		bytes += *f.held
	}
	return bytes
}
