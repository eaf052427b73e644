package store

import (
	"slices"
	"unique"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/summaries"
)

// blockLen is how many instants a block spans.
const blockLen = 128

// Status says what a state has for an instant.
type Status uint8

// The statuses. An instant that is not missing is known even if no series has a value at it.
const (
	Missing Status = iota
	// Provisional instants may still gain samples.
	Provisional
	// Unguarded instants are sealed, but were read before a digest of their samples was taken. They
	// are served, and are to be read again, since a change to them could go unnoticed.
	Unguarded
	Sealed
)

// block is the cells of blockLen consecutive instants. A series takes room in it only from its
// first to its last value there.
type block struct {
	index  int64 // its first instant is number index × blockLen
	status [blockLen]Status
	rows   []row // in the order of their labels
	bytes  int64
}

// row is some consecutive cells of one series. Values tells which are absent.
type row struct {
	labels    unique.Handle[labelset.Set]
	from      int
	values    []float64
	summaries []summaries.Quantiles
	runs      []summaries.Run
	// histograms, unless it is nil, has the native histograms that stand in place of some values.
	histograms []*native.Histogram
	// packed, unless it is nil, has the values in their place.
	packed *samples.Chunk
}

func (r *row) end() int {
	if r.packed != nil {
		return r.from + r.packed.Len()
	}
	return r.from + len(r.values)
}

// cut returns the cells at positions [from, to), without absent ones at the ends.
func (r *row) cut(from, to int) row {
	i, j := max(from, r.from)-r.from, min(to, r.end())-r.from
	if i >= j {
		return row{labels: r.labels}
	}
	first, last := series.LiveSpan(r.values[i:j])
	i, j = i+first, i+last
	out := row{labels: r.labels, from: r.from + i, values: r.values[i:j]}
	if r.summaries != nil {
		out.summaries = r.summaries[i:j]
	}
	if r.runs != nil {
		out.runs = r.runs[i:j]
	}
	if r.histograms != nil {
		out.histograms = r.histograms[i:j]
	}
	return out
}

// concat copies pieces of one series, which follow one another, into one row.
func concat(pieces ...row) row { return concatIn(nil, pieces) }

func concatIn(scratch *Scratch, pieces []row) row {
	pieces = slices.DeleteFunc(pieces, func(r row) bool { return len(r.values) == 0 })
	if len(pieces) == 0 {
		return row{}
	}
	out := row{labels: pieces[0].labels, from: pieces[0].from}
	n := pieces[len(pieces)-1].end() - out.from
	out.values = scratch.take(n)
	if pieces[0].summaries != nil {
		out.summaries = make([]summaries.Quantiles, n)
	}
	if pieces[0].runs != nil {
		out.runs = make([]summaries.Run, n)
	}
	filled := 0
	for _, p := range pieces {
		at := p.from - out.from
		for ; filled < at; filled++ {
			out.values[filled] = series.Absent
		}
		filled += copy(out.values[at:], p.values)
		if p.summaries != nil {
			copy(out.summaries[at:], p.summaries)
		}
		if p.runs != nil {
			copy(out.runs[at:], p.runs)
		}
		for i, h := range p.histograms {
			if h == nil || series.IsAbsent(p.values[i]) {
				continue
			}
			if out.histograms == nil {
				out.histograms = make([]*native.Histogram, n)
			}
			out.histograms[at+i] = h
		}
	}
	return out
}

// replace returns the block with its cells at positions [from, to) taken from fresh, whose rows
// are placed by position in the block and may reach beyond it.
func (b *block) replace(from, to int, fresh []row) *block {
	out := &block{index: b.index, status: b.status, rows: make([]row, 0, max(len(b.rows), len(fresh)))}
	unplaced := make(map[unique.Handle[labelset.Set]]*row, len(fresh))
	for i := range fresh {
		unplaced[fresh[i].labels] = &fresh[i]
	}
	add := func(r row) {
		if r.end() > r.from {
			out.rows = append(out.rows, r)
		}
	}
	var decoder samples.Decoder
	for _, old := range b.rows {
		var middle row
		if r := unplaced[old.labels]; r != nil {
			middle = r.cut(from, to)
			delete(unplaced, old.labels)
		}
		if len(middle.values) == 0 && (old.end() <= from || old.from >= to) {
			add(old)
		} else {
			old = old.unpacked(nil, &decoder)
			add(concat(old.cut(0, from), middle, old.cut(to, blockLen)))
		}
	}
	known := len(out.rows)
	for i := range fresh {
		if r := &fresh[i]; unplaced[r.labels] != nil {
			add(concat(r.cut(from, to)))
		}
	}
	if len(out.rows) > known {
		slices.SortFunc(out.rows, func(a, b row) int { return labelset.Compare(a.labels.Value(), b.labels.Value()) })
	}
	if len(out.rows) < cap(out.rows) { // the room for series that are absent here
		out.rows = slices.Clone(out.rows)
	}
	out.measure()
	return out
}

func (b *block) measure() {
	const blockHeader, rowHeader, value, summary, run = 192, 96, 8, 16, 88
	b.bytes = blockHeader + rowHeader*int64(cap(b.rows))
	for _, r := range b.rows {
		b.bytes += int64(value*len(r.values) + summary*len(r.summaries) + run*len(r.runs))
		b.bytes += native.Bytes(r.histograms)
		if r.packed != nil {
			b.bytes += r.packed.Bytes()
		}
		for _, s := range r.summaries {
			if s != nil {
				b.bytes += int64(s.Bytes())
			}
		}
	}
}
