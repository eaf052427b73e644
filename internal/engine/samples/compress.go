package samples

import (
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/asapd/asapd/internal/engine/native"
)

// AppendChunks appends the chunks of up to 16,383 samples. A new one starts wherever their kind
// changes, and where a histogram is reset or changes its schema.
func AppendChunks(chunks []Chunk, m Mixed) ([]Chunk, error) {
	if len(m.H) == 0 && len(m.T) > 0 {
		return append(chunks, Compress(m.Points)), nil
	}
	for len(m.T) > 0 {
		encoding := encodingFor(m.H[0])
		end := slices.IndexFunc(m.H, func(h *native.Histogram) bool { return encodingFor(h) != encoding })
		if end < 0 {
			end = len(m.T)
		}
		var err error
		if encoding == chunkenc.EncXOR {
			chunks = append(chunks, Compress(m.Points.Slice(0, end)))
		} else {
			chunks, err = appendHistograms(chunks, m.Slice(0, end), encoding)
		}
		if err != nil {
			return nil, err
		}
		m = m.Slice(end, len(m.T))
	}
	return chunks, nil
}

// encodingFor prefers whole numbers, which take a fraction of the room.
func encodingFor(h *native.Histogram) chunkenc.Encoding {
	isBroken := func(count float64) bool { return math.Signbit(count) || count > 1<<53 || count != math.Trunc(count) }
	switch {
	case h == nil:
		return chunkenc.EncXOR
	case isBroken(h.Count), isBroken(h.ZeroCount):
	case slices.ContainsFunc(h.PositiveBuckets, isBroken), slices.ContainsFunc(h.NegativeBuckets, isBroken):
	default:
		return chunkenc.EncHistogram
	}
	return chunkenc.EncFloatHistogram
}

func appendHistograms(chunks []Chunk, m Mixed, encoding chunkenc.Encoding) ([]Chunk, error) {
	open, err := chunkenc.NewEmptyChunk(encoding)
	if err != nil {
		return nil, err
	}
	appender, err := open.Appender()
	if err != nil {
		return nil, err
	}
	first := 0
	for i, t := range m.T {
		var next chunkenc.Chunk
		var recoded bool
		if encoding == chunkenc.EncHistogram {
			next, recoded, appender, err = appender.AppendHistogram(nil, 0, t, inWholeNumbers(m.H[i]), false)
		} else {
			next, recoded, appender, err = appender.AppendFloatHistogram(nil, 0, t, m.H[i].Copy(), false) // it may change its argument
		}
		if err != nil {
			return nil, err
		}
		if next != nil && !recoded {
			chunks = append(chunks, NewChunk(m.T[first], m.T[i-1], encoding, open.Bytes()))
			first = i
		}
		if next != nil {
			open = next
		}
	}
	return append(chunks, NewChunk(m.T[first], m.T[len(m.T)-1], encoding, open.Bytes())), nil
}

func inWholeNumbers(h *native.Histogram) *histogram.Histogram {
	return &histogram.Histogram{
		CounterResetHint: h.CounterResetHint,
		Schema:           h.Schema,
		ZeroThreshold:    h.ZeroThreshold,
		ZeroCount:        uint64(h.ZeroCount),
		Count:            uint64(h.Count),
		Sum:              h.Sum,
		PositiveSpans:    slices.Clone(h.PositiveSpans),
		NegativeSpans:    slices.Clone(h.NegativeSpans),
		PositiveBuckets:  differences(h.PositiveBuckets),
		NegativeBuckets:  differences(h.NegativeBuckets),
		CustomValues:     h.CustomValues,
	}
}

func differences(counts []float64) []int64 {
	all := make([]int64, len(counts))
	var last int64
	for i, count := range counts {
		all[i] = int64(count) - last
		last = int64(count)
	}
	return all
}
