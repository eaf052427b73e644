package stage3

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestOccupancyEqualsASimulation(t *testing.T) {
	const trials = 20_000
	r := rand.New(rand.NewPCG(1, 1))
	for _, chance := range []float64{0, 0.001, 0.01, 0.2, 1} {
		var wantBlocks, wantCells float64
		for range trials {
			first, last := -1, -1
			for i := range blockInstants {
				if r.Float64() < chance {
					if last = i; first < 0 {
						first = i
					}
				}
			}
			if first >= 0 {
				wantBlocks, wantCells = wantBlocks+1.0/trials, wantCells+float64(last-first+1)/blockInstants/trials
			}
		}
		if blocks, cells := occupancy(chance); math.Abs(blocks-wantBlocks) > 0.01 || math.Abs(cells-wantCells) > 0.01 {
			t.Errorf("at a chance of %v: %.3f of the blocks and %.3f of the cells, want %.3f and %.3f", chance, blocks, cells, wantBlocks, wantCells)
		}
	}
}
