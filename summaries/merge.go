package summaries

import (
	"bytes"
	"encoding/binary"
	"math"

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

// mergeFrom adds an encoded sketch if both have buckets, none of which can overflow.
func (d *ddSketch) mergeFrom(r *reader) bool {
	count := r.count()
	if d.count <= fewValues || count <= fewValues || d.count+count > math.MaxUint32 || d.lost || r.count() != 0 {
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
		rest := r.rest
		for len(into) >= 8 && len(rest) >= 8 { // most counts are one byte
			word := binary.LittleEndian.Uint64(rest)
			if word&(0x80*everyByte) != 0 {
				break
			}
			into[0] += uint32(rest[0])
			into[1] += uint32(rest[1])
			into[2] += uint32(rest[2])
			into[3] += uint32(rest[3])
			into[4] += uint32(rest[4])
			into[5] += uint32(rest[5])
			into[6] += uint32(rest[6])
			into[7] += uint32(rest[7])
			const everyOther, everyPair = 0x00ff00ff00ff00ff, 0x0001000100010001
			total += (word&everyOther + word>>8&everyOther) * everyPair >> 48
			into, rest = into[8:], rest[8:]
		}
		r.rest = rest
		for i := range into[:min(8, len(into))] {
			n := r.count()
			into[i], total = into[i]+uint32(n), total+n
		}
		into = into[min(8, len(into)):]
	}
	return total
}

// mergeFrom adds an encoded sketch if both have registers.
func (h *hyperLogLog) mergeFrom(r *reader) bool {
	if h.registers == nil || r.count() == 0 {
		return false
	}
	r.require(h.raise(r.take(len(h.registers))))
	return true
}
