package summaries

import (
	"bytes"
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/asapd/asapd/ir"
)

// MergeEncoded is [Decode] followed by Merge. A time range merges thousands of panes, so the large
// sketches are added straight from their bytes. After an error, into is of no further use.
func MergeEncoded(into Summary, data []byte) error {
	var header [headerLen]byte
	r, merged := reader{rest: data[min(headerLen, len(data)):]}, false
	switch s := into.(type) {
	case *ddSketch:
		merged = bytes.HasPrefix(data, appendHeader(header[:0], ir.Sketch{Family: ir.DDSketch, Epsilon: s.epsilon})) && s.mergeFrom(&r)
	case *hyperLogLog:
		merged = bytes.HasPrefix(data, appendHeader(header[:0], s.sketch)) && s.mergeFrom(&r)
	case *Covariance:
		merged = bytes.HasPrefix(data, appendHeader(header[:0], ir.Sketch{Family: ir.Moments}))
		if merged {
			var part Covariance
			part.decode(&r)
			s.Include(&part)
		}
	case *TopK:
		merged = bytes.HasPrefix(data, appendHeader(header[:0], ir.Sketch{Family: ir.SpaceSaving, Epsilon: s.epsilon}))
		if merged {
			s.mergeFrom(&r)
		}
	case *Frequencies:
		merged = bytes.HasPrefix(data, appendHeader(header[:0], ir.Sketch{Family: ir.Frequencies}))
		if merged {
			s.decode(&r)
		}
	}
	if merged && (r.bad || len(r.rest) > 0) {
		return errCorrupt
	} else if merged {
		return nil
	}
	part, err := Decode(data)
	if err != nil {
		return err
	}
	return into.Merge(part)
}

// mergeFrom adds an encoded sketch that has buckets, unless d keeps single values or a bucket could overflow.
func (d *ddSketch) mergeFrom(r *reader) bool {
	count := r.count()
	if d.count > 0 && d.count <= fewValues || count <= fewValues || d.count+count > math.MaxUint32 || d.lost || r.count() != 0 {
		return false
	}
	d.count, d.least, d.greatest = d.count+count, min(d.least, r.float()), max(d.greatest, r.float())
	var total uint64
	for i := range d.odd {
		n := r.count()
		d.odd[i], total = d.odd[i]+n, total+n
	}
	for _, side := range []*buckets{&d.positive, &d.negative} {
		first, n := int(r.count()), r.length(1)
		if n == 0 || !r.require(first <= math.MaxInt32) {
			continue
		}
		var into []uint32
		if side.reach(first, first+n) {
			into = side.counts[first-side.first:][:n]
		} else {
			into, d.lost = make([]uint32, n), true
		}
		total += r.addCounts(into)
	}
	r.require(total == count)
	return true
}

// addCounts adds a count to each of some buckets, and returns the counts' sum.
func (r *reader) addCounts(into []uint32) (total uint64) {
	for len(into) > 0 {
		n, sum := addSmall(into, r.rest) // most counts are one byte
		into, r.rest, total = into[n:], r.rest[n:], total+sum
		for len(into) > 0 && (len(r.rest) == 0 || r.rest[0] >= 0x80) {
			count := r.count()
			r.require(count <= math.MaxUint32)
			into[0] += uint32(count)
			into, total = into[1:], total+count
		}
	}
	return total
}

// mergeFrom adds an encoded sketch if h has registers.
func (h *hyperLogLog) mergeFrom(r *reader) bool {
	if h.registers == nil {
		return false
	}
	if r.count() == 0 { // it has its values' hashes
		for hashes := r.take(8 * r.length(8)); len(hashes) >= 8; hashes = hashes[8:] {
			register, rank := h.register(binary.LittleEndian.Uint64(hashes))
			*register = max(*register, rank)
		}
		return true
	}
	r.require(h.raise(r.take(len(h.registers))))
	return true
}

// mergeFrom adds an encoded summary. A key that it lacks may have weighed as much as its floor.
func (t *TopK) mergeFrom(r *reader) {
	type entry struct {
		at   int
		most float64
	}
	var room [StoredKeys]entry
	floor, theirs := r.float(), room[:0]
	for range r.length(17) {
		key := r.take(r.length(1))
		at := t.indexOf(unsafe.String(unsafe.SliceData(key), len(key)))
		t.items[at].Least += r.float()
		theirs = append(theirs, entry{at, t.items[at].Most + r.float()})
	}
	for i := range t.items {
		t.items[i].Most += floor
	}
	for _, e := range theirs {
		t.items[e.at].Most = e.most
	}
	t.floor += floor
	t.evict()
}
