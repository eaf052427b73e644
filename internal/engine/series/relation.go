package series

import (
	"math"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/value"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/summaries"
)

// Absent marks an instant at which a row does not exist. It is Prometheus's stale marker, which is
// never a sample's value and, being a signalling NaN, never the result of arithmetic.
var Absent = math.Float64frombits(value.StaleNaN)

// IsAbsent reports whether a cell holds [Absent].
func IsAbsent(cell float64) bool { return math.Float64bits(cell) == value.StaleNaN }

// Relation is a folded relation. Its rows and their cells may be shared, so none is ever changed.
type Relation struct {
	Grid Grid
	Rows []Row
}

// Row is the rows of a relation that agree in all their text columns, over a span of instants.
type Row struct {
	From    int       // the position in the grid of the span's first instant
	Live    []float64 // a cell for each instant of the span: Absent where there is no row
	Columns []Column  // by position in the schema
}

// Column is one column of a folded row. Its cells mean nothing where the row is not live.
type Column struct {
	Text      string
	Cells     []float64
	Summaries []summaries.Quantiles
	// Histograms, unless it is nil, has the native histograms that stand in place of some cells.
	Histograms []*native.Histogram
}

func (r *Row) end() int { return r.From + len(r.Live) }

// Series is one series of a vector.
type Series struct {
	Labels     labelset.Set
	From       int                   // the position in the grid of the first value
	Values     []float64             // Absent where there is none
	Summaries  []summaries.Quantiles // in place of values, where those only say which are absent
	Histograms []*native.Histogram   // in place of some values, which are NaN; nil if there are none
}

// Vector is a PromQL result: a series for each label set.
type Vector struct {
	Grid   Grid
	Series []Series
}

// Relation returns the vector as a relation of (labels, t, value).
func (v Vector) Relation() *Relation {
	rows, columns := make([]Row, len(v.Series)), make([]Column, 3*len(v.Series))
	for i, s := range v.Series {
		c := columns[3*i : 3*i+3]
		c[0].Text, c[2].Cells, c[2].Summaries = string(s.Labels), s.Values, s.Summaries
		c[2].Histograms = s.Histograms
		rows[i] = Row{From: s.From, Live: s.Values, Columns: c}
	}
	return &Relation{Grid: v.Grid, Rows: rows}
}

// Vector returns a relation of (labels, t, value) as a vector, in the order of its rows.
func (r *Relation) Vector() Vector {
	var (
		cells arena
		all   = make([]Series, 0, len(r.Rows))
	)
	for i := range r.Rows {
		row := r.Rows[i].trimmed()
		if len(row.Live) == 0 {
			continue
		}
		c := row.Columns[2]
		s := Series{Labels: labelset.Set(row.Columns[0].Text), From: row.From, Values: row.Live, Summaries: c.Summaries, Histograms: c.Histograms}
		if c.Cells != nil && &c.Cells[0] != &row.Live[0] {
			s.Values = cells.take(len(row.Live))
			for j, v := range c.Cells {
				if IsAbsent(v) {
					v = math.NaN() // a NaN that only looks like the marker
				}
				if IsAbsent(row.Live[j]) {
					v = Absent
				}
				s.Values[j] = v
			}
		}
		all = append(all, s)
	}
	return Vector{Grid: r.Grid, Series: Merge(all)}
}

// Merge joins the pieces of series that have the same labels, in place. Where two pieces have a
// value at one instant, the later piece's stays.
func Merge(pieces []Series) []Series {
	index := make(map[labelset.Set]int, len(pieces))
	merged := pieces[:0]
	for _, s := range pieces {
		i, seen := index[s.Labels]
		if !seen {
			index[s.Labels], merged = len(merged), append(merged, s)
			continue
		}
		merged[i] = overlay(merged[i], s)
	}
	return merged
}

func overlay(a, b Series) Series {
	out := Series{Labels: a.Labels, From: min(a.From, b.From)}
	out.Values = fill(make([]float64, max(a.From+len(a.Values), b.From+len(b.Values))-out.From), Absent)
	if a.Summaries != nil {
		out.Summaries = make([]summaries.Quantiles, len(out.Values))
	}
	if a.Histograms != nil || b.Histograms != nil {
		out.Histograms = make([]*native.Histogram, len(out.Values))
	}
	for _, s := range []Series{a, b} {
		for j, v := range s.Values {
			if IsAbsent(v) {
				continue
			}
			at := s.From - out.From + j
			out.Values[at] = v
			if s.Summaries != nil {
				out.Summaries[at] = s.Summaries[j]
			}
			if out.Histograms != nil {
				out.Histograms[at] = s.Histogram(j)
			}
		}
	}
	return out
}

// SortByLabels puts the series in the order of a range query's result.
func (v Vector) SortByLabels() {
	slices.SortFunc(v.Series, func(a, b Series) int { return labelset.Compare(a.Labels, b.Labels) })
}

// span returns the row cut to the positions [from, to) of the grid, which must lie in its span.
func (r *Row) span(from, to int) Row {
	if from == r.From && to == r.end() {
		return *r
	}
	i, j := from-r.From, to-r.From
	out := Row{From: from, Live: r.Live[i:j], Columns: slices.Clone(r.Columns)}
	for k := range out.Columns {
		c := &out.Columns[k]
		if c.Cells != nil {
			c.Cells = c.Cells[i:j]
		}
		if c.Summaries != nil {
			c.Summaries = c.Summaries[i:j]
		}
		if c.Histograms != nil {
			c.Histograms = c.Histograms[i:j]
		}
	}
	return out
}

// trimmed returns the row without the absent instants at its ends.
func (r *Row) trimmed() Row {
	i, j := LiveSpan(r.Live)
	return r.span(r.From+i, r.From+j)
}

// LiveSpan returns the shortest range [i, j) that holds all the cells that are not absent.
func LiveSpan(cells []float64) (i, j int) {
	for j = len(cells); j > 0 && IsAbsent(cells[j-1]); {
		j--
	}
	for i < j && IsAbsent(cells[i]) {
		i++
	}
	return i, j
}

func withoutEmpty(rows []Row) []Row {
	return slices.DeleteFunc(rows, func(r Row) bool { return len(r.Live) == 0 })
}

func fill(cells []float64, v float64) []float64 {
	for i := range cells {
		cells[i] = v
	}
	return cells
}

// joinKey makes one map key of several texts.
func joinKey(texts []string) string {
	if len(texts) == 1 {
		return texts[0]
	}
	return strings.Join(texts, "\xff") // never part of UTF-8
}

// arena hands out vectors from larger blocks, which saves an allocation for each row.
type arena struct {
	free  []float64
	block int
}

func (a *arena) take(n int) []float64 {
	if n > len(a.free) {
		const largest = 1 << 15
		a.block = min(2*a.block+n, largest)
		a.free = make([]float64, max(n, a.block))
	}
	cells := a.free[:n:n]
	a.free = a.free[n:]
	return cells
}
