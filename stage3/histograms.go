package stage3

import (
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// buckets returns about how many buckets a plan's values have if they are native histograms, and otherwise 0.
func (m *Model) buckets(n ir.Node) (most float64) {
	if len(m.Histograms) == 0 {
		return 0
	}
	if known, ok := m.bucketsOf[n.ID()]; ok {
		return known
	}
	if scan, ok := n.(*ir.Scan); ok && scan.Table.Metric {
		most = m.Histograms[scan.Table.Name]
	}
	for _, in := range inputsWithValues(n) {
		most = max(most, m.buckets(in))
	}
	if m.bucketsOf == nil {
		m.bucketsOf = map[ir.ID]float64{}
	}
	m.bucketsOf[n.ID()] = most
	return most
}

var samplesOfHistograms = []string{
	"latest", "last_over_time", "first_over_time", "rate", "increase", "delta", "irate", "idelta", "sum_over_time", "avg_over_time",
}

// inputsWithValues returns the inputs whose histograms may come out of a node as histograms.
func inputsWithValues(n ir.Node) []ir.Node {
	switch n := n.(type) {
	case *ir.Sample:
		if !slices.Contains(samplesOfHistograms, n.Fn.Name) {
			return nil
		}
	case *ir.Aggregate:
		if !slices.ContainsFunc(n.Measures, func(m ir.Measure) bool { return m.Fn == ir.PromSum || m.Fn == ir.PromAvg }) {
			return nil
		}
	case *ir.Project:
		if call, ok := n.Exprs[len(n.Exprs)-1].(*ir.Call); ok && (ir.TakesHistogram(call.Fn) || call.Fn == ir.PromTime) {
			return nil
		}
	case *ir.Join:
		if !n.Kind.GivesRight() {
			return []ir.Node{n.Left}
		}
	}
	return n.Inputs()
}

// width returns how many floats take the room of one of a plan's values, and about the time.
func (m *Model) width(n ir.Node) float64 {
	const header = 25
	if buckets := m.buckets(n); buckets > 0 {
		return header + buckets
	}
	return 1
}

// sampleWidth is width for raw samples, which are compressed.
func (m *Model) sampleWidth(scan ir.Node) float64 {
	const header, perBucket = 4, 0.4
	if buckets := m.buckets(scan); buckets > 0 {
		return header + perBucket*buckets
	}
	return 1
}

// CanHold reports whether a state can be built where some metrics are native histograms. Panes hold only floats,
// and the upstream's answers do not tell enough of a histogram to compute with it.
func (m *Model) CanHold(s *coverage.State) bool {
	if len(m.Histograms) == 0 || s.Kind == coverage.Table {
		return true
	}
	if m.Only == coverage.PushDown || s.Kind == coverage.Panes {
		return m.buckets(s.Def) == 0
	}
	return !slices.ContainsFunc(coverage.Needs(s, m.Lookback), func(need *coverage.State) bool { return !m.CanHold(need) })
}

// upkeepBesideSamples returns what the choice charges for a step state whose samples are held anyway.
// Floats are computed from held samples about ten times as quickly as the upstream answers. Native histograms take
// about its time, most of it in decoding, so only cells shorten the wait for them, and those are charged a tenth.
func (m *Model) upkeepBesideSamples(s *coverage.State, upkeep, bytes float64) float64 {
	const gainOfHeldFloats = 10
	readsHistograms := false
	ir.Walk(s.Def, func(n ir.Node) { readsHistograms = readsHistograms || m.buckets(n) > 0 })
	if readsHistograms {
		return (upkeep + bytes/m.width(s.Def)*cellRent) / gainOfHeldFloats
	}
	return upkeep + bytes*cellRent
}
