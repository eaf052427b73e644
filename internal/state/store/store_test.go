package store

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/summaries"
)

func name(i int) labelset.Set { return labelset.Empty.With("n", fmt.Sprint(i)) }

func everything(labelset.Set) bool { return true }

type cell struct {
	labels labelset.Set
	t      int64
}

func cellsOf(v series.Vector) map[cell]float64 {
	all := map[cell]float64{}
	for _, s := range v.Series {
		for i, value := range s.Values {
			if !series.IsAbsent(value) {
				all[cell{s.Labels, v.Grid.At(s.From + i)}] = value
			}
		}
	}
	return all
}

func reloaded(t *rapid.T, c *Cells) *Cells {
	out := NewCells(c.step, c.phase)
	for _, b := range c.Blocks() {
		data, err := b.Encode()
		if err == nil {
			out, err = out.WithBlock(data)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return out
}

func TestCellsBehaveAsAMap(t *testing.T) {
	const step, phase = 10, 3
	rapid.Check(t, func(t *rapid.T) {
		c, model, known := NewCells(step, phase), map[cell]float64{}, map[int64]bool{}
		grid := func(stride int64) series.Grid {
			return series.Grid{Start: phase + step*rapid.Int64Range(-150, 150).Draw(t, "start"), Step: stride * step, Len: rapid.IntRange(1, 200/int(stride)).Draw(t, "len")}
		}
		for round := range 8 {
			v := series.Vector{Grid: grid(1)}
			for i := range 4 {
				from, gap := rapid.IntRange(0, v.Grid.Len).Draw(t, "from"), rapid.IntRange(2, 90).Draw(t, "gap")
				s := series.Series{Labels: name((i + round) % 6), From: from, Values: make([]float64, rapid.IntRange(0, v.Grid.Len-from).Draw(t, "n"))}
				for j := range s.Values {
					if s.Values[j] = float64(1000*round + j); j/gap%2 == 1 {
						s.Values[j] = series.Absent
					}
				}
				v.Series = append(v.Series, s)
			}
			maps.DeleteFunc(model, func(c cell, _ float64) bool { return c.t >= v.Grid.Start && c.t <= v.Grid.End() })
			maps.Copy(model, cellsOf(v))
			for i := range v.Grid.Len {
				known[v.Grid.At(i)] = true
			}
			if c = c.Put(v, v.Grid.End()); round%3 == 2 {
				c = reloaded(t, c)
			}
			g, whole := grid(rapid.Int64Range(1, 3).Draw(t, "stride")), true
			want := maps.Clone(model)
			maps.DeleteFunc(want, func(c cell, _ float64) bool { i, j := g.Between(c.t, c.t); return i == j })
			for i := range g.Len {
				whole = whole && known[g.At(i)]
			}
			got, err := c.Read(g, everything)
			if errors.Is(err, ErrGap) == whole || whole && !maps.Equal(cellsOf(got), want) ||
				!slices.IsSortedFunc(got.Series, func(a, b series.Series) int { return labelset.Compare(a.Labels, b.Labels) }) {
				t.Fatalf("reading %+v gave %v, %v; want %v", g, cellsOf(got), err, want)
			}
		}
	})
}

func TestASeriesTakesNoRoomWhileItIsAbsent(t *testing.T) {
	const lives, length = 100, 20
	v := series.Vector{Grid: series.Grid{Step: 1, Len: lives * length}}
	for i := range lives {
		v.Series = append(v.Series, series.Series{Labels: name(i), From: i * length, Values: make([]float64, length)})
	}
	if bytes := NewCells(1, 0).Put(v, v.Grid.End()).Bytes(); bytes > 3*8*lives*length {
		t.Errorf("%d values take %d bytes", lives*length, bytes)
	}
}

func TestAHeadHoldsWhatTheUpstreamDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window, lateness := rapid.Int64Range(5, 400).Draw(t, "window"), rapid.Int64Range(0, 6).Draw(t, "lateness")
		upstream, h := samples.Series{Labels: name(0)}, NewHead(0)
		for now := int64(0); now < 600; {
			for range rapid.IntRange(1, 150).Draw(t, "samples") {
				now++
				upstream.Tail.Add(now, float64(now*now))
			}
			for i := max(0, len(upstream.Tail.T)-int(lateness)); i < len(upstream.Tail.T); i++ {
				upstream.Tail.V[i]++ // what is not sealed may still change
			}
			var err error
			if h, err = h.Advance([]samples.Series{upstream}, now-window, now-lateness, now); err != nil {
				t.Fatal(err)
			}
			got, err := new(samples.Decoder).Decode(&h.Series[0], h.From, now)
			if want := upstream.Tail.Between(h.From, now); err != nil || !slices.Equal(got.T, want.T) || !slices.Equal(got.V, want.V) {
				t.Fatalf("at %d the head has %v, %v; want %v", now, got, err, want)
			}
		}
	})
}

func FuzzWithBlock(f *testing.F) {
	grid := series.Grid{Step: 1, Len: 2}
	for _, c := range []*Cells{
		NewCells(1, 0).Put(series.Vector{Grid: grid, Series: []series.Series{{Labels: name(1), Values: []float64{1, 2}}}}, 1),
		NewCells(1, 0).Put(series.Vector{Grid: grid, Series: []series.Series{{
			Labels: name(1), Values: []float64{1, math.NaN()}, Histograms: []*native.Histogram{nil, {Count: 1, ZeroCount: 1}},
		}}}, 1),
		NewCells(1, 0).PutPanes(series.Panes{Grid: grid, Series: []series.PaneSeries{{Labels: name(1), Stretches: []series.Stretch{{Runs: []summaries.Run{summaries.RunOf(1, 2)}}}}}}),
	} {
		data, _ := c.Blocks()[0].Encode()
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := NewCells(1000, 0).WithBlock(data)
		if err != nil {
			return
		}
		from, to := c.span(c.blocks[0])
		for _, s := range c.Timeline(c.Grid(from, to)) {
			if _, err := c.Read(c.Grid(s.From, s.To), everything); (err == nil) != (s.Status == Sealed) {
				t.Errorf("reading %+v: %v", s, err)
			}
		}
	})
}
