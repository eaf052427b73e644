package summaries

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/asapd/asapd/ir"
)

const (
	minPrecision = 8
	maxPrecision = 24
	everyByte    = 0x0101010101010101
)

// hllPrecision returns the logarithm of the registers that keep a bound. With m of them the error
// is close to normal, with a deviation of 1.04/√m; the rest of the factor is for its skew.
func hllPrecision(s ir.Sketch) float64 {
	deviations := math.Sqrt2 * math.Erfcinv(s.Delta)
	return max(minPrecision, math.Ceil(2*math.Log2(1.1*deviations*(1+s.Epsilon)/s.Epsilon)))
}

// hyperLogLog keeps the values' hashes while those take less room than its registers, so small
// counts are exact.
type hyperLogLog struct {
	sketch    ir.Sketch
	precision uint8
	registers []byte
	hashes    wordSet
}

func (h *hyperLogLog) AddWord(w uint64)    { h.add(mix(w)) }
func (h *hyperLogLog) AddText(text string) { h.add(xxh3.HashString(text)) }

func (h *hyperLogLog) add(hash uint64) {
	if h.registers == nil {
		if h.hashes.count < 1<<h.precision/16 {
			h.hashes.add(hash)
			return
		}
		h.spill()
	}
	register, rank := h.register(hash)
	*register = max(*register, rank)
}

// register returns the register that a hash's top bits choose, and one more than the zeros that it ends in.
func (h *hyperLogLog) register(hash uint64) (_ *byte, rank byte) {
	shift := (64 - h.precision) & 63
	return &h.registers[hash>>shift], byte(bits.TrailingZeros64(hash|1<<shift) + 1)
}

func (h *hyperLogLog) spill() {
	h.registers = make([]byte, 1<<h.precision)
	h.hashes.each(h.add)
	h.hashes = wordSet{}
}

func (h *hyperLogLog) Bytes() int { return 2*headerBytes + len(h.registers) + 8*len(h.hashes.slots) }

func (h *hyperLogLog) Merge(other Summary) error {
	o, ok := other.(*hyperLogLog)
	if !ok || o.sketch != h.sketch {
		return errOtherSketch
	}
	if h.registers == nil && o.registers != nil {
		h.spill()
	}
	o.hashes.each(h.add)
	h.raise(o.registers)
	return nil
}

// raise keeps the greater of each pair of registers. It reports whether the other's are ranks.
func (h *hyperLogLog) raise(other []byte) bool {
	return raiseBytes(h.registers, other)&(0xc0*everyByte) == 0
}

// Estimate uses Ertl's estimator, which needs no table of corrections at any count. Its term for
// full registers is left out: with 64-bit hashes there are none.
func (h *hyperLogLog) Estimate() int64 {
	if h.registers == nil {
		return int64(h.hashes.len())
	}
	var histogram [256]int
	for _, r := range h.registers {
		histogram[r]++
	}
	m, sum := float64(len(h.registers)), 0.0
	for rank := 64; rank > 0; rank-- {
		sum = (sum + float64(histogram[rank])) / 2
	}
	empty := float64(histogram[0]) / m
	sum += m * empty
	for weight := m; empty > 0 && empty < 1; weight *= 2 {
		empty *= empty
		sum += weight * empty
	}
	return int64(min(math.Round(m*m/(2*math.Ln2*sum)), maxCount))
}

func (h *hyperLogLog) AppendBinary(b []byte) ([]byte, error) {
	if b = appendHeader(b, h.sketch); h.registers == nil {
		return h.hashes.appendTo(append(b, 0)), nil
	}
	return append(append(b, 1), h.registers...), nil
}

func (h *hyperLogLog) decode(r *reader) {
	if r.count() == 0 {
		h.hashes.decode(r)
		return
	}
	h.registers = slices.Clone(r.take(1 << h.precision))
	var all uint64
	for i := 0; i < len(h.registers); i += 8 {
		all |= binary.LittleEndian.Uint64(h.registers[i:])
	}
	r.require(all&(0xc0*everyByte) == 0)
}
