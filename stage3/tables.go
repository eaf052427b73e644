package stage3

import (
	"slices"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// TableHorizon is the time over which the one scan that builds a table's state is written off. A
// query that is asked once in this time is costed as in a batch.
const TableHorizon = time.Hour

const (
	cacheBytes = 64 << 20 // of groups, at which about half the updates wait for memory
	// edgeFloor is the least that is decoded for the ends of a time range: a row group at each.
	edgeFloor = 250_000
)

// measureWeight says how many simple operations a measure takes for each row.
func measureWeight(m ir.Measure) float64 {
	switch family := m.Sketch.Family; {
	case family == ir.DDSketch || family == ir.HyperLogLog || family == ir.Moments || family == ir.FirstRow:
		return 1
	case family == ir.SortedValues:
		return 3
	case family != "" || m.Distinct || m.Fn == ir.PercentileCont || m.Fn == ir.PercentileDisc || m.Fn == ir.Mode || m.Fn.Positional:
		return 6
	}
	return 0.25
}

// grouping returns the cost of an aggregate over so many rows of a table.
func (m *Model) grouping(a *ir.Aggregate, rows float64) float64 {
	weight := 0.25
	for _, k := range a.Keys {
		if _, plain := k.(*ir.Ref); !plain {
			weight += 0.5
		}
		weight += 0.5
	}
	for _, measure := range a.Measures {
		if measure.Fn == ir.Summarize && summaries.Check(measure.Sketch) != nil {
			return never
		}
		weight += measureWeight(measure)
	}
	bytes := m.tableBytes(a)
	const missPenalty, copies = 2, 4 // a byte is cleared, grown, encoded and kept
	return rows*m.Costs.TableRow*weight*(1+missPenalty*bytes/(bytes+cacheBytes)) + copies*bytes*min(1, rows/max(1, m.Rows(a.Input)))*m.Costs.SummaryByte
}

// tableBytes returns the memory of an aggregate's result.
func (m *Model) tableBytes(a *ir.Aggregate) float64 {
	groups, row := max(1, m.Rows(a)), 0.0
	for _, c := range a.Schema() {
		switch c.Type.Kind {
		case ir.Text, ir.JSON:
			row += 16 + 12
		case ir.Summary, ir.Interval, ir.Decimal:
			row += 16
		default:
			row += 8
		}
	}
	for _, measure := range a.Measures {
		if measure.Fn != ir.Summarize {
			continue
		}
		values := ir.Where(a.Input, measure.Filter)
		if family := measure.Sketch.Family; family.CountsDistinct() || family == ir.Frequencies {
			values = ir.Aggregate{Input: values, Keys: slices.Concat(a.Keys, measure.Args)}.Build()
		}
		row += summaries.ExpectedEncoding(measure.Sketch, m.Rows(values)/groups)
	}
	return groups * row
}

// TableRead returns the costs of reading all of a table state, and of the raw edges of a time range.
func (m *Model) TableRead(s *coverage.State) (whole, edges float64) {
	a := s.Def.(*ir.Aggregate)
	whole = m.Rows(a)*m.Costs.TableRow*float64(len(a.Schema())) + m.tableBytes(a)*m.Costs.SummaryByte
	scan, ok := a.Input.(*ir.Scan)
	if !ok || s.Step == 0 {
		return whole, 0
	}
	all := ir.ScanAll(scan.Table)
	timeline, _ := coverage.TimelineOf(all)
	panes := m.Rows(ir.Aggregate{Input: all, Keys: []ir.Expr{timeline.Pane(s.Step)}}.Build())
	inside := m.Rows(all) / max(1, panes) // half a pane at each end
	decoded := min(m.Rows(all), inside+edgeFloor)
	if scan.Table.Fetched { // an index finds just those rows
		decoded = inside
	}
	return whole, decoded*float64(len(columnsRead(a)))*m.valueCost(scan.Table) + m.grouping(a, inside)
}

// valueCost returns the cost of reading one value of a table.
func (m *Model) valueCost(t *ir.Table) float64 {
	const fetchedWeight = 40 // PostgreSQL takes about half a microsecond for a row of three values
	if t.Fetched {
		return fetchedWeight * m.Costs.TableValue
	}
	return m.Costs.TableValue
}

// tableCover returns the cost of answering a subplan from a table state.
func (m *Model) tableCover(n ir.Node, cover coverage.Cover) float64 {
	known, ok := m.reads[cover.State]
	if !ok {
		if known.whole, known.edges = m.TableRead(cover.State); m.reads == nil {
			m.reads = map[*coverage.State]tableRead{}
		}
		m.reads[cover.State] = known
	}
	for len(n.Inputs()) == 1 {
		_, grouped := n.(*ir.Aggregate)
		if n = n.Inputs()[0]; grouped {
			break
		}
	}
	def := cover.State.Def
	cost := m.Rows(def)*m.Costs.TableRow + known.whole*min(1, m.Rows(n)/max(1, m.Rows(def.Inputs()[0])))
	if cover.State.Step > 0 && cover.ReadsEdges() {
		cost += known.edges
	}
	return cost
}

type tableRead struct{ whole, edges float64 }

// columnsRead returns the columns of its table that a state over one scan reads.
func columnsRead(a *ir.Aggregate) ir.Columns {
	return ir.ColumnsOf(append(ir.ExprsOf(a), ir.ExprsOf(a.Input)...)...)
}

// tableUpkeep returns the cost of building a table state. The states of one table share its scan,
// so that is left out.
func (m *Model) tableUpkeep(a *ir.Aggregate) float64 {
	scan, ok := a.Input.(*ir.Scan)
	if !ok {
		return m.Local(a, coverage.Grid{})
	}
	const conditionWeight = 0.25
	return m.Rows(ir.ScanAll(scan.Table))*float64(len(ir.Conjuncts(scan.Where)))*conditionWeight*m.Costs.TableRow + m.grouping(a, m.Rows(scan))
}

// columnFeeds returns the facilities that stand for decoding each column that a table state reads.
func (b *builder) columnFeeds(a *ir.Aggregate) (feeds []int) {
	scan, ok := a.Input.(*ir.Scan)
	if !ok {
		return nil
	}
	for _, c := range columnsRead(a) {
		column := ir.Scan{Table: scan.Table, Columns: []int{c}}.Build()
		key := column.ID().String()
		if _, ok := b.byKey[key]; !ok {
			b.byKey[key] = b.open(facility{upkeep: b.model.operator(column, coverage.Grid{}) / TableHorizon.Seconds()}, nil)
		}
		feeds = append(feeds, b.byKey[key])
	}
	return feeds
}
