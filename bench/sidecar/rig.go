// Package sidecar times the real asapd binary in front of a real Prometheus, beside VictoriaMetrics.
package sidecar

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/equal"
	"github.com/asapd/asapd/internal/realprom"
	"github.com/asapd/asapd/internal/sidecar"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/synth"
	"github.com/asapd/asapd/ir"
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
	binary, err := realprom.Binary("ASAPD_PROMETHEUS3")
	if err != nil {
		return err
	}
	if r.dir, err = os.MkdirTemp("", "asapd-bench"); err != nil {
		return err
	}
	ctx, r.stop = context.WithCancel(ctx)
	if r.binary, err = realprom.Build(ctx, r.dir); err != nil {
		return err
	}
	if r.prometheus, err = realprom.Prometheus(ctx, binary, r.dir, "", "--query.timeout=10m"); err != nil {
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
	if _, err = realprom.Until(ctx, 10*time.Minute, "the backfill", func() bool { return status(ctx, p).Backfilled }); err != nil {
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

func status(ctx context.Context, p *realprom.Process) (s sidecar.Status) {
	if body, err := realprom.Get(ctx, p.URL+"/asap/api/status"); err == nil {
		_ = json.Unmarshal(body, &s) // an empty status only keeps the caller waiting
	}
	return s
}

// lastHours returns the benchmark's range, as it was some steps ago.
func lastHours(now time.Time, stepsAgo int) series.Grid {
	end := now.Truncate(step).Add(-time.Duration(stepsAgo) * step)
	return series.NewGrid(end.Add(-span).UnixMilli(), end.UnixMilli(), step.Milliseconds())
}

func address(base, query string, g series.Grid) string {
	if g.Len == 1 {
		return base + "/api/v1/query?" + url.Values{"query": {query}, "time": {prom.Seconds(g.Start)}}.Encode()
	}
	return base + "/api/v1/query_range?" + url.Values{"query": {query}, "start": {prom.Seconds(g.Start)}, "end": {prom.Seconds(g.End())}, "step": {"30"}}.Encode()
}

// client times requests up to their last byte. It is for one goroutine.
type client struct {
	body   bytes.Buffer
	header http.Header
	gzip   bool
}

var transport = &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 256, ReadBufferSize: 1 << 16}

func (c *client) get(ctx context.Context, address string) (time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, err
	}
	if c.body.Reset(); c.gzip {
		request.Header.Set("Accept-Encoding", "gzip")
	}
	began := time.Now()
	resp, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if _, err = c.body.ReadFrom(resp.Body); err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %.300s", resp.Status, &c.body)
	}
	c.header = resp.Header
	return time.Since(began), err
}

// fromStates is get, and fails unless the answer was exact and wholly from states.
func (c *client) fromStates(ctx context.Context, address string) (time.Duration, error) {
	took, err := c.get(ctx, address)
	if h := c.header; err == nil && (h.Get("X-Asap-Source") != "state" || h.Get("X-Asap-Guarantee") != "exact") {
		err = fmt.Errorf("%s came from %s, %s: %s", address, h.Get("X-Asap-Source"), h.Get("X-Asap-Guarantee"), h.Get("X-Asap-Reason"))
	}
	return took, err
}

func (c *client) vector(grid series.Grid) (series.Vector, error) {
	var answer struct{ Data json.RawMessage }
	if err := json.Unmarshal(c.body.Bytes(), &answer); err != nil {
		return series.Vector{}, err
	}
	return prom.ParseData(answer.Data, grid)
}

// agree times Prometheus on a sealed grid, and fails unless asapd gives the same answer from states.
func agree(ctx context.Context, prometheus, asapd *realprom.Process, query string, grid series.Grid) (time.Duration, error) {
	var ours, theirs client
	_, oursErr := ours.fromStates(ctx, address(asapd.URL, query, grid))
	took, err := bestOf(func() (time.Duration, error) { return theirs.get(ctx, address(prometheus.URL, query, grid)) })
	if err := errors.Join(oursErr, err); err != nil {
		return 0, err
	}
	got, gotErr := ours.vector(grid)
	want, wantErr := theirs.vector(grid)
	lowered, err := promql.Lower(query, promql.Options{})
	if err := errors.Join(gotErr, wantErr, err); err != nil {
		return 0, err
	}
	if _, err := equal.For(lowered.Root, ir.Guarantee{}).Compare(got, want); err != nil || len(want.Series) == 0 {
		return 0, fmt.Errorf("%s has %d series, and differs from Prometheus's answer: %w", query, len(want.Series), err)
	}
	return took, nil
}

// bestOf returns the least of up to three timings; fewer if they take long.
func bestOf(f func() (time.Duration, error)) (best time.Duration, err error) {
	best = math.MaxInt64
	for i, spent := 0, time.Duration(0); i < 3 && spent < 3*time.Second && err == nil; i++ {
		var took time.Duration
		took, err = f()
		best, spent = min(best, took), spent+took
	}
	return best, err
}

func median(n int, f func(i int) (time.Duration, error)) (time.Duration, error) {
	all := make([]time.Duration, n)
	for i := range all {
		var err error
		if all[i], err = f(i); err != nil {
			return 0, err
		}
	}
	slices.Sort(all)
	return all[n/2], nil
}

func geometricMean(all []time.Duration) time.Duration {
	sum := 0.0
	for _, d := range all {
		sum += math.Log(float64(d))
	}
	return time.Duration(math.Exp(sum / float64(len(all))))
}

func ms(d time.Duration) string {
	return strconv.FormatFloat(d.Seconds()*1000, 'f', 3-min(3, len(strconv.Itoa(int(d.Milliseconds())))), 64)
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

// cpu returns the processor time that a process has used. It and peakMB read Linux's /proc.
func cpu(p *realprom.Process) time.Duration {
	stat, _ := os.ReadFile(fmt.Sprint("/proc/", p.PID(), "/stat")) // elsewhere, this gives 0
	const userTicks, tick = 13, 10 * time.Millisecond
	fields := strings.Fields(string(stat))
	if len(fields) <= userTicks+1 {
		return 0
	}
	user, _ := strconv.Atoi(fields[userTicks])
	system, _ := strconv.Atoi(fields[userTicks+1])
	return time.Duration(user+system) * tick
}

func peakMB(p *realprom.Process) float64 {
	report, _ := os.ReadFile(fmt.Sprint("/proc/", p.PID(), "/status")) // likewise
	if m := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(report); m != nil {
		kB, _ := strconv.ParseFloat(string(m[1]), 64)
		return kB * 1024 / 1e6
	}
	return math.NaN()
}
