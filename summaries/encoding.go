package summaries

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/asapd/asapd/ir"
)

// version is the first byte of an encoding. The family's code, epsilon, delta and its own data follow.
const version = 1

const headerLen = 2 + 2*8

// familyCodes gives each family its code, by position. Only append to it.
var familyCodes = []ir.Family{
	ir.SortedValues, ir.DDSketch, ir.KLL, ir.DistinctSet, ir.HyperLogLog, ir.SpaceSaving, ir.Moments, ir.FirstRow, ir.Frequencies,
}

var errCorrupt = errors.New("the summary's bytes are corrupt")

type decodable interface {
	Summary
	decode(r *reader)
}

// Decode reads what AppendBinary wrote. The summary does not refer to data.
func Decode(data []byte) (Summary, error) {
	if len(data) > 0 && data[0] != version {
		return nil, fmt.Errorf("the summary has version %d, and this asapd reads version %d", data[0], version)
	}
	if len(data) < 2 || int(data[1]) >= len(familyCodes) {
		return nil, errCorrupt
	}
	r := &reader{rest: data[2:]}
	sketch := ir.Sketch{Family: familyCodes[data[1]], Epsilon: r.float(), Delta: r.float()}
	r.require(!math.Signbit(sketch.Epsilon) && !math.Signbit(sketch.Delta)) // not even −0
	var s decodable
	var err error
	if sketch.Family == ir.SpaceSaving {
		r.require(math.Float64bits(sketch.Delta) == 0)
		s, err = NewTopK(sketch.Epsilon)
	} else if err = Check(sketch); err == nil {
		s = newSummary(sketch)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errCorrupt, err)
	}
	if s.decode(r); r.bad || len(r.rest) > 0 {
		return nil, errCorrupt
	}
	return s, nil
}

func appendHeader(b []byte, s ir.Sketch) []byte {
	return appendFloat(appendFloat(append(b, version, byte(slices.Index(familyCodes, s.Family))), s.Epsilon), s.Delta)
}

func appendFloat(b []byte, x float64) []byte {
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(x))
}

func appendFloats(b []byte, all []float64) []byte {
	b = binary.AppendUvarint(slices.Grow(b, 8*len(all)+binary.MaxVarintLen64), uint64(len(all)))
	for _, x := range all {
		b = appendFloat(b, x)
	}
	return b
}

func appendText(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// reader gives zeros once it has met something bad, so that it is checked only at the end.
type reader struct {
	rest []byte
	bad  bool
}

func (r *reader) require(ok bool) bool {
	if !ok {
		r.rest, r.bad = nil, true
	}
	return ok
}

func (r *reader) take(n int) (taken []byte) {
	if r.require(n <= len(r.rest)) {
		taken, r.rest = r.rest[:n], r.rest[n:]
	}
	return taken
}

func (r *reader) word() uint64 {
	if b := r.take(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

func (r *reader) float() float64 { return math.Float64frombits(r.word()) }

// maxCount keeps counts exact as floats, and their sums from wrapping.
const maxCount = 1 << 53

func (r *reader) count() uint64 {
	if rest := r.rest; len(rest) > 0 && rest[0] < 0x80 {
		r.rest = rest[1:]
		return uint64(rest[0])
	}
	x, n := binary.Uvarint(r.rest)
	if !r.require(n > 0 && x <= maxCount) {
		return 0
	}
	r.rest = r.rest[n:]
	return x
}

// length reads how many items of at least some bytes each follow.
func (r *reader) length(each int) int {
	if n := r.count(); r.require(n <= uint64(len(r.rest)/each)) {
		return int(n)
	}
	return 0
}

func (r *reader) floats() []float64 {
	all := make([]float64, r.length(8))
	for i := range all {
		all[i] = r.float()
	}
	return all
}

func (r *reader) text() string { return string(r.take(r.length(1))) }

// DecodeQuantiles is [Decode] for a summary that must be of a quantile family.
func DecodeQuantiles(data []byte) (Quantiles, error) {
	s, err := Decode(data)
	if q, ok := s.(Quantiles); ok || err != nil {
		return q, err
	}
	return nil, errors.New("the summary is of no quantile family")
}
