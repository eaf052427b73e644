package store

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/testkit/synth"
)

func TestAdvancingKeepsGapsAndLeavesEarlierHeadsAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window, lateness := rapid.Int64Range(5, 600).Draw(t, "window"), rapid.Int64Range(0, 200).Draw(t, "lateness")
		upstream, heads := samples.Series{Labels: name(0)}, []*Head{NewHead(0)}
		for now := int64(0); now < 1500; {
			fresh := []samples.Series{upstream}
			for n, scraped := rapid.IntRange(1, 90).Draw(t, "time"), rapid.IntRange(0, 3).Draw(t, "scraped") > 0; n > 0; n-- {
				if now++; scraped {
					fresh[0].Tail.Add(now, float64(now*now))
				}
			}
			last := heads[len(heads)-1]
			if upstream = fresh[0]; len(upstream.Tail.Between(last.Sealed+1, now).T) == 0 {
				fresh = nil
			}
			next, err := last.Advance(fresh, now-window, now-lateness, now)
			if heads = append(heads, next); err != nil {
				t.Fatal(err)
			}
		}
		for _, h := range heads {
			var got samples.Points
			var err error
			if len(h.Series) > 0 {
				got, err = new(samples.Decoder).Decode(&h.Series[0], h.From, h.To)
			}
			if want := upstream.Tail.Between(h.From, h.To); err != nil || !slices.Equal(got.T, want.T) || !slices.Equal(got.V, want.V) {
				t.Fatalf("the head up to %d has %v, %v; want %v", h.To, got, err, want)
			}
		}
	})
}

func TestAHeadStaysSmallAsItAdvances(t *testing.T) {
	const cycle, lateness, slack = 9 * time.Second, time.Minute, 2 * time.Minute
	start, fleet := time.Unix(1_772_366_400, 0), synth.NewFleet(synth.Shape{Services: 3, Pods: 2, Routes: 2})
	end, all := start.Add(3*time.Hour), make([]samples.Series, len(fleet.Series))
	for i := range all {
		all[i].Labels = labelset.FromLabels(fleet.Series[i])
	}
	for at := start; at.Before(end); at = at.Add(synth.Interval) {
		fleet.Scrape(at.UnixMilli(), func(i int, t int64, v float64) { all[i].Tail.Add(t, v) })
	}
	all = slices.DeleteFunc(all, func(s samples.Series) bool { return s.Labels.Get("__name__") != "http_requests_total" })
	for window, most := range map[time.Duration]float64{5 * time.Minute: 10.5, time.Hour: 3} {
		h, bytes, held := NewHead(start.UnixMilli()), 0.0, 0.0
		for now := start.Add(window + slack); now.Before(end); now = now.Add(cycle) {
			var err error
			if h, err = h.Advance(all, now.Add(-window-slack).UnixMilli(), now.Add(-lateness).UnixMilli(), now.UnixMilli()); err != nil {
				t.Fatal(err)
			}
			bytes, held = bytes+float64(h.Bytes), held+float64(len(all))*float64((window+slack)/synth.Interval)
		}
		if bytes/held > most {
			t.Errorf("for a window of %v a sample takes %.2f bytes, want at most %v", window, bytes/held, most)
		}
	}
}
