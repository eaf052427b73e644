package order

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// Compare returns the order of a row of the columns a and a row of the columns b. Column i has the
// direction of keys[i], whose expression is not looked at; any further columns ascend.
func Compare(keys []ir.SortKey, a, b []*vector.Vector) func(i, j int32) int {
	levels := make([]func(i, j int32) int, len(a))
	for c := range a {
		levels[c] = level(keyAt(keys, c), a[c], b[c])
	}
	if len(levels) == 1 {
		return levels[0]
	}
	return func(i, j int32) int {
		for _, compare := range levels {
			if c := compare(i, j); c != 0 {
				return c
			}
		}
		return 0
	}
}

// AppendKey appends bytes for a row of the columns that sort as [Compare] does. No column may hold numerics.
func AppendKey(b []byte, keys []ir.SortKey, columns []*vector.Vector, row int) []byte {
	for c, v := range columns {
		key, start := keyAt(keys, c), len(b)
		b = vector.AppendKey(b, v, row)
		if key.NullsFirst && v.IsNull(row) {
			b[start] = 0 // the first byte only tells NULL from a value
		}
		for i := start + 1; key.Descending && i < len(b); i++ {
			b[i] = ^b[i]
		}
	}
	return b
}

func keyAt(keys []ir.SortKey, i int) ir.SortKey {
	if i < len(keys) {
		return keys[i]
	}
	return ir.SortKey{}
}

func level(key ir.SortKey, a, b *vector.Vector) func(i, j int32) int {
	compare := vector.Comparer(a, b)
	if !key.Descending && !a.HasNulls() && !b.HasNulls() {
		return compare
	}
	sign, nullSign := 1-2*vector.Bit(key.Descending), 1-2*vector.Bit(key.NullsFirst)
	return func(i, j int32) int {
		if x, y := a.IsNull(int(i)), b.IsNull(int(j)); x || y {
			return nullSign * (vector.Bit(x) - vector.Bit(y))
		}
		return sign * compare(i, j)
	}
}

// entry is a row with the start of its key, which settles most comparisons without a cache miss.
type entry struct {
	prefix uint64
	row    int32
}

// BytesPerRow is the memory that Sort needs.
const BytesPerRow = 36

// runRows is sorted at one go, which bounds the wait after a cancellation.
const runRows = 1 << 16

// Sort returns the n rows of the columns in order. Rows that tie keep theirs.
func Sort(ctx context.Context, workers int, keys []ir.SortKey, columns []*vector.Vector, n int) ([]int32, error) {
	if len(columns) == 0 || n < 2 {
		return vector.Sequence(n), nil
	}
	entries, full := prefixes(keyAt(keys, 0), columns[0]), Compare(keys, columns, columns)
	compare := func(a, b entry) int {
		if a.prefix != b.prefix {
			return 1 - 2*vector.Bit(a.prefix < b.prefix)
		}
		return cmp.Or(full(a.row, b.row), int(a.row-b.row))
	}
	inParallel := func(size int, f func(from, to int)) error {
		var group errgroup.Group
		group.SetLimit(workers)
		for from := 0; from < n && ctx.Err() == nil; from += size {
			if size >= n {
				f(0, n)
				break
			}
			group.Go(func() error { f(from, min(from+size, n)); return nil })
		}
		return cmp.Or(group.Wait(), ctx.Err())
	}
	err := inParallel(runRows, func(from, to int) { slices.SortFunc(entries[from:to], compare) })
	var spare []entry
	for size := runRows; size < n && err == nil; size *= 2 {
		spare = vector.Sized(spare, n)
		err = inParallel(2*size, func(from, to int) {
			middle := min(from+size, to)
			merge(ctx, spare[from:to], entries[from:middle], entries[middle:to], compare)
		})
		entries, spare = spare, entries
	}
	rows := make([]int32, n)
	for i, e := range entries {
		rows[i] = e.row
	}
	return rows, err
}

func merge(ctx context.Context, out, a, b []entry, compare func(a, b entry) int) {
	for len(a) > 0 && len(b) > 0 {
		if len(out)%runRows == 0 && ctx.Err() != nil {
			return
		}
		if compare(a[0], b[0]) < 0 {
			out[0], a = a[0], a[1:]
		} else {
			out[0], b = b[0], b[1:]
		}
		out = out[1:]
	}
	copy(out[copy(out, a):], b)
}

// prefixes maps values to words so that a lesser word means an earlier row.
func prefixes(key ir.SortKey, v *vector.Vector) []entry {
	entries, prefix := make([]entry, v.Len()), prefixOf(v)
	flip := -uint64(vector.Bit(key.Descending))
	for i := range entries {
		if entries[i].row = int32(i); v.IsNull(i) {
			entries[i].prefix = -uint64(vector.Bit(!key.NullsFirst))
		} else {
			entries[i].prefix = prefix(i) ^ flip
		}
	}
	return entries
}

func prefixOf(v *vector.Vector) func(i int) uint64 {
	const sign = 1 << 63
	switch v.Kind() {
	case vector.Ints:
		values := vector.Values[int64](v)
		return func(i int) uint64 { return uint64(values[i]) ^ sign }
	case vector.Floats:
		values := vector.Values[float64](v)
		return func(i int) uint64 { return vector.FloatKey(values[i]) }
	case vector.Wides:
		values := vector.Values[vector.Wide](v)
		return func(i int) uint64 {
			if w := values[i]; w.HighBits() != int64(w.LowBits())>>63 {
				return -uint64(vector.Bit(w.HighBits() >= 0))
			}
			return values[i].LowBits() ^ sign
		}
	case vector.Numbers: // rounding to a double never turns an order round
		doubles := make([]float64, v.Len())
		for i, x := range vector.Values[vector.Number](v) {
			doubles[i] = x.Float()
		}
		return prefixOf(vector.Of(doubles...))
	case vector.Texts:
		values := vector.Values[string](v)
		return func(i int) uint64 {
			var start [8]byte
			copy(start[:], values[i])
			return binary.BigEndian.Uint64(start[:])
		}
	}
	return func(int) uint64 { return 0 }
}
