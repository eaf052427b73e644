package pages

import (
	"math/bits"
	"sync"
	"unsafe"
)

// recycler is an Arrow allocator that reuses page buffers, which would otherwise be most of a scan's
// garbage. It does not clear them: the page reader overwrites what it uses.
type recycler struct{ classes [64]sync.Pool }

var buffers recycler

func (r *recycler) Allocate(size int) []byte {
	class := bits.Len(uint(max(size, 1) - 1))
	if start, ok := r.classes[class].Get().(*byte); ok {
		return unsafe.Slice(start, 1<<class)[:size]
	}
	return make([]byte, size, 1<<class)
}

func (r *recycler) Reallocate(size int, b []byte) []byte {
	if size <= cap(b) {
		return b[:size]
	}
	larger := r.Allocate(size)
	copy(larger, b)
	r.Free(b)
	return larger
}

func (r *recycler) Free(b []byte) {
	if bits.OnesCount(uint(cap(b))) == 1 {
		r.classes[bits.Len(uint(cap(b)-1))].Put(unsafe.SliceData(b))
	}
}
