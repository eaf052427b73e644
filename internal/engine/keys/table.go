package keys

import (
	"github.com/asapd/asapd/internal/engine/vector"
)

// Absent is the number of a row that is not in the table.
const Absent = -1

// inlineNulls is how many columns have their NULL flag in the slot's header.
const inlineNulls = 32

// Table gives rows the numbers 0, 1, 2, … in the order in which they are first inserted.
type Table struct {
	words wordTable
	texts []*textTable // for each column; nil unless it is text or numbers
	own   Finder
}

// NewTable returns an empty table for rows of the given kinds.
func NewTable(kinds []vector.Kind) *Table {
	t := &Table{texts: make([]*textTable, len(kinds))}
	width := 0
	for i, k := range kinds {
		width += 1 + vector.Bit(k == vector.Wides || k == vector.Intervals) + vector.Bit(i >= inlineNulls)
		if k == vector.Texts || k == vector.Numbers {
			t.texts[i] = newTextTable()
		}
	}
	t.words.init(width)
	t.own = *t.Finder()
	return t
}

// Len returns the number of distinct rows.
func (t *Table) Len() int { return t.words.count }

// Reserve makes room for that many rows in all, which saves growing step by step.
func (t *Table) Reserve(rows int) { t.words.reserve(max(rows-t.Len(), 0)) }

// Bytes returns the memory that the table holds.
func (t *Table) Bytes() int64 {
	bytes := 8 * int64(len(t.words.slots))
	for _, texts := range t.texts {
		if texts != nil {
			bytes += texts.bytes()
		}
	}
	return bytes
}

// Insert returns each row's number, and the rows that were new. Both are valid until the next call.
func (t *Table) Insert(columns []*vector.Vector, n int) (ids, fresh []int32) {
	f := &t.own
	f.pack(columns, n, true)
	f.fresh = t.words.insert(&f.packed, f.ids, f.fresh[:0])
	return f.ids, f.fresh
}

// Finder looks rows up. Once a table is complete, each goroutine may use a finder of its own.
type Finder struct {
	table *Table
	packed
	scratch    [][]uint64
	codes      []codeCache
	ids, fresh []int32
	spelled    vector.Vector
}

// Finder returns a new finder.
func (t *Table) Finder() *Finder {
	return &Finder{table: t, scratch: make([][]uint64, t.words.width), codes: make([]codeCache, len(t.texts))}
}

// Find returns each row's number, or Absent. The result is valid until the next call.
func (f *Finder) Find(columns []*vector.Vector, n int) []int32 {
	f.pack(columns, n, false)
	f.table.words.find(&f.packed, f.ids)
	return f.ids
}

// word adds a column of words, for the caller to fill.
func (f *Finder) word(n int) []uint64 {
	at := len(f.columns)
	f.scratch[at] = vector.Sized(f.scratch[at], n)
	f.columns = append(f.columns, f.scratch[at])
	return f.scratch[at]
}

func (f *Finder) pack(columns []*vector.Vector, n int, insert bool) {
	f.ids, f.columns, f.nulls = vector.Sized(f.ids, n), f.columns[:0], f.nulls[:0]
	for c, v := range columns {
		first := len(f.columns)
		f.packValues(c, v, insert)
		var flags []uint64
		bit := uint64(1)
		if c >= inlineNulls {
			flags = f.word(n)
			clear(flags)
		} else if v.HasNulls() {
			f.nulls = vector.Extended(f.nulls, n)
			flags, bit = f.nulls, 1<<(32+c)
		}
		for i, null := range v.Nulls {
			if null {
				for _, words := range f.columns[first:] {
					words[i] = 0
				}
				flags[i] |= bit
			}
		}
	}
	f.hash(n)
}

func (f *Finder) packValues(c int, v *vector.Vector, insert bool) {
	n := v.Len()
	out := f.word(n)
	switch v.Kind() {
	case vector.Bools:
		for i, b := range vector.Values[bool](v) {
			out[i] = uint64(vector.Bit(b))
		}
	case vector.Ints:
		for i, x := range vector.Values[int64](v) {
			out[i] = uint64(x)
		}
	case vector.Floats:
		for i, x := range vector.Values[float64](v) {
			out[i] = floatWord(x)
		}
	case vector.Wides:
		high := f.word(n)
		for i, x := range vector.Values[vector.Wide](v) {
			out[i], high[i] = x.LowBits(), uint64(x.HighBits())
		}
	case vector.Intervals:
		rest := f.word(n)
		for i, x := range vector.Values[vector.Interval](v) {
			days, micros := vector.Span(x)
			out[i], rest[i] = uint64(days), uint64(micros)
		}
	case vector.Texts:
		f.table.texts[c].number(out, v, &f.codes[c], insert)
	case vector.Numbers:
		f.table.texts[c].number(out, f.spelled.Spell(v, vector.Number.Key), &f.codes[c], insert)
	}
}
