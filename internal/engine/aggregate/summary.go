package aggregate

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

func summarizes(m ir.Measure) bool { return m.Fn == ir.Summarize || m.Fn == ir.MergeSummaries }

func newSummarizer(m ir.Measure) Accumulator {
	switch family := m.Sketch.Family; {
	case family.CountsDistinct() && len(m.Args) > 1:
		return &summarizer[summaries.Distinct]{measure: m, update: addDistinctRows}
	case family.CountsDistinct():
		return &summarizer[summaries.Distinct]{measure: m, update: addDistinct}
	case family == ir.Moments:
		return &summarizer[*summaries.Covariance]{measure: m, update: addPairs}
	case family == ir.FirstRow:
		return &summarizer[*summaries.First]{measure: m, update: firstRows(m.Order), keepsNulls: true}
	case family == ir.Frequencies:
		return &summarizer[*summaries.Frequencies]{measure: m, update: addFrequencies}
	case family == ir.SpaceSaving:
		trim := func(t *summaries.TopK) { t.Keep(summaries.StoredKeys) }
		return &summarizer[*summaries.TopK]{measure: m, update: addWeights, keepsNulls: true, trim: trim}
	}
	return &summarizer[summaries.Quantiles]{measure: m, update: addNumbers}
}

// summarizer keeps a summary for each group, and gives their encodings.
type summarizer[S summaries.Summary] struct {
	measure    ir.Measure
	update     func(states []S, groups []int32, inputs []*vector.Vector)
	keepsNulls bool    // update also sees the rows in which an input is NULL
	trim       func(S) // if set, it shrinks a summary before that is encoded

	states []S
	nulls  nullSkipper
	err    error // the first, kept for Result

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
	if !s.keepsNulls || s.measure.Fn != ir.Summarize {
		groups, inputs = s.nulls.skip(groups, inputs, len(inputs))
	}
	s.unsized += len(groups)
	if s.measure.Fn == ir.Summarize {
		s.update(s.states, groups, inputs)
		return
	}
	for i, encoded := range vector.Values[string](inputs[0])[:len(groups)] {
		s.unsized += len(encoded) / 8
		data := unsafe.Slice(unsafe.StringData(encoded), len(encoded)) // which is only read, and not kept
		s.err = cmp.Or(s.err, summaries.MergeEncoded(s.states[groups[i]], data))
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
		if s.trim != nil {
			s.trim(s.states[i])
		}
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
