package vector

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/asapd/asapd/internal/pg/pgnumeric"
	"github.com/asapd/asapd/internal/pg/pgtime"
)

// BatchRows is the usual size of a batch: a few columns of it fit the processor's caches.
const BatchRows = 2048

type (
	// Wide is the unscaled value of a decimal of more than 18 digits.
	Wide = decimal128.Num
	// Interval is a span of months, days and microseconds.
	Interval = pgtime.Interval
	// Number is a numeric with a scale of its own.
	Number = pgnumeric.Number
)

// Element lists the types that a vector can hold.
type Element interface {
	bool | int64 | float64 | Wide | string | Interval | Number
}

// Kind names an Element at run time.
type Kind uint8

// The kinds, one for each Element.
const (
	Bools Kind = iota
	Ints
	Floats
	Wides
	Texts
	Intervals
	Numbers
)

// Vector is one column of a batch. The zero value is ready for Reset, Gather or Append.
type Vector struct {
	data storage
	// Nulls is empty, or marks the NULL rows. The value in such a row is arbitrary.
	Nulls []bool
	// Const promises that all rows are the same.
	Const bool
	// Dict, when set, promises that each row i that is not NULL equals Dict's row Codes[i], and that
	// every code is in range. Dict never changes, so work done for one of its rows can be kept.
	Dict  *Vector
	Codes []int32
}

// New returns an empty vector.
func New(k Kind) *Vector {
	switch k {
	case Bools:
		return Of[bool]()
	case Ints:
		return Of[int64]()
	case Floats:
		return Of[float64]()
	case Wides:
		return Of[Wide]()
	case Texts:
		return Of[string]()
	case Numbers:
		return Of[Number]()
	default:
		return Of[Interval]()
	}
}

// Of returns a vector over values, without copying them.
func Of[T Element](values ...T) *Vector { return &Vector{data: &flat[T]{s: values}} }

// Values returns the rows of v, which must hold T.
func Values[T Element](v *Vector) []T { return v.data.(*flat[T]).s }

// Reset makes v a vector of n rows without NULLs, and returns them for the caller to fill.
func Reset[T Element](v *Vector, n int) []T {
	f, ok := v.data.(*flat[T])
	if !ok {
		f = &flat[T]{}
		v.data = f
	}
	v.Resize(n)
	return f.s
}

// Resize is Reset for a vector that already has its kind.
func (v *Vector) Resize(n int) {
	v.data.resize(n)
	v.Nulls, v.Const, v.Dict = v.Nulls[:0], false, nil
}

// Sized returns s with length n and arbitrary contents, reallocating only when it must.
func Sized[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, max(n, min(2*cap(s), BatchRows)))
	}
	return s[:n]
}

// Extended returns s lengthened to n with zero values. It doubles, where append grows by a quarter.
func Extended[T any](s []T, n int) []T {
	old := len(s)
	if n <= old {
		return s
	}
	if n > cap(s) {
		return append(make([]T, 0, max(n, 2*cap(s))), s...)[:n]
	}
	s = s[:n]
	clear(s[old:])
	return s
}

// Kind returns the kind of v's elements.
func (v *Vector) Kind() Kind { return v.data.kind() }

// Len returns the number of rows.
func (v *Vector) Len() int {
	if v.data == nil {
		return 0
	}
	return v.data.len()
}

// HasNulls reports whether any row may be NULL.
func (v *Vector) HasNulls() bool { return len(v.Nulls) > 0 }

// IsNull reports whether row i is NULL.
func (v *Vector) IsNull(i int) bool { return len(v.Nulls) > 0 && v.Nulls[i] }

// Mask returns Nulls at full length, for writing.
func (v *Vector) Mask() []bool {
	v.Nulls = Extended(v.Nulls, v.Len())
	return v.Nulls
}

// SetNull makes row i NULL.
func (v *Vector) SetNull(i int) { v.Mask()[i] = true }

// SetAllNull makes v a vector of n NULLs.
func (v *Vector) SetAllNull(k Kind, n int) {
	if v.data == nil {
		v.data = New(k).data
	}
	v.Resize(n)
	for i := range v.Mask() {
		v.Nulls[i] = true
	}
}

// AddNulls makes v NULL wherever other is.
func (v *Vector) AddNulls(other *Vector) {
	switch {
	case !other.HasNulls():
	case !v.HasNulls():
		v.Nulls = append(v.Nulls, other.Nulls...)
	default:
		for i, null := range other.Nulls {
			v.Nulls[i] = v.Nulls[i] || null
		}
	}
}

func (v *Vector) adopt(src *Vector) {
	if v.data == nil {
		v.data = New(src.Kind()).data
	}
}

// Gather makes v the given rows of src.
func (v *Vector) Gather(src *Vector, rows []int32) {
	v.adopt(src)
	v.Resize(len(rows))
	v.data.gather(src.data, rows)
	if src.HasNulls() {
		v.Nulls = Sized(v.Nulls, len(rows))
		Take(v.Nulls, src.Nulls, rows)
	}
	if src.Dict != nil {
		v.Dict, v.Codes = src.Dict, Sized(v.Codes, len(rows))
		Take(v.Codes, src.Codes, rows)
	}
	v.Const = src.Const
}

// GatherOrNull is Gather where a negative row stands for NULL.
func (v *Vector) GatherOrNull(src *Vector, rows []int32) {
	v.adopt(src)
	v.Resize(len(rows))
	v.data.gatherPresent(src.data, rows)
	v.Nulls = Sized(v.Nulls, len(rows))
	for i, r := range rows {
		v.Nulls[i] = r < 0 || src.IsNull(int(r))
	}
}

// Scatter writes row i of src to row rows[i] of v, which must not be NULL yet.
func (v *Vector) Scatter(src *Vector, rows []int32) {
	v.data.scatter(src.data, rows)
	if src.HasNulls() {
		mask := v.Mask()
		for i, r := range rows {
			mask[r] = src.Nulls[i]
		}
	}
}

// Slice returns a view of rows [from, to), which must not be written to.
func (v *Vector) Slice(from, to int) *Vector {
	out := &Vector{data: v.data.slice(from, to), Const: v.Const, Dict: v.Dict}
	if v.HasNulls() {
		out.Nulls = v.Nulls[from:to:to]
	}
	if v.Dict != nil {
		out.Codes = v.Codes[from:to:to]
	}
	return out
}

// Append adds src's rows to v and returns the bytes that this takes. Text is copied, so that a few
// kept strings do not hold on to the pages they came from.
func (v *Vector) Append(src *Vector) int64 {
	old := v.Len()
	bytes := v.extend(src)
	if v.Kind() == Texts {
		bytes += detach(Values[string](v)[old:], src)
	}
	return bytes
}

func (v *Vector) extend(src *Vector) int64 {
	v.adopt(src)
	old, n := v.Len(), src.Len()
	bytes := v.data.append(src.data)
	if v.HasNulls() || slices.Contains(src.Nulls, true) {
		copy(v.Mask()[old:], src.Nulls)
		bytes += int64(n)
	}
	v.Const, v.Dict = false, nil
	return bytes
}

// Take sets dst[i] to src[rows[i]].
func Take[T any](dst, src []T, rows []int32) {
	dst = dst[:len(rows)]
	for i, r := range rows {
		dst[i] = src[r]
	}
}

var firstRows = Sequence(4 * BatchRows)

// Sequence returns a new slice of 0, 1, …, n-1.
func Sequence(n int) []int32 {
	rows := make([]int32, n)
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
}

// All is Sequence for callers that only read the result.
func All(n int) []int32 {
	if n <= len(firstRows) {
		return firstRows[:n:n]
	}
	return Sequence(n)
}

// Bit is 1 for true and 0 for false. It compiles without a branch.
func Bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
