package promtest

import (
	"bytes"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/workload"
)

func (r *rig) metricsPage() string {
	page := httptest.NewRecorder()
	r.api.ServeHTTP(page, httptest.NewRequestWithContext(r.t.Context(), http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

func (r *rig) metric(name string) float64 {
	r.t.Helper()
	m := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (.*)$`).FindStringSubmatch(r.metricsPage())
	if m == nil {
		r.t.Fatalf("/metrics has no %s", name)
	}
	value, _ := strconv.ParseFloat(m[1], 64)
	return value
}

func logTo(buffer *bytes.Buffer) *slog.Logger { return slog.New(slog.NewTextHandler(buffer, nil)) }

// swapNeighbours changes the upstream's past in a way that no digest shows: pairs of samples in the same minute swap their values.
func swapNeighbours(u *upstream) {
	u.storage.Rewrite(func(_ labels.Labels, p samples.Points) samples.Points {
		values := slices.Clone(p.V)
		for i := 0; i+1 < len(values) && p.T[i] < u.now().Add(-20*time.Minute).UnixMilli(); i += 3 {
			if (p.T[i]-1)/60_000 == (p.T[i+1]-1)/60_000 {
				values[i], values[i+1] = values[i+1], values[i]
			}
		}
		return samples.Points{T: p.T, V: values}
	})
}

func TestAuditWithdrawsAndRebuilds(t *testing.T) { eachFeed(t, checkAuditWithdrawsAndRebuilds) }

func checkAuditWithdrawsAndRebuilds(t *testing.T, feed coverage.Feed) {
	t.Helper()
	for _, q := range []string{requestRate, `sum(topk(2, ` + requestRate + `)) - 1`, `sum(increase(http_requests_total[45m]))`} {
		var log bytes.Buffer
		u := simulated(steadyFleet, history).fedBy(feed)
		r := newRig(t, u, server.Config{Workload: asked(time.Hour, q), Log: logTo(&log)})
		r.backfill()
		r.expect("state", u.last(q, time.Hour))
		r.run(6 * time.Second)
		if r.metric(`asapd_audits_total{result="equal"}`) != 1 || r.metric("asapd_state_withdrawals_total") != 0 {
			t.Fatalf("%s: a right answer did not pass its audit:\n%s", q, &log)
		}
		swapNeighbours(u)
		for i := 0; i < 10 && r.metric("asapd_state_withdrawals_total") == 0; i++ {
			r.ask(u.last(q, time.Hour))
			r.run(6 * time.Second)
		}
		if r.metric(`asapd_audits_total{result="different"}`) != 1 || !strings.Contains(log.String(), "withdrawn") {
			t.Fatalf("%s: the change went unnoticed:\n%s", q, &log)
		}
		r.settle()
		r.expect("state", u.last(q, time.Hour))
	}
}

func TestAQueryThatKeepsDifferingIsForwarded(t *testing.T) {
	u := simulated(steadyFleet, history)
	honest := u.transport
	u.transport = roundTripper(func(r *http.Request) (*http.Response, error) { // its queries disagree with its samples
		if body := formOf(r); strings.HasPrefix(body.Get("query"), requestRate) {
			body.Set("query", "2 * "+body.Get("query"))
			r = withForm(r, body)
		}
		return honest.RoundTrip(r)
	})
	r := serving(t, u, asked(time.Hour, requestRate))
	for range 2 {
		r.ask(u.last(requestRate, time.Hour))
		r.run(12 * time.Second)
	}
	reasonHas(t, r.expect("upstream", u.last(requestRate, time.Hour)), "audits")
}

func TestShadowForwardsAndCompares(t *testing.T) {
	u := simulated(steadyFleet, history)
	r := newRig(t, u, server.Config{Workload: asked(time.Hour, requestRate), Shadow: true})
	r.backfill()
	reasonHas(t, r.expect("upstream", u.last(requestRate, time.Hour)), "shadow")
	if r.run(6 * time.Second); r.metric(`asapd_audits_total{result="equal"}`) != 1 {
		t.Error("nothing was compared")
	}
	r.expect("upstream", u.last(`count(service_info)`, time.Hour))
	verdict := r.sidecar.Status().Shadow
	if verdict.Requests != 2 || verdict.Served != 1 || verdict.SecondsWithStates == 0 || r.metric("asapd_shadow_served_total") != 1 {
		t.Errorf("of a planned request and another, the verdict is %+v", verdict)
	}
}

func TestAnExplosionEvictsWhatExploded(t *testing.T) {
	u, memory := simulated(steadyFleet, history), synth.Panels[3].Query
	w := asked(time.Hour, `sum by (pod) (rate(http_requests_total[5m]))`, memory)
	w.Memory = new(int64(1 << 20))
	r := serving(t, u, w)
	r.expect("state", u.last(w.Queries[0].Text, time.Hour))
	var burst []int
	for i := range 4000 {
		burst = append(burst, u.addSeries("http_requests_total", "pod", fmt.Sprint("burst-", i)))
	}
	for range 12 {
		for _, s := range burst {
			u.storage.Append(s, u.now().UnixMilli(), 1)
		}
		if r.run(synth.Interval); r.sidecar.Status().Bytes > *w.Memory {
			t.Fatalf("the states take %d bytes", r.sidecar.Status().Bytes)
		}
	}
	r.settle()
	r.expect(missed, u.last(w.Queries[0].Text, time.Hour))
	r.expect("state", u.last(memory, time.Hour))
	if r.metric("asapd_state_evictions_total") == 0 {
		t.Error("no eviction was counted")
	}
}

func TestAPanicForwards(t *testing.T) {
	u := simulated(steadyFleet, history).fedBy(coverage.PushDown)
	r := serving(t, u, asked(time.Hour, requestRate))
	honest, once := u.transport, true
	u.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if once {
			once = false
			panic("while stitching")
		}
		return honest.RoundTrip(r)
	})
	reasonHas(t, r.expect("upstream", u.last(requestRate, 2*time.Hour)), "internal error")
}

func openDir(t *testing.T, path string, log *slog.Logger) *datadir.Dir {
	t.Helper()
	dir, err := datadir.Open(path, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dir.Close() })
	return dir
}

func blockFiles(t *testing.T, dir string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "states", "*", "[0-9]*"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no blocks were written: %v", err)
	}
	return files
}

func TestRestart(t *testing.T) { eachFeed(t, checkRestart) }

func checkRestart(t *testing.T, feed coverage.Feed) {
	t.Helper()
	var log bytes.Buffer
	u := simulated(roughFleet, history).fedBy(feed)
	config := server.Config{Workload: asked(2*time.Hour, requestRate), Dir: openDir(t, t.TempDir(), logTo(&log)), Log: logTo(&log)}
	newRig(t, u, config).backfill()
	end := u.now().Truncate(step).Add(-2 * time.Minute)
	sealed := between(requestRate, end.Add(-110*time.Minute), end, step)
	restartWithoutUpstream := func(config server.Config) *rig {
		u.down.Store(true)
		defer u.down.Store(false)
		r := newRig(t, u, config)
		r.run(time.Second)
		return r
	}
	if _, err := datadir.Open(config.Dir.Path, logTo(&log)); err == nil || !strings.Contains(err.Error(), "another asapd") {
		t.Errorf("a second process on the directory: %v", err)
	}

	r := restartWithoutUpstream(config)
	r.expect("state", sealed)
	shown := r.sidecar.Status()
	restored := slices.ContainsFunc(shown.States, func(s status.State) bool {
		return slices.ContainsFunc(s.Timeline, func(part status.Stretch) bool {
			return part.Status == "sealed" && part.From.UnixMilli() <= sealed.Grid.Start && !part.To.Before(end)
		})
	})
	if !restored || shown.Bytes == 0 || shown.Backfilled {
		t.Errorf("the status should show what was restored, and that it is not current: %+v", shown)
	}

	for _, other := range []server.Config{{Tenant: "b"}, {Credentials: "b"}} {
		other.Workload, other.Dir = config.Workload, config.Dir
		restartWithoutUpstream(other).expect("upstream", sealed)
	}

	files := blockFiles(t, config.Dir.Path)
	whole, _ := os.ReadFile(files[1])
	foreign := filepath.Join(filepath.Dir(files[0]), "notes.txt")
	for name, content := range map[string][]byte{files[1]: whole[:len(whole)/2], files[0]: whole, foreign: []byte("mine")} {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r = restartWithoutUpstream(config)
	if got := r.ask(sealed); got.source() == "state" {
		t.Error("torn blocks were served")
	}
	if aside, _ := os.ReadDir(filepath.Join(config.Dir.Path, "aside")); len(aside) != 3 || strings.Count(log.String(), "was set aside") != 3 {
		t.Errorf("set aside: %v\n%s", aside, &log)
	}
	r.run(20 * time.Second)
	r.settle()
	r.expect("state", u.last(requestRate, 2*time.Hour))
}

func TestADiskThatCannotBeWrittenDegradesToMemory(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("there is no /dev/full")
	}
	var log bytes.Buffer
	u, dir := simulated(steadyFleet, history), openDir(t, t.TempDir(), logTo(&log))
	r := newRig(t, u, server.Config{Workload: asked(time.Hour, requestRate), Dir: dir, Log: logTo(&log)})
	if err := os.Symlink("/dev/full", filepath.Join(dir.Path, "plan.tmp")); err != nil {
		t.Fatal(err)
	}
	r.backfill()
	r.expect("state", u.last(requestRate, time.Hour))
	if !strings.Contains(log.String(), "no space left") || r.metric("asapd_save_failures_total") == 0 {
		t.Errorf("the log says:\n%s", &log)
	}
	if r.run(time.Minute); !strings.Contains(log.String(), "can be written again") {
		t.Errorf("the log says:\n%s", &log)
	}
	blockFiles(t, dir.Path)
}

// TestReleasedFormatsOpen reads what version 1 wrote. Those files are never regenerated: a change
// that breaks this test needs a migration.
func TestReleasedFormatsOpen(t *testing.T) {
	u := simulated(steadyFleet, 8*time.Hour).fedBy("")
	queries := []string{requestRate, `sum(increase(http_requests_total{pod="svc-0-0",status="500"}[3h]))`}
	planFile, err := os.ReadFile("testdata/v1/plan.json")
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, u, server.Config{PlanFile: planFile})
	r.backfill()
	for _, q := range queries {
		r.expect("state", u.last(q, 20*time.Minute))
	}

	var log bytes.Buffer
	stored, _ := fs.Sub(os.DirFS("testdata/v1"), "data")
	path := t.TempDir()
	if err := os.CopyFS(path, stored); err != nil {
		t.Fatal(err)
	}
	u.down.Store(true)
	r = newRig(t, u, server.Config{PlanFile: planFile, Dir: openDir(t, path, logTo(&log))})
	r.run(time.Second)
	end := u.now().Truncate(step).Add(-2 * time.Minute)
	for _, q := range queries {
		r.expect("state", between(q, end.Add(-15*time.Minute), end, step))
	}
	if log.Len() > 0 || len(blockFiles(t, path)) != len(blockFiles(t, "testdata/v1/data")) {
		t.Errorf("not everything was opened:\n%s", &log)
	}
}

func TestOurOwnDashboardAndAlertsReadMetricsThatExist(t *testing.T) {
	w, err := workload.Load(os.DirFS("../../../deploy"), "dashboard.json", "alerts.yaml")
	if err != nil || len(w.Queries) < 10 || len(w.Skipped) > 0 {
		t.Fatalf("got %+v, %v", w, err)
	}
	r := serving(t, simulated(steadyFleet, time.Hour), asked(0))
	for _, q := range w.Queries {
		if _, err := (&planner.Planner{}).Lower(q, strings.ReplaceAll(q.Text, "$__rate_interval", "1m")); err != nil {
			t.Errorf("%s: %v", q.Text, err)
		}
		for _, name := range regexp.MustCompile(`asapd_\w+`).FindAllString(q.Text, -1) {
			if !strings.Contains(r.metricsPage(), "\n"+name) {
				t.Errorf("/metrics has no %s", name)
			}
		}
	}
}
