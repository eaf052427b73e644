package summaries

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/asapd/asapd/ir"
)

// mix is SplitMix64's step. It is one to one, so different words stay different.
func mix(w uint64) uint64 {
	w += 0x9e3779b97f4a7c15
	w = (w ^ w>>30) * 0xbf58476d1ce4e5b9
	w = (w ^ w>>27) * 0x94d049bb133111eb
	return w ^ w>>31
}

// wordSet is a set of well-mixed words, in a table that is at most half full.
type wordSet struct {
	slots []uint64 // 0 is an empty slot
	count int
	zero  bool
}

func wordSlots(words float64) float64 { return math.Exp2(math.Ceil(math.Log2(max(2*words, 4)))) }

func (s *wordSet) add(w uint64) {
	if w == 0 {
		s.zero = true
		return
	}
	s.reserve(s.count + 1)
	mask := uint64(len(s.slots) - 1)
	i := w & mask
	for ; s.slots[i] != 0; i = (i + 1) & mask {
		if s.slots[i] == w {
			return
		}
	}
	s.slots[i] = w
	s.count++
}

func (s *wordSet) reserve(words int) {
	if 2*words > len(s.slots) {
		s.resize(int(wordSlots(float64(words))))
	}
}

func (s *wordSet) resize(slots int) {
	old := *s
	*s = wordSet{slots: make([]uint64, slots)}
	old.each(s.add)
}

func (s *wordSet) each(visit func(uint64)) {
	if s.zero {
		visit(0)
	}
	for _, w := range s.slots {
		if w != 0 {
			visit(w)
		}
	}
}

func (s *wordSet) len() int {
	if s.zero {
		return s.count + 1
	}
	return s.count
}

func (s *wordSet) appendTo(b []byte) []byte {
	b = binary.AppendUvarint(slices.Grow(b, 8*s.len()+binary.MaxVarintLen64), uint64(s.len()))
	s.each(func(w uint64) { b = binary.LittleEndian.AppendUint64(b, w) })
	return b
}

func (s *wordSet) decode(r *reader) {
	n := r.length(8)
	s.reserve(n)
	for range n {
		s.add(r.word())
	}
}

// exactSet keeps every different value.
type exactSet struct {
	words     wordSet
	texts     map[string]struct{}
	textBytes int
}

func (s *exactSet) AddWord(w uint64) { s.words.add(mix(w)) }

func (s *exactSet) AddText(text string) {
	const entryBytes = 32
	if _, seen := s.texts[text]; seen {
		return
	}
	if s.texts == nil {
		s.texts = map[string]struct{}{}
	}
	s.texts[strings.Clone(text)], s.textBytes = struct{}{}, s.textBytes+entryBytes+len(text)
}

func (s *exactSet) Estimate() int64 { return int64(s.words.len() + len(s.texts)) }
func (s *exactSet) Bytes() int      { return headerBytes + 8*len(s.words.slots) + s.textBytes }

func (s *exactSet) Merge(other Summary) error {
	o, ok := other.(*exactSet)
	if !ok {
		return errOtherSketch
	}
	s.words.reserve(o.words.count) // in a smaller table, words that come in slot order would pile up
	o.words.each(s.words.add)
	for text := range o.texts {
		s.AddText(text)
	}
	return nil
}

func (s *exactSet) AppendBinary(b []byte) ([]byte, error) {
	b = binary.AppendUvarint(s.words.appendTo(appendHeader(b, ir.Sketch{Family: ir.DistinctSet})), uint64(len(s.texts)))
	for _, text := range slices.Sorted(maps.Keys(s.texts)) {
		b = appendText(b, text)
	}
	return b, nil
}

func (s *exactSet) decode(r *reader) {
	s.words.decode(r)
	for range r.length(1) {
		s.AddText(r.text())
	}
}
