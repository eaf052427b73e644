package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// Upkeep measures what keeping the states current costs Prometheus, and what forwarding adds.
func (r *Rig) Upkeep(ctx context.Context, _ string, out io.Writer) error {
	const watch = 45 * time.Second // three scrapes, five cycles
	if err := r.start(ctx); err != nil {
		return err
	}
	share := func(p *realprom.Process, before time.Duration) float64 { return 100 * ratio(cpu(p)-before, watch) }
	before := cpu(r.prometheus)
	sleep(ctx, watch)
	alone := share(r.prometheus, before)
	asapd, _, err := r.serve(ctx, workloadOf(span, panelQueries()...))
	if err != nil {
		return err
	}
	defer asapd.Kill()
	before, ownBefore := cpu(r.prometheus), cpu(asapd)
	sleep(ctx, watch)
	with := share(r.prometheus, before)
	fmt.Fprintf(out, "Prometheus uses %.1f%% of a core alone and %.1f%% with asapd, which costs it %.1f%%; asapd uses %.1f%%\n", alone, with, with-alone, share(asapd, ownBefore))

	const onlyForUpstream = "&lookback_delta=5m"
	var c client
	var took [2]time.Duration
	for i, base := range []string{r.prometheus.URL, asapd.URL} {
		if took[i], err = median(1001, func(int) (time.Duration, error) {
			return c.get(ctx, address(base, "service_info", series.Instant(time.Now().UnixMilli()))+onlyForUpstream)
		}); err != nil {
			return err
		}
	}
	if source := c.header.Get("X-Asap-Source"); source != "upstream" {
		return fmt.Errorf("the query that was to be forwarded has the source %q", source)
	}
	_, err = fmt.Fprintf(out, "a small query takes %s ms directly and %s ms forwarded: forwarding adds %s ms\n",
		ms(took[0]), ms(took[1]), ms(took[1]-took[0]))
	return err
}

// Load keeps 200 clients asking for five minutes.
func (r *Rig) Load(ctx context.Context, _ string, out io.Writer) error {
	const clients, length = 200, 5 * time.Minute
	if err := r.start(ctx); err != nil {
		return err
	}
	asapd, _, err := r.serve(ctx, workloadOf(span, panelQueries()...))
	if err != nil {
		return err
	}
	defer asapd.Kill()
	var answers, fromStates atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(length)
	for i := range clients {
		group.Go(func() error {
			var c client
			for n := i; time.Now().Before(end); n++ {
				if _, err := c.get(ctx, address(asapd.URL, synth.Panels[n%len(synth.Panels)].Query, lastHours(time.Now(), 0))); err != nil {
					return err
				}
				if answers.Add(1); c.header.Get("X-Asap-Source") == "state" {
					fromStates.Add(1)
				}
				sleep(ctx, 200*time.Millisecond) // a browser has to draw the answer
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%d clients for %v: %d answers, %d of them from states, no error; peak resident memory %.0f MB\n",
		clients, length, answers.Load(), fromStates.Load(), peakMB(asapd))
	return err
}

// Learning starts asapd without a workload under a dashboard that refreshes every five seconds.
// As in Grafana, a refresh abandons the panels that are still loading.
func (r *Rig) Learning(ctx context.Context, _ string, out io.Writer) error {
	const refresh, patience = 5 * time.Second, 10 * time.Minute
	if err := r.start(ctx); err != nil {
		return err
	}
	asapd, err := realprom.Serve(ctx, r.binary, r.dir, "--upstream", r.prometheus.URL)
	if err != nil {
		return err
	}
	defer asapd.Kill()
	for began := time.Now(); time.Since(began) < patience && ctx.Err() == nil; {
		round, cancel := context.WithTimeout(ctx, refresh)
		var group errgroup.Group
		for _, p := range synth.Panels {
			group.Go(func() error {
				return failure(new(client).fromStates(round, address(asapd.URL, p.Query, lastHours(time.Now(), 0))))
			})
		}
		err := group.Wait()
		if err != nil {
			<-round.Done()
		}
		if cancel(); err == nil {
			_, err = fmt.Fprintf(out, "all eight panels come from states %.0f s after the start\n", time.Since(began).Seconds())
			return err
		}
	}
	return errors.New("the panels were not learned")
}

// Explosion multiplies the series by ten under a small budget.
func (r *Rig) Explosion(ctx context.Context, _ string, out io.Writer) error {
	const budgetMB, length = 64, 150 * time.Second // long enough for the new plan that follows an eviction
	if err := r.start(ctx); err != nil {
		return err
	}
	asapd, _, err := r.serve(ctx, workloadOf(span, panelQueries()...), "--memory", fmt.Sprint(budgetMB, "MB"))
	if err != nil {
		return err
	}
	defer asapd.Kill()
	before, shape := statusOf(ctx, asapd), synth.Benchmark
	shape.Pods *= 9
	burst := realprom.Loader{
		Fleet: synth.NewFleet(shape), URLs: []string{r.prometheus.URL + "/api/v1/write"}, Next: time.Now().Truncate(synth.Interval),
		Relabel: func(l labels.Labels) labels.Labels {
			if !l.Has("pod") {
				return labels.EmptyLabels()
			}
			return labels.NewBuilder(l).Set("pod", "new-"+l.Get("pod")).Labels()
		},
	}
	during, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	if err := burst.Live(during); err != nil {
		return err
	}
	after := statusOf(ctx, asapd)
	_, err = fmt.Fprintf(out, "ten times the series with --memory %dMB: peak resident memory %.0f MB, the bound being %.0f MB; %d states took %.0f MB, and now %d take %.0f MB\n",
		budgetMB, peakMB(asapd), 1.3*budgetMB+150, len(before.States), float64(before.Bytes)/1e6,
		len(slices.DeleteFunc(after.States, func(s status.State) bool { return s.Bytes == 0 })), float64(after.Bytes)/1e6)
	return err
}
