package pages

import (
	"encoding/binary"
	"errors"
)

var errShort = errors.New("a page ends before its values do")

// runs decodes Parquet's mix of repeated and bit-packed integers.
type runs struct {
	data   []byte // from the current packed run, or the next header
	width  uint
	left   int // values of the current run
	packed bool
	value  int32 // of a repeated run
	bit    uint  // the position in a packed run
	end    int   // the bytes of a packed run
}

func (r *runs) nextRun() error {
	r.data = r.data[min(r.end, len(r.data)):]
	header, size := binary.Uvarint(r.data)
	if size <= 0 || header>>1 == 0 || header>>32 != 0 {
		return errShort
	}
	r.data, r.packed, r.bit = r.data[size:], header&1 == 1, 0
	if r.packed {
		r.left, r.end = int(header>>1)*8, int(header>>1)*int(r.width)
		return nil
	}
	var value [4]byte
	r.left, r.end = int(header>>1), int(r.width+7)/8
	if copy(value[:r.end], r.data) < r.end {
		return errShort
	}
	r.value = int32(binary.LittleEndian.Uint32(value[:]))
	return nil
}

// skipOnes passes over n values if they are one run of ones.
func (r *runs) skipOnes(n int) bool {
	if r.left == 0 && r.nextRun() != nil || r.packed || r.value != 1 || r.left < n {
		return false
	}
	r.left -= n
	return true
}

func (r *runs) read(out []int32) error {
	for len(out) > 0 {
		if r.left == 0 {
			if err := r.nextRun(); err != nil {
				return err
			}
		}
		part := out[:min(r.left, len(out))]
		if r.packed {
			end := r.bit + uint(len(part))*r.width
			if end > 8*uint(len(r.data)) {
				return errShort
			}
			unpack(part, r.data, r.bit, r.width)
			r.bit = end
		} else {
			for i := range part {
				part[i] = r.value
			}
		}
		r.left, out = r.left-len(part), out[len(part):]
	}
	return nil
}

// unpack takes as many values from each 64-bit load as are sure to be in it.
func unpack(out []int32, data []byte, bit, width uint) {
	width &= 63
	mask := uint64(1)<<width - 1
	for width <= 14 && len(out) >= 4 && int(bit/8)+8 <= len(data) {
		word := binary.LittleEndian.Uint64(data[bit/8:]) >> (bit % 8)
		out[0] = int32(word & mask)
		word >>= width
		out[1] = int32(word & mask)
		word >>= width
		out[2] = int32(word & mask)
		out[3] = int32(word >> width & mask)
		out, bit = out[4:], bit+4*width
	}
	for width <= 28 && len(out) >= 2 && int(bit/8)+8 <= len(data) {
		word := binary.LittleEndian.Uint64(data[bit/8:]) >> (bit % 8)
		out[0], out[1] = int32(word&mask), int32(word>>width&mask)
		out, bit = out[2:], bit+2*width
	}
	for i := range out {
		var tail [8]byte
		copy(tail[:], data[bit/8:])
		out[i] = int32(binary.LittleEndian.Uint64(tail[:]) >> (bit % 8) & mask)
		bit += width
	}
}
