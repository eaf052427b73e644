package keys

import (
	"hash/maphash"
	"math"

	"github.com/asapd/asapd/internal/engine/vector"
)

var textSeed = maphash.MakeSeed()

// unknownText is the word for a string that a table lacks. No key holds it.
const unknownText = math.MaxUint32

// textTable numbers strings from 1. It holds no pointers, so the garbage collector never reads it.
type textTable struct {
	slots []uint64 // half of the hash, then the number
	ends  []int    // string i is data[ends[i-1]:ends[i]]
	data  []byte
}

func newTextTable() *textTable { return &textTable{slots: make([]uint64, 16), ends: []int{0}} }

func (t *textTable) bytes() int64 { return int64(8*(len(t.slots)+cap(t.ends)) + cap(t.data)) }

// codeCache remembers the number of each entry of a dictionary, or 0, so a row costs no hashing.
type codeCache struct {
	dict    *vector.Vector
	numbers []uint32
}

func (t *textTable) number(out []uint64, v *vector.Vector, cache *codeCache, insert bool) {
	texts := vector.Values[string](v)
	if v.Dict == nil {
		for i, s := range texts {
			if !v.IsNull(i) {
				out[i] = uint64(t.lookUp(s, insert))
			}
		}
		return
	}
	if cache.dict != v.Dict {
		cache.dict, cache.numbers = v.Dict, vector.Extended(cache.numbers[:0], v.Dict.Len())
	}
	numbers, out := cache.numbers, out[:len(v.Codes)]
	for i, code := range v.Codes {
		number := numbers[code]
		if number == 0 && !v.IsNull(i) {
			if number = t.lookUp(texts[i], insert); number != unknownText {
				numbers[code] = number
			}
		}
		out[i] = uint64(number)
	}
}

func (t *textTable) lookUp(s string, insert bool) uint32 {
	tag, mask := maphash.String(textSeed, s)>>32, uint64(len(t.slots)-1)
	at := tag & mask
	for ; t.slots[at] != 0; at = (at + 1) & mask {
		if id := uint32(t.slots[at]); t.slots[at]>>32 == tag && string(t.data[t.ends[id-1]:t.ends[id]]) == s {
			return id
		}
	}
	if !insert {
		return unknownText
	}
	id := uint32(len(t.ends))
	t.data = append(t.data, s...)
	t.ends = append(t.ends, len(t.data))
	t.slots[at] = tag<<32 | uint64(id)
	if 2*len(t.ends) > len(t.slots) {
		t.grow()
	}
	return id
}

func (t *textTable) grow() {
	slots := make([]uint64, 2*len(t.slots))
	mask := uint64(len(slots) - 1)
	for _, slot := range t.slots {
		if slot == 0 {
			continue
		}
		at := slot >> 32 & mask
		for slots[at] != 0 {
			at = (at + 1) & mask
		}
		slots[at] = slot
	}
	t.slots = slots
}
