package store

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"unique"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
)

// Cells is the contents of a step state or a pane state: series × instants of a grid.
type Cells struct {
	step, phase int64
	blocks      []*block // by index
	seen        map[Observation]int64
	seenVersion int
}

// Observation is a value that a label has had in a metric's raw series.
type Observation struct {
	Metric string `json:"metric"`
	Label  string `json:"label"`
	Value  string `json:"value"`
}

// NewCells returns empty contents for the instants that are phase past each multiple of step.
func NewCells(step, phase int64) *Cells { return &Cells{step: step, phase: phase} }

// Grid returns the state's instants in [from, to].
func (c *Cells) Grid(from, to int64) series.Grid {
	g := series.Multiples(from-c.phase, to-c.phase, c.step)
	g.Start += c.phase
	return g
}

// Extent returns a grid outside which the state holds nothing.
func (c *Cells) Extent() series.Grid {
	if len(c.blocks) == 0 {
		return series.Grid{Start: c.phase, Step: c.step}
	}
	from, _ := c.span(c.blocks[0])
	_, to := c.span(c.blocks[len(c.blocks)-1])
	return c.Grid(from, to)
}

// number counts instants from 1970.
func (c *Cells) number(t int64) int64 { return series.FloorDiv(t-c.phase, c.step) }

func (c *Cells) find(index int64) (int, bool) {
	return slices.BinarySearchFunc(c.blocks, index, func(b *block, index int64) int { return cmp.Compare(b.index, index) })
}

// Statuses returns the status of each instant of a grid. One that is off the state's grid is missing.
func (c *Cells) Statuses(g series.Grid) []Status {
	all := make([]Status, g.Len)
	if (g.Start-c.phase)%c.step != 0 || g.Len > 1 && g.Step%c.step != 0 {
		return all
	}
	first, stride := c.number(g.Start), g.Step/c.step
	for _, b := range c.blocks {
		i, j := g.Between(c.span(b))
		for ; i < j; i++ {
			all[i] = b.status[first+int64(i)*stride-b.index*blockLen]
		}
	}
	return all
}

// span returns a block's first and last instant.
func (c *Cells) span(b *block) (from, to int64) {
	from = b.index*blockLen*c.step + c.phase
	return from, from + (blockLen-1)*c.step
}

// Put returns the contents with a vector, which is on the state's grid, in place of what they
// had for its instants. Those up to sealed are sealed.
func (c *Cells) Put(v series.Vector, sealed int64) *Cells {
	rows := make([]row, len(v.Series))
	for i, s := range v.Series {
		rows[i] = row{labels: unique.Make(s.Labels), from: s.From, values: s.Values, summaries: s.Summaries, histograms: s.Histograms}
	}
	return c.put(v.Grid, rows, func(t int64) Status {
		if t <= sealed {
			return Sealed
		}
		return Provisional
	})
}

// PutPanes returns the contents with sealed panes, each series' in one stretch.
func (c *Cells) PutPanes(p series.Panes) *Cells {
	rows := make([]row, len(p.Series))
	for i, s := range p.Series {
		panes := s.Stretches[0]
		values := make([]float64, max(len(panes.Runs), len(panes.Sketches)))
		rows[i] = row{labels: unique.Make(s.Labels), from: panes.From, values: values, runs: panes.Runs, summaries: panes.Sketches}
		for j := range values {
			if panes.IsEmpty(j) {
				rows[i].values[j] = series.Absent
			}
		}
	}
	return c.put(p.Grid, rows, func(int64) Status { return Sealed })
}

func (c *Cells) put(g series.Grid, rows []row, status func(t int64) Status) *Cells {
	out := *c
	out.blocks = slices.Clone(c.blocks)
	first, origin := c.number(g.Start), c.number(g.Start)
	for n := first; n < first+int64(g.Len); {
		index := series.FloorDiv(n, blockLen)
		at, found := out.find(index)
		if !found {
			out.blocks = slices.Insert(out.blocks, at, &block{index: index})
		}
		for i := range rows {
			rows[i].from += int(origin - index*blockLen)
		}
		origin = index * blockLen
		from, to := int(n-origin), int(min(first+int64(g.Len)-origin, blockLen))
		b := out.blocks[at].replace(from, to, rows)
		for i := from; i < to; i++ {
			b.status[i] = status((origin+int64(i))*c.step + c.phase)
		}
		b.packIfClosed()
		out.blocks[at] = b
		n = origin + blockLen
	}
	out.blocks = slices.DeleteFunc(out.blocks, func(b *block) bool { return b.status == [blockLen]Status{} })
	return &out
}

// WithoutProvisional returns the contents with their provisional instants missing.
func (c *Cells) WithoutProvisional() *Cells {
	return c.Demote(math.MinInt64, math.MaxInt64, Provisional, Missing)
}

// Without returns the contents with their instants in [from, to] missing.
func (c *Cells) Without(from, to int64) *Cells { return c.Demote(from, to, Sealed, Missing) }

// Demote returns the contents with a lower status for the instants in [from, to] whose own is at most best.
// Cells that become missing stay until they are overwritten, but are never read.
func (c *Cells) Demote(from, to int64, best, lower Status) *Cells {
	out := *c
	out.blocks = nil
	for _, b := range c.blocks {
		status := b.status
		i, j := c.Grid(c.span(b)).Between(from, to)
		for ; i < j; i++ {
			if status[i] <= best {
				status[i] = min(status[i], lower)
			}
		}
		if status != b.status {
			demoted := *b
			demoted.status = status
			b = &demoted
		}
		if status != [blockLen]Status{} {
			out.blocks = append(out.blocks, b)
		}
	}
	return &out
}

// First returns the first instant that the state holds, or the end of time if it holds none.
func (c *Cells) First() int64 {
	for _, b := range c.blocks {
		if i := slices.IndexFunc(b.status[:], func(s Status) bool { return s != Missing }); i >= 0 {
			return c.Grid(c.span(b)).At(i)
		}
	}
	return math.MaxInt64
}

// Since returns the contents without the instants before a time. It frees them a part of a block
// at a time, since that takes a copy.
func (c *Cells) Since(t int64) *Cells {
	const worthCopying = 8
	out := *c
	out.blocks = slices.DeleteFunc(slices.Clone(c.blocks), func(b *block) bool { _, to := c.span(b); return to < t })
	if len(out.blocks) == 0 {
		return &out
	}
	b := out.blocks[0]
	if old := int(c.number(t) - b.index*blockLen); old >= worthCopying && b.status[old-worthCopying] != Missing {
		out.blocks[0] = b.replace(0, old, nil)
		clear(out.blocks[0].status[:old])
		out.blocks[0].packIfClosed()
	}
	return &out
}

// Observe returns the contents with label values that were seen up to a time, and without those
// that were last seen before oldest.
func (c *Cells) Observe(values []Observation, at, oldest int64) *Cells {
	out := *c
	out.seen = make(map[Observation]int64, max(len(c.seen), len(values)))
	maps.Copy(out.seen, c.seen)
	for _, v := range values {
		out.seen[v] = max(out.seen[v], at)
	}
	grown := len(out.seen)
	if len(c.blocks) > 0 {
		held, _ := c.span(c.blocks[0])
		oldest = min(oldest, held)
	}
	maps.DeleteFunc(out.seen, func(_ Observation, last int64) bool { return last < oldest })
	if grown != len(c.seen) || grown != len(out.seen) {
		out.seenVersion++
	}
	return &out
}

// ObservedVersion changes whenever the set of observed values does.
func (c *Cells) ObservedVersion() int { return c.seenVersion }

// AllObserved reports whether keep accepts every value that a metric's label has had.
func (c *Cells) AllObserved(metric, label string, keep series.Keep) bool {
	for o := range c.seen {
		if o.Metric == metric && o.Label == label && !keep(labelset.Empty.With(label, o.Value)) {
			return false
		}
	}
	return true
}

// Bytes estimates the memory that the contents hold.
func (c *Cells) Bytes() (bytes int64) {
	const observation, handle = 96, 48
	var fullest *block
	for _, b := range c.blocks {
		if bytes += b.bytes; fullest == nil || len(b.rows) > len(fullest.rows) {
			fullest = b
		}
	}
	if fullest != nil && len(fullest.rows) > 0 { // blocks share their labels
		bytes += int64(len(fullest.rows) * (handle + len(fullest.rows[0].labels.Value())))
	}
	return bytes + observation*int64(len(c.seen))
}

// Series returns how many series the newest block has.
func (c *Cells) Series() int {
	if len(c.blocks) == 0 {
		return 0
	}
	return len(c.blocks[len(c.blocks)-1].rows)
}

// Span is a stretch of instants with one status.
type Span struct {
	From, To int64
	Status   Status
}

// Timeline returns the stretches of a grid, in order.
func (c *Cells) Timeline(g series.Grid) (spans []Span) {
	for i, s := range c.Statuses(g) {
		if last := len(spans) - 1; last >= 0 && spans[last].Status == s {
			spans[last].To = g.At(i)
		} else {
			spans = append(spans, Span{g.At(i), g.At(i), s})
		}
	}
	return spans
}

// ErrGap says that a state lacks instants that were asked for. A gap is never "no data".
var ErrGap = errors.New("the state does not hold all of those times")

// gather returns each wanted series' pieces for the instants numbered [first, last], placed by
// their distance from first, in the order of their labels.
func (c *Cells) gather(scratch *Scratch, first, last int64, keep series.Keep) [][]row {
	var decoder samples.Decoder
	var all [][]row
	index, sorted := map[unique.Handle[labelset.Set]]int{}, true
	from, _ := c.find(series.FloorDiv(first, blockLen))
	to, _ := c.find(series.FloorDiv(last, blockLen) + 1)
	for n, b := range c.blocks[from:to] {
		origin := b.index * blockLen
		for i := range b.rows {
			r := &b.rows[i]
			at, known := index[r.labels]
			if !known {
				if at = -1; keep(r.labels.Value()) {
					at, all, sorted = len(all), append(all, make([]row, 0, to-from-n)), sorted && n == 0
				}
				index[r.labels] = at
			}
			if at < 0 {
				continue
			}
			whole := r.unpacked(scratch, &decoder)
			if piece := whole.cut(int(max(first-origin, 0)), int(min(last+1-origin, blockLen))); len(piece.values) > 0 {
				piece.from += int(origin - first)
				all[at] = append(all[at], piece)
			}
		}
	}
	if all = slices.DeleteFunc(all, func(pieces []row) bool { return len(pieces) == 0 }); !sorted {
		slices.SortFunc(all, func(a, b []row) int { return labelset.Compare(a[0].labels.Value(), b[0].labels.Value()) })
	}
	return all
}

// Read returns the wanted series on a grid, in the order of their labels.
func (c *Cells) Read(g series.Grid, keep series.Keep) (series.Vector, error) {
	return c.ReadIn(nil, g, keep)
}

// ReadIn is Read with the cells that have to be copied in a scratch, which may be nil.
func (c *Cells) ReadIn(scratch *Scratch, g series.Grid, keep series.Keep) (series.Vector, error) {
	if slices.Contains(c.Statuses(g), Missing) {
		return series.Vector{}, ErrGap
	}
	v, stride := series.Vector{Grid: g}, int(max(1, g.Step/c.step))
	for _, pieces := range c.gather(scratch, c.number(g.Start), c.number(g.End()), keep) {
		r := pieces[0]
		if len(pieces) > 1 {
			r = concatIn(scratch, pieces)
		}
		if s := everyNth(r, stride); len(s.Values) > 0 {
			v.Series = append(v.Series, s)
		}
	}
	return v, nil
}

func everyNth(r row, stride int) series.Series {
	s := series.Series{Labels: r.labels.Value(), From: (r.from + stride - 1) / stride}
	if stride == 1 {
		s.Values, s.Summaries = r.values, r.summaries
		s.Histograms = r.histograms
		return s
	}
	for i := s.From*stride - r.from; i < len(r.values); i += stride {
		if s.Values = append(s.Values, r.values[i]); r.summaries != nil {
			s.Summaries = append(s.Summaries, r.summaries[i])
		}
		if r.histograms != nil {
			s.Histograms = append(s.Histograms, r.histograms[i])
		}
	}
	return s
}

// PaneGrid returns the whole panes inside [from, to], up to the last that is sealed. It fails if
// one before that is missing, or if what is left to read raw after it is longer than maxEdge.
func (c *Cells) PaneGrid(from, to, maxEdge int64) (series.Grid, error) {
	g := c.Grid(from+c.step-1, to)
	statuses := c.Statuses(g)
	for g.Len > 0 && statuses[g.Len-1] == Missing {
		g.Len--
	}
	if g.Len == 0 || to-g.End() > c.step+maxEdge || slices.Contains(statuses[:g.Len], Missing) {
		return g, ErrGap
	}
	return g, nil
}

// ReadPanes returns the wanted series' panes on a grid that PaneGrid gave.
func (c *Cells) ReadPanes(g series.Grid, keep series.Keep) []series.PaneSeries {
	gathered := c.gather(nil, c.number(g.Start), c.number(g.End()), keep)
	all := make([]series.PaneSeries, len(gathered))
	for i, pieces := range gathered {
		all[i] = series.PaneSeries{Labels: pieces[0].labels.Value(), Stretches: make([]series.Stretch, len(pieces))}
		for j, p := range pieces {
			all[i].Stretches[j] = series.Stretch{From: p.from, Runs: p.runs, Sketches: p.summaries}
		}
	}
	return all
}
