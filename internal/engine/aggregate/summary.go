package aggregate

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

func summarizes(m ir.Measure) bool { return m.Fn == ir.Summarize || m.Fn == ir.MergeSummaries }

func newSummarizer(m ir.Measure) Accumulator {
	if m.Sketch.Family == ir.DistinctSet || m.Sketch.Family == ir.HyperLogLog {
		return &summarizer[summaries.Distinct]{measure: m, update: addDistinct}
	}
	return &summarizer[summaries.Quantiles]{measure: m, update: addNumbers}
}

// summarizer keeps a summary for each group, and gives their encodings.
type summarizer[S summaries.Summary] struct {
	measure ir.Measure
	update  func(states []S, groups []int32, v *vector.Vector)
	states  []S
	nulls   nullSkipper
	err     error // the first, kept for Result

	bytes   int64
	unsized int // the work done since bytes was counted
}

func (s *summarizer[S]) Grow(groups int) {
	for len(s.states) < groups {
		empty, _ := summaries.New(s.measure.Sketch) // Check has accepted the sketch
		s.states, s.bytes = append(s.states, empty.(S)), s.bytes+int64(empty.Bytes())
	}
}

func (s *summarizer[S]) Add(groups []int32, inputs []*vector.Vector) {
	groups, inputs = s.nulls.skip(groups, inputs, 1)
	if s.unsized += len(groups); s.measure.Fn == ir.Summarize {
		s.update(s.states, groups, inputs[0])
		return
	}
	for i, encoded := range vector.Values[string](inputs[0])[:len(groups)] {
		s.unsized += len(encoded) / 8
		data := unsafe.Slice(unsafe.StringData(encoded), len(encoded)) // which is only read, and not kept
		s.err = cmp.Or(s.err, summaries.MergeEncoded(s.states[groups[i]], data))
	}
}

func addNumbers(states []summaries.Quantiles, groups []int32, v *vector.Vector) {
	summaries.AddNumbers(states, groups, vector.Values[float64](v))
}

// addDistinct gives values that SQL calls equal one spelling.
func addDistinct(states []summaries.Distinct, groups []int32, v *vector.Vector) {
	pair := func(a, b int64) string {
		return string(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(make([]byte, 0, 16), uint64(a)), uint64(b)))
	}
	switch v.Kind() {
	case vector.Ints:
		summaries.AddWords(states, groups, vector.Values[int64](v))
	case vector.Texts:
		for i, x := range vector.Values[string](v)[:len(groups)] {
			states[groups[i]].AddText(x)
		}
	case vector.Floats:
		for i, x := range vector.Values[float64](v)[:len(groups)] {
			if math.IsNaN(x) {
				x = math.NaN()
			} else if x == 0 {
				x = 0
			}
			states[groups[i]].AddWord(math.Float64bits(x))
		}
	case vector.Bools:
		for i, x := range vector.Values[bool](v)[:len(groups)] {
			states[groups[i]].AddWord(uint64(vector.Bit(x)))
		}
	case vector.Wides:
		for i, x := range vector.Values[vector.Wide](v)[:len(groups)] {
			states[groups[i]].AddText(pair(x.HighBits(), int64(x.LowBits())))
		}
	case vector.Numbers:
		for i, x := range vector.Values[vector.Number](v)[:len(groups)] {
			states[groups[i]].AddText(x.Key())
		}
	case vector.Intervals:
		for i, x := range vector.Values[vector.Interval](v)[:len(groups)] {
			states[groups[i]].AddText(pair(vector.Span(x)))
		}
	}
}

func (s *summarizer[S]) Merge(other Accumulator, into []int32) {
	o := other.(*summarizer[S])
	for i, g := range into {
		s.err = cmp.Or(s.err, s.states[g].Merge(o.states[i]))
	}
	s.err, s.bytes = cmp.Or(s.err, o.err), s.bytes+o.bytes
}

func (s *summarizer[S]) Result(ctx context.Context) (*vector.Vector, error) {
	out := &vector.Vector{}
	encodings := vector.Reset[string](out, len(s.states))
	var buffer []byte
	for i := 0; i < len(encodings) && s.err == nil; i++ {
		buffer, s.err = s.states[i].AppendBinary(buffer[:0])
		encodings[i] = string(buffer)
		clear(s.states[i : i+1])
	}
	return out, cmp.Or(s.err, ctx.Err())
}

// Bytes asks the summaries only after enough work to pay for asking them all.
func (s *summarizer[S]) Bytes() int64 {
	const workPerSummary, bytesPerValue = 16, 16
	if s.unsized > workPerSummary*len(s.states) {
		s.bytes, s.unsized = 0, 0
		for _, state := range s.states {
			s.bytes += int64(state.Bytes())
		}
	}
	return s.bytes + 16*int64(cap(s.states)) + bytesPerValue*int64(s.unsized)
}
