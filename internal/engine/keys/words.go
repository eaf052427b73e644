package keys

import (
	"math/bits"
	"math/rand/v2"

	"github.com/asapd/asapd/internal/engine/vector"
)

// seed keeps data from being made to collide. No result depends on it.
var seed = rand.Uint64()

func mix(x uint64) uint64 {
	high, low := bits.Mul64(x, 0x9e3779b97f4a7c15)
	return (high ^ low) * 0xd6e8feb86659fd93
}

// packed is a batch of keys as words.
type packed struct {
	columns [][]uint64
	nulls   []uint64 // empty, or each row's flags in the high half
	hashes  []uint64
	touched uint64
}

// hash leaves the NULL flags out: a NULL then only collides with a zero.
func (p *packed) hash(n int) {
	p.hashes = vector.Sized(p.hashes, n)
	if len(p.columns) == 0 {
		clear(p.hashes)
		return
	}
	hashes, start := p.hashes, seed
	for i, w := range p.columns[0][:len(hashes)] {
		hashes[i] = mix(start ^ w)
	}
	for _, words := range p.columns[1:] {
		for i, w := range words[:len(hashes)] {
			hashes[i] = mix(hashes[i] ^ w)
		}
	}
}

// wordTable is a linear-probing table. A slot is a header (NULL flags, then the number plus one) and
// the key's words, side by side, so a lookup touches one cache line. A key's home is the top of its
// hash, so growing moves slots in order.
type wordTable struct {
	slots        []uint64
	width, count int
	shift        uint
}

const (
	flagBits = 0xffffffff << 32
	// cachedWords is about what the processor's own cache holds.
	cachedWords = 1 << 16
)

func (t *wordTable) init(width int) {
	const firstBits = 4
	t.width, t.shift, t.slots = width, 64-firstBits, make([]uint64, (width+1)<<firstBits)
}

// reserve keeps a small table sparse, for fewer collisions, and lets a large one fill further.
func (t *wordTable) reserve(more int) {
	stride, shift := t.width+1, t.shift
	for {
		size := 1 << (64 - shift)
		if t.count+more <= size/4 || size*stride > cachedWords && t.count+more <= size/8*5 {
			break
		}
		shift--
	}
	if shift == t.shift {
		return
	}
	old, slots := t.slots, make([]uint64, stride<<(64-shift))
	clear(slots) // A fresh page that is read before it is written faults twice.
	for ; len(old) > 0; old = old[stride:] {
		if old[0] == 0 {
			continue
		}
		hash := seed * uint64(vector.Bit(stride > 1))
		for _, w := range old[1:stride] {
			hash = mix(hash ^ w)
		}
		at := int(hash>>shift) * stride
		for slots[at] != 0 {
			if at += stride; at == len(slots) {
				at = 0
			}
		}
		for i, w := range old[:stride] {
			slots[at+i] = w
		}
	}
	t.slots, t.shift = slots, shift
}

// touch loads each row's slot in a loop without branches, so that the cache misses overlap.
func (t *wordTable) touch(p *packed) {
	if len(t.slots) <= cachedWords {
		return
	}
	slots, stride, shift, sum := t.slots, t.width+1, t.shift&63, uint64(0)
	for _, hash := range p.hashes {
		sum += slots[int(hash>>shift)*stride]
	}
	p.touched = sum
}

// probe returns the slot that holds row i, or the empty one where it belongs.
func (t *wordTable) probe(p *packed, i int) int {
	var flags uint64
	if len(p.nulls) > 0 {
		flags = p.nulls[i]
	}
	slots, stride := t.slots, t.width+1
	for at := int(p.hashes[i]>>(t.shift&63)) * stride; ; {
		header := slots[at]
		differs := header&flagBits ^ flags
		for c, words := range p.columns {
			differs |= slots[at+1+c] ^ words[i]
		}
		if differs == 0 || header == 0 {
			return at
		}
		if at += stride; at == len(slots) {
			at = 0
		}
	}
}

func (t *wordTable) insert(p *packed, ids, fresh []int32) []int32 {
	t.reserve(len(ids))
	t.find(p, ids)
	for i, id := range ids {
		if id != Absent {
			continue
		}
		at := t.probe(p, i)
		if t.slots[at] == 0 {
			t.count++
			if t.slots[at] = uint64(t.count); len(p.nulls) > 0 {
				t.slots[at] |= p.nulls[i]
			}
			for c, words := range p.columns {
				t.slots[at+1+c] = words[i]
			}
			fresh = append(fresh, int32(i))
		}
		ids[i] = int32(t.slots[at]) - 1
	}
	return fresh
}

func (t *wordTable) find(p *packed, ids []int32) {
	t.touch(p)
	switch {
	case len(p.nulls) == 0 && t.width == 1:
		t.findOne(p.columns[0], p.hashes, ids)
	case len(p.nulls) == 0 && t.width == 2:
		t.findTwo(p.columns[0], p.columns[1], p.hashes, ids)
	default:
		for i := range ids {
			ids[i] = int32(t.slots[t.probe(p, i)]) - 1
		}
	}
}

// findOne and findTwo are find for the commonest keys.
func (t *wordTable) findOne(a, hashes []uint64, ids []int32) {
	slots, shift, mask := t.slots, t.shift&63, len(t.slots)-1
	a, ids = a[:len(hashes)], ids[:len(hashes)]
	for i, hash := range hashes {
		at := int(hash>>shift) * 2
		for slots[at+1]^a[i]|slots[at]&flagBits != 0 && slots[at] != 0 {
			at = (at + 2) & mask
		}
		ids[i] = int32(slots[at]) - 1
	}
}

func (t *wordTable) findTwo(a, b, hashes []uint64, ids []int32) {
	slots, shift := t.slots, t.shift&63
	a, b, ids = a[:len(hashes)], b[:len(hashes)], ids[:len(hashes)]
	for i, hash := range hashes {
		at := int(hash>>shift) * 3
		for (slots[at+2]^b[i])|(slots[at+1]^a[i])|slots[at]&flagBits != 0 && slots[at] != 0 {
			if at += 3; at == len(slots) {
				at = 0
			}
		}
		ids[i] = int32(slots[at]) - 1
	}
}
