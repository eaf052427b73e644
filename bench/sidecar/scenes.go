package sidecar

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/engine/equal"
	"github.com/asapd/asapd/internal/testkit/grafanasim"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/ir"
)

// scene is one thing that a person does to each dashboard.
type scene struct {
	name        string
	after       time.Duration // the last scene began
	open        bool          // anew, so that all variables are asked for
	otherValues bool
	length      time.Duration // 0 for the saved range
	end         time.Time     // zero for the present
	width       int
}

// show is some scenes, one after another.
type show struct {
	*cluster
	out    io.Writer
	pages  map[*grafanasim.Dashboard]*grafanasim.Page
	began  time.Time
	ratios []float64
}

func (s *show) geometricMean() float64 {
	sum := 0.0
	for _, r := range s.ratios {
		sum += math.Log(r)
	}
	return math.Exp(sum / float64(len(s.ratios)))
}

func (s *show) play(ctx context.Context, scenes ...scene) error {
	for _, one := range scenes {
		sleep(ctx, time.Until(s.began.Add(one.after)))
		if err := s.playOne(ctx, one); err != nil {
			return fmt.Errorf("%s: %w", one.name, err)
		}
	}
	return nil
}

// playOne has no scrape arrive during a scene, and waits until asapd has seen the last, so that even
// the newest points of all answers must be equal.
func (s *show) playOne(ctx context.Context, one scene) error {
	s.ingest.Lock()
	defer s.ingest.Unlock()
	if _, err := realprom.Until(ctx, time.Minute, "a cycle", func() bool { return statusOf(ctx, s.asapd).AsOf.After(s.lastWrite) }); err != nil {
		return err
	}
	s.began = time.Now()
	if one.open {
		s.pages = map[*grafanasim.Dashboard]*grafanasim.Page{}
	}
	var ours, theirs, victorias time.Duration
	for _, d := range s.dashboards {
		page, err := browserOf(s.asapd).Update(ctx, d, one.view(d, s.pages[d]), s.pages[d])
		if err != nil {
			return err
		}
		s.pages[d] = page
		ours += page.Took
	}
	if err := s.waitForRest(ctx); err != nil {
		return err
	}
	sources := map[string]int{}
	for _, d := range s.dashboards {
		page := s.pages[d]
		oracle, err := browserOf(s.prometheus).Replay(ctx, page.Requests())
		if err != nil {
			return err
		}
		theirs += oracle.Took
		for i, got := range page.Exchanges {
			sources[cmp.Or(got.Header.Get("X-Asap-Source"), "upstream")]++
			if err := sameAnswer(got, oracle.Exchanges[i]); err != nil {
				return fmt.Errorf("%s, %s, %v, from %s: %w", d.Title, got.Title, got.Form, got.Header.Get("X-Asap-Source"), err)
			}
		}
		if s.victoria != nil {
			peer, err := browserOf(s.victoria).Replay(ctx, page.Requests())
			if err != nil {
				return err
			}
			victorias += peer.Took
		}
	}
	s.ratios = append(s.ratios, ratio(theirs, ours))
	fmt.Fprintf(s.out, "%-34s %13s %9s %6.1f× %12s ms  %d, %d, %d\n", one.name, ms(theirs), ms(ours), ratio(theirs, ours), ms(victorias),
		sources["state"], sources["mixed"], sources["upstream"])
	return nil
}

// waitForRest lets asapd finish what a scene has left it to do, which would slow Prometheus's turn.
func (s *show) waitForRest(ctx context.Context) error {
	sleep(ctx, time.Second)
	_, err := realprom.Until(ctx, time.Minute, "the backfill", func() bool {
		sleep(ctx, 100*time.Millisecond)
		return statusOf(ctx, s.asapd).Settled
	})
	return err
}

func browserOf(p *realprom.Process) grafanasim.Browser {
	return grafanasim.Browser{URL: p.URL, Transport: transport}
}

func (one scene) view(d *grafanasim.Dashboard, earlier *grafanasim.Page) grafanasim.View {
	end := cmp.Or(one.end, time.Now())
	view := grafanasim.View{From: end.Add(-cmp.Or(one.length, d.Range)), To: end, Width: one.width, ScrapeInterval: 30 * time.Second, Values: map[string][]string{}}
	if earlier == nil {
		return view
	}
	for name, choice := range earlier.Variables {
		view.Values[name] = choice.Selected
		if one.otherValues && len(choice.Options) > 1 && len(choice.Selected) > 0 {
			next := (slices.Index(choice.Options, choice.Selected[0]) + 1) % len(choice.Options)
			view.Values[name] = []string{choice.Options[next]}
		}
	}
	return view
}

func sameAnswer(got, want grafanasim.Exchange) error {
	if got.Status != want.Status {
		return fmt.Errorf("the status is %d, and Prometheus's %d", got.Status, want.Status)
	}
	if got.Status != http.StatusOK {
		return nil
	}
	if got.Path != grafanasim.RangePath && got.Path != grafanasim.InstantPath {
		var ours, theirs struct{ Data json.RawMessage }
		if err := errors.Join(json.Unmarshal(got.Body, &ours), json.Unmarshal(want.Body, &theirs)); err != nil || bytes.Equal(ours.Data, theirs.Data) {
			return err
		}
		return fmt.Errorf("%.300s is not %.300s", ours.Data, theirs.Data)
	}
	request, requestErr := promapi.ParseRequest(got.Form, got.Path == grafanasim.InstantPath, time.Time{})
	lowered, lowerErr := promql.Lower(request.Query, promql.Options{})
	ours, oursErr := parseAnswer(got.Body, request.Grid)
	theirs, theirsErr := parseAnswer(want.Body, request.Grid)
	if err := errors.Join(requestErr, lowerErr, oursErr, theirsErr); err != nil {
		return err
	}
	_, err := equal.For(lowered.Root, ir.Guarantee{}).Compare(ours, theirs)
	return err
}
