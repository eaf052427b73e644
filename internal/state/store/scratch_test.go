package store

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
)

func TestAUsedScratchReadsWhatFreshMemoryDoes(t *testing.T) {
	const step, instants = 1000, 700
	r, v := rand.New(rand.NewPCG(1, 1)), series.Vector{Grid: series.Grid{Step: step, Len: instants}}
	for k := range 200 { // more than a sheet holds, with gaps that span blocks
		values := make([]float64, instants)
		for i := range values {
			if values[i] = r.Float64(); i/(k+1)%3 == 1 {
				values[i] = series.Absent
			}
		}
		v.Series = append(v.Series, series.Series{Labels: labelset.Empty.With("k", fmt.Sprint(k)), Values: values})
	}
	cells, all := NewCells(step, 0).Put(v, v.Grid.End()), func(labelset.Set) bool { return true }
	same := func(a, b series.Series) bool {
		return a.Labels == b.Labels && a.From == b.From &&
			slices.EqualFunc(a.Values, b.Values, func(x, y float64) bool { return math.Float64bits(x) == math.Float64bits(y) })
	}
	var scratch Scratch
	for range 50 {
		grid := v.Grid.Slice(r.IntN(instants/2), instants-r.IntN(instants/2))
		want, wantErr := cells.Read(grid, all)
		got, err := cells.ReadIn(&scratch, grid, all)
		if err != nil || wantErr != nil || len(want.Series) == 0 || !slices.EqualFunc(got.Series, want.Series, same) {
			t.Fatalf("%+v is read differently: %v, %v", grid, err, wantErr)
		}
		scratch.Release()
	}
}
