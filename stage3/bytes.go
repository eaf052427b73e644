package stage3

import (
	"math"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// cellBytes returns the size of a state's row at one time.
func (m *Model) cellBytes(s *coverage.State) (bytes float64) {
	top := s.Def
	if p, ok := top.(*ir.Project); ok {
		top = p.Input
	}
	if a, ok := top.(*ir.Aggregate); ok {
		for _, measure := range a.Measures {
			if measure.Type.Kind == ir.Summary {
				bytes += summaries.ExpectedBytes(measure.Sketch, m.Rows(a.Input)/max(1, m.Rows(a)))
			}
		}
	}
	return bytes + 8*m.width(s.Def)
}

// The sizes of what the store keeps beside the values.
const (
	blockInstants   = 128
	rowBytes        = 88  // for a series in a block
	labelBytes      = 100 // a raw series' labels; an aggregate's are about half
	paneBytes       = 96
	packedBytes     = 48  // beside the encoding of a pane's sketch
	headSeriesBytes = 140 // its header, its last chunk's, and that chunk's first sample, which is not compressed
	headSampleBytes = 2
)

// Bytes returns the memory that a state takes.
func (m *Model) Bytes(s *coverage.State) float64 {
	rows := m.Rows(s.Def)
	switch s.Kind {
	case coverage.Head:
		return rows * (labelBytes + headSeriesBytes + m.samples(s.Retention+m.Unsealed)*m.sampleWidth(s.Def)*headSampleBytes)
	case coverage.Table:
		return m.tableBytes(s.Def.(*ir.Aggregate))
	}
	instants, cell := float64((s.Retention+m.Unsealed)/s.Step)+2, m.cellBytes(s)
	if s.Kind == coverage.Panes {
		cell = paneBytes
	}
	if s.Sketch.Family != "" {
		cell = packedBytes + summaries.ExpectedEncoding(s.Sketch, m.samples(s.Step))
	}
	blocks, cells := 1.0, 1.0
	if shown := m.resultRows(s.Def); shown < rows { // a topk's winners are not known, so they are taken to change at random
		blocks, cells = occupancy(shown / rows)
	}
	return rows * (labelBytes/2 + cells*instants*cell + blocks*(1+instants/blockInstants)*rowBytes)
}

// occupancy returns the shares of the blocks and of the cells that a series takes if it has a value at each
// instant by some chance. In a block it takes the cells from its first value to its last.
func occupancy(chance float64) (blocks, cells float64) {
	if chance <= 0 {
		return 0, 0
	}
	none := math.Pow(1-chance, blockInstants)
	beforeFirst := (1 - chance) * (1 - none) / chance
	return 1 - none, max(chance, 1-2*beforeFirst/blockInstants+none)
}
