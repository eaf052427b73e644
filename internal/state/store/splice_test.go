package store

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/state/history"
)

// written returns an upstream's series at some edition, in chunks that no read's times are cut to.
func written(edition int) (all []samples.Series) {
	const length, perChunk = 400, 37
	for i := range 3 {
		s := samples.Series{Labels: name(i)}
		var points samples.Points
		for t := int64(i * 100); t < length-int64(i*60); t++ {
			points.Add(t, float64(edition*1000)+float64(t))
		}
		for from := 0; from < len(points.T); from += perChunk {
			s.Chunks = append(s.Chunks, samples.Compress(points.Slice(from, min(from+perChunk, len(points.T)))))
		}
		all = append(all, s)
	}
	return all
}

func TestAHeadHasWhatWasLastPutInEachTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := NewHead(200)
		want := map[int64]int{} // the edition that each held time is from
		for edition := range rapid.IntRange(1, 12).Draw(t, "changes") {
			from := rapid.Int64Range(0, 399).Draw(t, "from")
			span := history.Span{From: from, To: rapid.Int64Range(from, 399).Draw(t, "to")}
			var err error
			switch rapid.IntRange(0, 2).Draw(t, "kind") {
			case 0:
				h = h.Without(span)
				for at := range want {
					if at >= span.From && (at <= span.To || at > h.To) {
						delete(want, at)
					}
				}
				continue
			case 1:
				span.To = min(span.To, h.Sealed)
				if span.Empty() || h.Sealed < h.From {
					continue
				}
				h = h.Fill(Part{span, written(edition)})
			default:
				if h.Sealed < h.From {
					h = NewHead(span.From)
				}
				h = h.SkipTo(span.From)
				span.From = h.Sealed + 1
				span.To = max(span.To, span.From)
				h, err = h.Advance(written(edition), 0, span.To, span.To)
			}
			if err != nil {
				t.Fatal(err)
			}
			for at := span.From; at <= span.To; at++ {
				want[at] = edition
			}
		}
		for at := range int64(400) {
			edition, held := want[at]
			if h.Has(history.Span{From: at, To: at}) != held {
				t.Fatalf("at %d, the head %v should have samples: %v", at, h.Held(), held)
			}
			if held && !slices.Equal(valuesAt(t, h.Series, at), valuesAt(t, written(edition), at)) {
				t.Fatalf("at %d, the head has %v, which is not edition %d", at, valuesAt(t, h.Series, at), edition)
			}
		}
	})
}

func valuesAt(t *rapid.T, all []samples.Series, at int64) (values []float64) {
	for i := range all {
		points, err := new(samples.Decoder).Newest(&all[i], at, at)
		if err != nil {
			t.Fatal(err)
		}
		values = append(values, points.V...)
	}
	return values
}

func TestClosedBlocksAreCompressedWhereThatPays(t *testing.T) {
	const instants = 10 * blockLen
	for kind, c := range map[string]struct {
		value     func(i int) float64
		mostBytes float64 // of a cell
	}{
		"constant": {func(int) float64 { return 3 }, 3.5},
		"counts":   {func(i int) float64 { return float64(100 + i%7) }, 5},
		"rates":    {func(i int) float64 { return math.Sqrt(float64(i)) }, 11},
	} {
		s := series.Series{Labels: name(0)}
		for i := range instants {
			s.Values = append(s.Values, c.value(i))
		}
		s.Values[200] = series.Absent
		grid := series.NewGrid(0, instants-1, 1)
		cells := NewCells(1, 0).Put(series.Vector{Grid: grid, Series: []series.Series{s}}, instants)
		got, err := cells.Read(grid, func(labelset.Set) bool { return true })
		sameBits := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
		if err != nil || !slices.EqualFunc(got.Series[0].Values, s.Values, sameBits) {
			t.Errorf("%s: other values came back: %v", kind, err)
		}
		if each := float64(cells.Bytes()) / instants; each > c.mostBytes {
			t.Errorf("%s: a cell takes %.1f bytes", kind, each)
		}
	}
}
