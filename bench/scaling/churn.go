package scaling

import (
	"fmt"
	"io"
	"runtime"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/state/store"
)

// churn prints the heap that a day of a thousand pods' cells takes, as the pods are replaced more often.
func churn(out io.Writer) error {
	const pods, instants, step = 1000, 2880, 30_000
	for _, lives := range []int{1, 10, 40} {
		runtime.GC() // frees the labels of the last round, which are interned
		before, life := liveBytes(), instants/lives
		v := series.Vector{Grid: series.Grid{Step: step, Len: instants}}
		for i := range pods * lives {
			v.Series = append(v.Series, series.Series{Labels: labelset.Empty.With("pod", fmt.Sprint("pod-", i)), From: i / pods * life, Values: make([]float64, life)})
		}
		cells := store.NewCells(step, 0).Put(v, v.Grid.End())
		held := liveBytes() - before
		runtime.KeepAlive(cells)
		if _, err := fmt.Fprintf(out, "%d series, %d at a time: %.1f bytes for each cell that has a value, where a dense table takes %d\n",
			pods*lives, pods, held/(pods*instants), 8*lives); err != nil {
			return err
		}
	}
	return nil
}
