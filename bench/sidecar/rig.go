// Package sidecar times the real asapd binary in front of a real Prometheus, beside VictoriaMetrics.
package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

const (
	history = 6 * time.Hour
	span    = 5 * time.Hour
	step    = 30 * time.Second
)

// Rig is the servers that most benchmarks share: loaded when first needed, and then kept ingesting.
type Rig struct {
	dir, binary          string
	prometheus, victoria *realprom.Process // the second only if ASAPD_VICTORIAMETRICS is set
	stop                 context.CancelFunc
	ingest               chan error
	baseline             map[string]time.Duration // Prometheus's time for each query
}

func (r *Rig) start(ctx context.Context) (err error) {
	if r.prometheus != nil {
		select {
		case err = <-r.ingest:
		default:
		}
		return err
	}
	ctx, r.stop = context.WithCancel(ctx)
	if err := r.startEmpty(ctx, "--query.timeout=10m"); err != nil {
		return err
	}
	loader := &realprom.Loader{Fleet: synth.NewFleet(synth.Benchmark), URLs: []string{r.prometheus.URL + "/api/v1/write"}, Next: time.Now().Add(-history).Truncate(synth.Interval)}
	if victoria := os.Getenv("ASAPD_VICTORIAMETRICS"); victoria != "" {
		address, err := realprom.FreeAddress()
		if err != nil {
			return err
		}
		if r.victoria, err = realprom.Run(ctx, r.dir, address, "/health", victoria, "-httpListenAddr="+address, "-storageDataPath="+filepath.Join(r.dir, "vm"),
			"-search.maxQueryDuration=10m"); err != nil {
			return err
		}
		loader.URLs = append(loader.URLs, r.victoria.URL+"/api/v1/write")
	}
	if err := errors.Join(loader.Until(ctx, time.Now()), loader.Until(ctx, time.Now())); err != nil {
		return err
	}
	r.ingest, r.baseline = make(chan error, 1), map[string]time.Duration{}
	go func() { r.ingest <- loader.Live(ctx) }()
	return settle(ctx, r.prometheus, r.victoria)
}

// startEmpty builds asapd, and starts a Prometheus that has no samples.
func (r *Rig) startEmpty(ctx context.Context, flags ...string) error {
	binary, err := realprom.Binary("ASAPD_PROMETHEUS3")
	if err != nil {
		return err
	}
	r.dir, err = os.MkdirTemp("", "asapd-bench")
	if err != nil {
		return err
	}
	r.binary, err = realprom.Build(ctx, r.dir)
	if err != nil {
		return err
	}
	r.prometheus, err = realprom.Prometheus(ctx, binary, r.dir, "", flags...)
	return err
}

// settle waits until the servers have stopped compacting what was loaded.
func settle(ctx context.Context, servers ...*realprom.Process) error {
	busy := func() (total time.Duration) {
		for _, p := range servers {
			if p != nil {
				total += cpu(p)
			}
		}
		return total
	}
	_, err := realprom.Until(ctx, 10*time.Minute, "the servers to go idle", func() bool {
		before := busy()
		time.Sleep(3 * time.Second)
		return busy()-before < 200*time.Millisecond
	})
	return err
}

// Close stops the servers and removes their files.
func (r *Rig) Close() {
	if r.stop != nil {
		r.stop()
	}
	for _, p := range []*realprom.Process{r.prometheus, r.victoria} {
		if p != nil {
			p.Kill()
		}
	}
	if r.dir != "" {
		_ = os.RemoveAll(r.dir) // it is in the temporary folder
	}
	*r = Rig{}
}

// serve starts asapd on a workload file's text, and waits until it is backfilled.
func (r *Rig) serve(ctx context.Context, workload string, args ...string) (*realprom.Process, time.Duration, error) {
	file := filepath.Join(r.dir, "workload.yaml")
	if err := os.WriteFile(file, []byte(workload), 0o600); err != nil {
		return nil, 0, err
	}
	began := time.Now()
	p, err := realprom.Serve(ctx, r.binary, r.dir, append(args, file, "--upstream", r.prometheus.URL)...)
	if err != nil {
		return nil, 0, err
	}
	if _, err = realprom.Until(ctx, 10*time.Minute, "the backfill", func() bool { return statusOf(ctx, p).Settled }); err != nil {
		p.Kill()
	}
	return p, time.Since(began), err
}

func workloadOf(span time.Duration, queries ...string) string {
	text := "queries:\n"
	for _, q := range queries {
		text += fmt.Sprintf("  - {promql: %q, every: 30s, range: %s, step: 30s}\n", q, span)
	}
	return strings.ReplaceAll(text, "range: 0s, step: 30s", "range: 0")
}

func panelQueries() (all []string) {
	for _, p := range synth.Panels {
		all = append(all, p.Query)
	}
	return all
}

func statusOf(ctx context.Context, p *realprom.Process) (s status.Status) {
	if body, err := realprom.Get(ctx, p.URL+"/asap/api/status"); err == nil {
		_ = json.Unmarshal(body, &s) // an empty status only keeps the caller waiting
	}
	return s
}
