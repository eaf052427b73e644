package timeseries

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/promjson"
	"github.com/asapd/asapd/internal/engine/series"
)

// comingAndGoing returns series with gaps. Values after the time sealed differ from cycle to cycle.
func comingAndGoing(grid series.Grid, sealed int64, cycle int) series.Vector {
	v := series.Vector{Grid: grid}
	for _, k := range []int64{3, 0, 4, 1, 2} {
		values := make([]float64, grid.Len)
		for i := range values {
			n := grid.At(i) / grid.Step
			if grid.At(i) > sealed {
				n += int64(cycle)
			}
			if values[i] = float64(n) / float64(k+3); n/(1+k*k*3)%3 == k%3 {
				values[i] = series.Absent
			}
		}
		if from, to := series.LiveSpan(values); from < to {
			v.Series = append(v.Series, series.Series{Labels: labelset.Empty.With("k", fmt.Sprint(k)), From: from, Values: values[from:to]})
		}
	}
	return v
}

func TestRenderedAnswersEqualThoseFormattedAnew(t *testing.T) {
	const step, unsealed = 1500, 4
	var asked, computed int
	for seed := range uint64(50) {
		r, kept, newest := rand.New(rand.NewPCG(seed, 1)), &rendered{}, 1000
		for range 200 {
			newest += r.IntN(4) / 2 * (1 + r.IntN(30)/29*r.IntN(60))
			cycle := newest - r.IntN(10)/9 // a request may still hold the view before
			length, end := 40, cycle
			if r.IntN(5) == 0 {
				length, end = 1+r.IntN(80), cycle-r.IntN(50)
			}
			grid, sealed := series.Grid{Start: int64(end-length+1) * step, Step: step, Len: length}, int64(cycle-unsealed)*step
			got, _, err := kept.appendSeries(promjson.Open(nil, promjson.Matrix), grid, max(0, min(length, length+cycle-unsealed-end)), edition{asOf: time.Unix(int64(cycle), 0)},
				func(part series.Grid) (series.Vector, error) {
					computed += part.Len
					return comingAndGoing(part, sealed, cycle), nil
				})
			whole := comingAndGoing(grid, sealed, cycle)
			whole.SortByLabels()
			if got, want := string(promjson.Close(got, nil, nil)), string(promjson.Append(nil, promjson.Matrix, whole, nil, nil)); err != nil || got != want {
				t.Fatalf("seed %d, %+v: %v\n got %s\nwant %s", seed, grid, err, got, want)
			}
			asked += length
		}
	}
	if 2*computed > asked {
		t.Errorf("%d of %d instants were computed", computed, asked)
	}
}
