package stage3

import (
	"cmp"
	"math"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// Costs are the seconds that each unit of work takes.
type Costs struct {
	UpstreamRequest float64 `json:"upstream_request"`
	UpstreamSeries  float64 `json:"upstream_series"` // to find and open a series
	UpstreamSample  float64 `json:"upstream_sample"` // to decode a raw sample
	UpstreamPoint   float64 `json:"upstream_point"`  // one operator on one series at one instant
	UpstreamWindow  float64 `json:"upstream_window"` // one sample of one window
	UpstreamOutput  float64 `json:"upstream_output"` // to send one point of the result

	ReadSeries float64 `json:"read_series"` // remote read, both sides together
	ReadSample float64 `json:"read_sample"`

	Request float64 `json:"request"`
	Row     float64 `json:"row"`    // one operator on one series' labels
	Cell    float64 `json:"cell"`   // one operator on one series at one instant
	Sample  float64 `json:"sample"` // to decode a raw sample and slide a window over it
	Output  float64 `json:"output"` // to send one point of the result, which is mostly rendered already

	TableValue  float64 `json:"table_value"`  // to read one value from a file
	TableRow    float64 `json:"table_row"`    // one operator on one row
	SummaryByte float64 `json:"summary_byte"` // to decode and merge one byte of a table state
}

// DefaultCosts were fitted on two cores beside a Prometheus on the same machine.
var DefaultCosts = Costs{
	UpstreamRequest: 700e-6, UpstreamSeries: 4e-6, UpstreamSample: 30e-9, UpstreamPoint: 110e-9, UpstreamWindow: 5e-9, UpstreamOutput: 200e-9,
	ReadSeries: 8e-6, ReadSample: 45e-9,
	Request: 130e-6, Row: 150e-9, Cell: 2e-9, Sample: 12e-9, Output: 15e-9,
	TableValue: 4e-9, TableRow: 8e-9, SummaryByte: 1e-9,
}

// Model turns sizes into costs and bytes.
type Model struct {
	Costs Costs
	// Rows estimates a relation's rows; for PromQL, its series.
	Rows func(ir.Node) float64
	// Histograms has the metrics that are native histograms, each with about how many buckets it has.
	Histograms map[string]float64

	ScrapeInterval, Lookback time.Duration
	Cycle                    time.Duration // how often states are fed
	Unsealed                 time.Duration // how much time each cycle reads and computes again

	// Only is the one feed that PromQL states may have. If it is empty, each has the cheaper.
	Only coverage.Feed
	// Verbatim allows only the covers that are [coverage.Verbatim].
	Verbatim bool

	reads     map[*coverage.State]tableRead
	bucketsOf map[ir.ID]float64
}

func points(g coverage.Grid) float64 {
	if g.Step == 0 {
		return 1
	}
	return 1 + math.Floor(float64(g.Range)/float64(g.Step))
}

func (m *Model) samples(d time.Duration) float64 { return float64(d) / float64(m.ScrapeInterval) }

// weight says how many simple operations one cell of a node takes.
func weight(n ir.Node) float64 {
	const sorting = 20
	switch n := n.(type) {
	case *ir.Sample:
		if n.Fn.HasArg {
			return sorting
		}
	case *ir.Aggregate:
		for _, m := range n.Measures {
			if m.Fn.RollUp == nil || m.Type.Kind == ir.Summary || m.Distinct {
				return sorting / 4
			}
		}
	}
	return 1
}

// inputRows counts a series of native histograms as several.
func (m *Model) inputRows(n ir.Node) (rows float64) {
	for _, in := range n.Inputs() {
		rows += m.Rows(in) * m.width(in)
	}
	return rows
}

// window returns the samples in each of a Sample's windows, and those that it reads in all.
func (m *Model) window(n *ir.Sample, g coverage.Grid) (each, all float64) {
	if n.Step > 0 {
		return float64(n.Range / n.Step), 0
	}
	const chunk = 120 // between windows that lie far apart, whole chunks are skipped
	reach := cmp.Or(n.Range, m.Lookback)
	return m.samples(n.Range), min(m.samples(g.Range+reach), points(g)*(m.samples(reach)+chunk))
}

// Read returns the cost of reading a scan's chunks for some time, as they are.
func (m *Model) Read(scan *ir.Scan, span time.Duration) float64 {
	const inChunk = 1.0 / 8 // of the cost of a sample that is encoded again
	return m.Costs.UpstreamRequest + m.Rows(scan)*(m.Costs.ReadSeries+m.samples(span)*m.sampleWidth(scan)*m.Costs.ReadSample*inChunk)
}

// Upstream returns the cost of asking the upstream for a vector.
func (m *Model) Upstream(root ir.Node, g coverage.Grid) float64 {
	return m.Costs.UpstreamRequest + m.upstreamWork(root, g) + m.resultRows(root)*points(g)*m.Costs.UpstreamOutput
}

// Fetch is Upstream for a vector that is read here, rather than passed on.
func (m *Model) Fetch(root ir.Node, g coverage.Grid) float64 {
	const parsing = 2 // times what sending takes
	return m.Upstream(root, g) + parsing*m.Rows(root)*points(g)*m.Costs.UpstreamOutput
}

func (m *Model) upstreamWork(n ir.Node, g coverage.Grid) (cost float64) {
	c, rows := &m.Costs, m.inputRows(n)
	if s, ok := n.(*ir.Sample); ok {
		each, all := m.window(s, g)
		if !s.Fn.Instant {
			cost = rows * points(g) * (2*c.UpstreamPoint + each*c.UpstreamWindow*weight(n))
		}
		cost += rows * (c.UpstreamSeries + all*c.UpstreamSample + points(g)*c.UpstreamPoint/2)
	} else if _, ok := n.(*ir.Unique); !ok {
		cost = rows * points(g) * c.UpstreamPoint * math.Sqrt(weight(n)) / 2
	}
	for i, in := range n.Inputs() {
		if u, ok := n.(*ir.SetOp); ok && i == 1 && len(u.Branches[1].Inputs()) == 2 { // "or" names its left side twice
			in = in.Inputs()[0]
		}
		cost += m.upstreamWork(in, g.Below(n, i))
	}
	return cost
}

// operator returns the cost of running one node here, without its inputs.
func (m *Model) operator(n ir.Node, g coverage.Grid) float64 {
	c, rows := &m.Costs, m.inputRows(n)
	switch n := n.(type) {
	case *ir.Sample:
		each, all := m.window(n, g)
		return rows * (c.Row + max(all, each)*c.Sample + points(g)*c.Cell*2*weight(n))
	case *ir.Scan:
		if !n.Table.Metric {
			columns := len(n.Columns) + len(ir.ColumnsOf(n.Where))
			return m.Rows(ir.ScanAll(n.Table)) * float64(max(1, columns)) * m.valueCost(n.Table)
		}
	}
	if a, ok := n.(*ir.Aggregate); ok && !n.Traits().Has(ir.OnGrid) {
		return m.grouping(a, rows)
	}
	if !n.Traits().Has(ir.OnGrid) {
		return rows * c.TableRow / 2 * float64(1+len(ir.ExprsOf(n))/2)
	}
	return rows * (c.Row + points(g)*c.Cell*weight(n))
}

// Local returns the cost of running a whole plan here, once its raw samples are at hand.
func (m *Model) Local(root ir.Node, g coverage.Grid) float64 {
	seen := map[ir.ID]bool{}
	var cost func(n ir.Node, g coverage.Grid) float64
	cost = func(n ir.Node, g coverage.Grid) float64 {
		if seen[n.ID()] {
			return 0
		}
		seen[n.ID()] = true
		if s, ok := n.(*ir.Sample); ok && s.Step == 0 && s.Range > coverage.LongWindow {
			if panes := coverage.PanesFor(s, 0); panes != nil && m.CanHold(panes) {
				return m.overPanes(s, panes, g)
			}
		}
		total := m.operator(n, g)
		for i, in := range n.Inputs() {
			total += cost(in, g.Below(n, i))
		}
		return total
	}
	return cost(root, g)
}

func (m *Model) overPanes(n *ir.Sample, panes *coverage.State, g coverage.Grid) float64 {
	c := &m.Costs
	return m.Rows(n) * (3*c.Row + (float64(n.Range/panes.Step)+m.samples(panes.Step)*(1+points(g)/2))*c.Sample)
}

// RawSeries returns how many series or rows a plan's scans choose, and at least 1.
func (m *Model) RawSeries(root ir.Node) (series float64) {
	ir.Walk(root, func(n ir.Node) {
		if _, ok := n.(*ir.Scan); ok {
			series += m.Rows(n)
		}
	})
	return max(series, 1)
}

// cover returns the cost of answering a subplan from a state.
func (m *Model) cover(n ir.Node, cover coverage.Cover, g coverage.Grid) float64 {
	c, s := &m.Costs, cover.State
	if s.Kind == coverage.Table {
		return m.tableCover(n, cover)
	}
	stored := m.Rows(s.Def)
	if sample, ok := n.(*ir.Sample); ok && s.Kind == coverage.Head {
		return stored*c.Row/2 + m.operator(n, g)
	} else if ok && s.Kind == coverage.Panes {
		return stored*c.Row + m.overPanes(sample, s, g)
	}
	read := min(stored, max(m.Rows(n), stored*m.RawSeries(n)/m.RawSeries(s.Def)))
	operators := 0.0
	ir.Walk(cover.Plan, func(ir.Node) { operators++ })
	cell := m.cellBytes(s) / 8
	return stored*c.Row + read*(operators*c.Row+points(g)*c.Cell*(operators+cell-1))
}

// resultRows returns a result's rows at one instant. Over time, far more series pass through a topk.
func (m *Model) resultRows(root ir.Node) float64 {
	if top, ok := root.(*ir.Limit); ok && top.NaNLast && top.CountFrom == nil && len(top.Per) == 1 {
		return min(m.Rows(root), float64(top.Count))
	}
	return m.Rows(root)
}

// answer returns the cost of receiving a request and sending its result.
func (m *Model) answer(root ir.Node, g coverage.Grid) float64 {
	return m.Costs.Request + m.resultRows(root)*points(g)*m.Costs.Output
}

// byteRent is the seconds each second that a byte of samples is taken to cost: a gigabyte is a
// thousandth of a core. They are read only while someone looks, and then save more than that takes,
// so this only keeps what is hardly ever asked out of memory.
const byteRent = 1e-12

// cellRent is the same for cells whose samples are held too. A megabyte of them has to save a
// millisecond each ten seconds.
const cellRent = 1e-10

// Upkeep returns the seconds of work each second that a state takes, apart from the heads that it reads.
func (m *Model) Upkeep(s *coverage.State) float64 {
	rows, c := m.Rows(s.Def), &m.Costs
	switch s.Kind {
	case coverage.Head:
		if s.ForRanges {
			return m.Bytes(s) * byteRent
		}
		return rows * c.Row / m.Cycle.Seconds()
	case coverage.Panes:
		return rows * (c.Row/s.Step.Seconds() + c.Sample/m.ScrapeInterval.Seconds())
	case coverage.Table:
		return m.tableUpkeep(s.Def.(*ir.Aggregate)) / TableHorizon.Seconds()
	}
	// A state is computed only in the cycles in which it has an unsealed instant.
	busy := min(1, float64(m.Unsealed)/float64(s.Step))
	compute := m.Local
	if s.Feed == coverage.PushDown {
		compute = m.Fetch
	}
	return busy * (compute(s.Def, coverage.Grid{Step: s.Step, Range: m.Unsealed}) + rows*(c.Row+blockInstants*c.Cell/2)) / m.Cycle.Seconds()
}

// trailingRead is how much a head that trails the present reads at a time.
const trailingRead = 5 * time.Minute

// Feed returns the seconds of work each second that reading a head's samples takes.
func (m *Model) Feed(s *coverage.State) float64 {
	every, span := m.Cycle, m.Unsealed
	if s.Delay > 0 {
		every, span = trailingRead, trailingRead
	}
	return (m.Costs.UpstreamRequest + m.Rows(s.Def)*(m.Costs.ReadSeries+m.samples(span)*m.sampleWidth(s.Def)*m.Costs.ReadSample)) / every.Seconds()
}
