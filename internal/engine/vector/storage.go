package vector

import (
	"strings"
	"unsafe"
)

// storage is what an operator can do to a vector without knowing its element type.
type storage interface {
	kind() Kind
	len() int
	resize(n int)
	gather(src storage, rows []int32)
	gatherPresent(src storage, rows []int32)
	scatter(src storage, rows []int32)
	slice(from, to int) storage
	append(src storage) int64
}

type flat[T Element] struct{ s []T }

// KindOf returns the kind that holds T.
func KindOf[T Element]() Kind {
	switch any((*T)(nil)).(type) {
	case *bool:
		return Bools
	case *int64:
		return Ints
	case *float64:
		return Floats
	case *Wide:
		return Wides
	case *string:
		return Texts
	case *Number:
		return Numbers
	default:
		return Intervals
	}
}

func (f *flat[T]) kind() Kind                       { return KindOf[T]() }
func (f *flat[T]) len() int                         { return len(f.s) }
func (f *flat[T]) resize(n int)                     { f.s = Sized(f.s, n) }
func (f *flat[T]) gather(src storage, rows []int32) { Take(f.s, src.(*flat[T]).s, rows) }
func (f *flat[T]) slice(from, to int) storage       { return &flat[T]{s: f.s[from:to:to]} }

func (f *flat[T]) gatherPresent(src storage, rows []int32) {
	from := src.(*flat[T]).s
	for i, r := range rows {
		if r >= 0 {
			f.s[i] = from[r]
		}
	}
}

func (f *flat[T]) scatter(src storage, rows []int32) {
	from := src.(*flat[T]).s
	for i, r := range rows {
		f.s[r] = from[i]
	}
}

func (f *flat[T]) append(src storage) int64 {
	from, before := src.(*flat[T]).s, cap(f.s)
	if need := len(f.s) + len(from); need > before {
		f.s = append(make([]T, 0, max(need, 2*before)), f.s...)
	}
	f.s = append(f.s, from...)
	var one T
	return int64(cap(f.s)-before) * int64(unsafe.Sizeof(one))
}

// detach moves texts, a copy of src's headers, into one allocation of their own.
func detach(texts []string, src *Vector) int64 {
	size := 0
	for i, s := range texts {
		if src.IsNull(i) {
			texts[i] = ""
		} else {
			size += len(s)
		}
	}
	var all strings.Builder
	all.Grow(size)
	for i, s := range texts {
		all.WriteString(s)
		texts[i] = all.String()[all.Len()-len(s):]
	}
	return int64(size)
}
