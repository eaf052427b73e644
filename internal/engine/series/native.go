package series

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/internal/engine/samples"
)

// A column of doubles may hold native histograms at some instants. Its cells are NaN there, so each kernel
// for floats can run as it is, and the files native_*.go then put right what it gave for those instants.

// sample is a float, which may be Absent, or a native histogram.
type sample struct {
	value     float64
	histogram *native.Histogram
}

// adder is [native.Sum] or [native.Mean].
type adder func(terms []*native.Histogram) (*native.Histogram, error)

var nothing = sample{value: Absent}

// histogramSample returns nothing for nil.
func histogramSample(h *native.Histogram) sample { return sample{Absent, h} }

func isHistogram(h *native.Histogram) bool { return h != nil }

var (
	errListed = fmt.Errorf("a native histogram in the upstream's answers lacks its schema: %w", samples.ErrUnsupported)
	// Prometheus also compares their empty buckets, which depend on where its chunks were cut.
	errSameHistograms = fmt.Errorf("two native histograms with the same counts are compared: %w", samples.ErrUnsupported)
)

// report takes up an error from package native, or nil.
func (e *Evaluator) report(w *worker, err error) {
	if err == nil {
		return
	}
	var warning native.Warning
	if errors.As(err, &warning) {
		e.warn(warning.Error())
	} else {
		w.fail(err)
	}
}

func (c *Column) at(i int) sample {
	if c.Histograms == nil {
		return sample{value: c.Cells[i]}
	}
	return sample{c.Cells[i], c.Histograms[i]}
}

// set changes a column that is not yet shared.
func (c *Column) set(i int, s sample) {
	if s.histogram != nil {
		s.value = math.NaN()
		if c.Histograms == nil {
			c.Histograms = make([]*native.Histogram, len(c.Cells))
		}
	}
	c.Cells[i] = s.value
	if c.Histograms != nil {
		c.Histograms[i] = s.histogram
	}
}

// Histogram returns the histogram at a position of the values, or nil if there is a float or nothing.
func (s *Series) Histogram(i int) *native.Histogram {
	if s.Histograms == nil || IsAbsent(s.Values[i]) {
		return nil
	}
	return s.Histograms[i]
}

// Slice returns the values at positions [i, j).
func (s *Series) Slice(i, j int) Series {
	out := Series{Labels: s.Labels, From: s.From + i, Values: s.Values[i:j]}
	if s.Summaries != nil {
		out.Summaries = s.Summaries[i:j]
	}
	if s.Histograms != nil {
		out.Histograms = s.Histograms[i:j]
	}
	return out
}

func (r *Row) mayHaveHistograms() bool {
	for i := range r.Columns {
		if r.Columns[i].Histograms != nil {
			return true
		}
	}
	return false
}

// hasHistogramAt reports whether a column has a histogram at a position of the row's span.
func (r *Row) hasHistogramAt(i int) bool {
	return slices.ContainsFunc(r.Columns, func(c Column) bool { return c.Histograms != nil && c.Histograms[i] != nil })
}

// HasHistograms reports whether a relation has a native histogram where a row is live.
func (r *Relation) HasHistograms() bool {
	for j := range r.Rows {
		row := &r.Rows[j]
		if !row.mayHaveHistograms() {
			continue
		}
		for i, cell := range row.Live {
			if !IsAbsent(cell) && row.hasHistogramAt(i) {
				return true
			}
		}
	}
	return false
}

// floatsOf returns a row without the instants at which it has a histogram.
func floatsOf(r *Row) Row {
	if !r.mayHaveHistograms() {
		return *r
	}
	out := Row{From: r.From, Live: slices.Clone(r.Live), Columns: slices.Clone(r.Columns)}
	for i := range out.Live {
		if r.hasHistogramAt(i) {
			out.Live[i] = Absent
		}
	}
	for i := range out.Columns {
		out.Columns[i].Histograms = nil
	}
	return out.trimmed()
}

// floats returns the relation as the operators see it that ignore histograms.
func (r *Relation) floats() *Relation {
	if !r.HasHistograms() {
		return r
	}
	out := &Relation{Grid: r.Grid, Rows: make([]Row, len(r.Rows))}
	for i := range r.Rows {
		out.Rows[i] = floatsOf(&r.Rows[i])
	}
	out.Rows = withoutEmpty(out.Rows)
	return out
}

// cellsOf returns how many cells take the room of some histograms.
func cellsOf(histograms []*native.Histogram) int {
	const cellBytes = 8
	return int(native.Bytes(histograms) / cellBytes)
}
