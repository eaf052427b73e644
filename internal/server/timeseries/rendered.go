package timeseries

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/promjson"
	"github.com/asapd/asapd/internal/engine/series"
)

// rendered is the JSON of a query's points at consecutive instants. Formatting floats is most of
// the work of an answer, and a dashboard asks for nearly the same ones each time.
type rendered struct {
	usedAt atomic.Int64

	mu      sync.Mutex
	grid    series.Grid
	sealed  int    // the instants before this position are final
	edition        // that the others are from
	lines   []line // in the order of their labels
	bytes   int64
}

// edition tells apart the views that a rendering may be made from.
type edition struct {
	asOf    time.Time // with each cycle, the unsealed instants change
	refills int64     // and with each of these, any may
}

// tryEmpty empties the rendering unless it is in use, and returns the bytes that it had.
func (r *rendered) tryEmpty() (freed int64, ok bool) {
	if !r.mu.TryLock() {
		return 0, false
	}
	defer r.mu.Unlock()
	freed = r.bytes
	r.grid.Len, r.sealed, r.lines, r.bytes = 0, 0, nil, 0
	return freed, true
}

// line is one series' points of one kind, each with its comma.
type line struct {
	labels labelset.Set
	kind   promjson.Kind
	from   int     // the position of its first point
	ends   []int32 // for each instant from there on, where its point ends in text
	text   []byte
}

// before returns how much of the text belongs to the instants before a position.
func (l *line) before(position int) int32 {
	if n := min(position-l.from, len(l.ends)); n > 0 {
		return l.ends[n-1]
	}
	return 0
}

// keep cuts the rendering down to the positions [i, j).
func (r *rendered) keep(i, j int) {
	for k := range r.lines {
		l := &r.lines[k]
		l.text, l.ends = l.text[:l.before(j)], l.ends[:max(0, min(j-l.from, len(l.ends)))]
		if cut := l.before(i); i > l.from {
			l.text, l.ends, l.from = slices.Clone(l.text[cut:]), slices.Clone(l.ends[min(i-l.from, len(l.ends)):]), i
			for n := range l.ends {
				l.ends[n] -= cut
			}
		}
		l.from -= i
	}
	r.lines = slices.DeleteFunc(r.lines, func(l line) bool { return len(l.text) == 0 })
	r.grid, r.sealed = r.grid.Slice(i, j), max(0, min(r.sealed, j)-i)
}

// extend adds a vector whose instants follow the rendering's.
func (r *rendered) extend(v series.Vector) {
	v.SortByLabels()
	stamps, known, next := promjson.NewStamps(v.Grid), len(r.lines), 0
	for j := range v.Series {
		s := &v.Series[j]
		for _, kind := range promjson.KindsOf(s) {
			wanted := line{labels: s.Labels, kind: kind, from: r.grid.Len + s.From}
			at, found := next, next < known && r.lines[next].labels == s.Labels && r.lines[next].kind == kind
			if !found {
				at, found = slices.BinarySearchFunc(r.lines[:known], wanted, compareLines)
			}
			if !found {
				const usualPoint = 34
				wanted.text = make([]byte, 0, usualPoint*len(s.Values))
				wanted.ends = make([]int32, 0, len(s.Values)+8)
				at = len(r.lines)
				r.lines = append(r.lines, wanted)
			}
			r.lines[at].extend(wanted.from, stamps, s)
			next = at + 1
		}
	}
	if r.grid.Len += v.Grid.Len; known > 0 && len(r.lines) > known {
		slices.SortFunc(r.lines, compareLines)
	}
}

func compareLines(a, b line) int {
	return cmp.Or(labelset.Compare(a.labels, b.labels), cmp.Compare(a.kind, b.kind))
}

// extend adds a series' points, of which the first is at a position.
func (l *line) extend(from int, stamps promjson.Stamps, s *series.Series) {
	for l.from+len(l.ends) < from {
		l.ends = append(l.ends, int32(len(l.text)))
	}
	for i := range s.Values {
		l.text = stamps.AppendOfKind(l.text, l.kind, s, i)
		l.ends = append(l.ends, int32(len(l.text)))
	}
}

// appendSeries appends the series of a grid as a JSON list, computing only the instants that the
// rendering lacks. Of the grid's instants, the first sealed are final. It returns by how many
// bytes the rendering grew.
func (r *rendered) appendSeries(out []byte, grid series.Grid, sealed int, from edition, compute func(series.Grid) (series.Vector, error)) (_ []byte, grown int64, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if from.asOf.Before(r.asOf) || from.refills < r.refills { // a later cycle may have sealed samples that had not arrived by asOf
		out, _, err = new(rendered).appendSeries(out, grid, sealed, from, compute)
		return out, 0, err
	}
	if from.refills != r.refills {
		r.keep(0, 0)
	}
	if !from.asOf.Equal(r.asOf) && r.sealed < r.grid.Len {
		r.keep(0, r.sealed)
	}
	first := int((grid.Start - r.grid.Start) / grid.Step)
	r.edition = from
	if r.grid.Len == 0 || grid.Start < r.grid.Start || first > r.grid.Len {
		r.grid, r.sealed, r.lines, first = grid.Slice(0, 0), 0, nil, 0
	} else if first > grid.Len/4+8 { // the window has slid on
		r.keep(first, r.grid.Len)
		first = 0
	}
	if have := r.grid.Len - first; have < grid.Len {
		v, err := compute(grid.Slice(have, grid.Len))
		if err != nil {
			return out, 0, err
		}
		if r.sealed == r.grid.Len {
			r.sealed = max(r.sealed, first+sealed)
		}
		r.extend(v)
	}
	const header = 96
	before := r.bytes
	out, r.bytes = append(out, '['), 0
	var written labelset.Set
	for i := range r.lines {
		l := &r.lines[i]
		if text := l.text[l.before(first):l.before(first+grid.Len)]; len(text) > 0 {
			if l.labels == written { // its second list
				out = out[:len(out)-len("},")]
			} else {
				out = append(append(out, `{"metric":`...), l.labels...)
			}
			out = append(l.kind.OpenList(out), text[:len(text)-1]...)
			out = append(out, `]},`...)
			written = l.labels
		}
		r.bytes += int64(header + cap(l.text) + 4*cap(l.ends))
	}
	return promjson.EndList(out), r.bytes - before, nil
}
