//go:build servers

package rules

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

func TestRulesInRealPrometheus(t *testing.T) {
	for _, variable := range []string{"ASAPD_PROMETHEUS3", "ASAPD_PROMETHEUS2"} {
		t.Run(variable, func(t *testing.T) {
			dir := t.TempDir()
			s, address := start(t, variable, dir)
			profile, err := s.Probe(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			long := exportOf(t, profile, panels(30*time.Second, longQueries...))
			check(t, filepath.Join(dir, "long.yml"), long)
			times := s.run(t, long.Groups, 210*time.Minute) // three hours are too long to wait for
			for _, original := range longQueries {
				q := long.query(t, original)
				if slices.Contains(q.Differs, "it leaves out a sample that lies exactly on the start of its window") {
					original = strings.ReplaceAll(original, "[3h]", "[2h59m59s999ms]")
				}
				if grid := times[q.Group]; compare(t, s.Client, original, q.Rewritten, grid.Slice(grid.Len-6, grid.Len), 0) == 0 {
					t.Errorf("%s has no series", original)
				}
			}

			short := exportOf(t, profile, panels(time.Second, shortQueries()...))
			check(t, filepath.Join(dir, "rules.yml"), short)
			reload(t, address)
			evaluated := map[string]series.Grid{}
			for _, original := range shortQueries() {
				q := short.query(t, original)
				if evaluated[q.Group].Len == 0 {
					evaluated[q.Group] = s.evaluation(t, q.Group)
				}
				if compare(t, s.Client, original, q.Rewritten, evaluated[q.Group], 0) == 0 && !strings.Contains(original, ">") {
					t.Errorf("%s has no series", original)
				}
			}
		})
	}
}

// start returns a Prometheus that reads rules.yml once it is reloaded. Its samples reach some minutes
// ahead, so that none arrives after a rule has run.
func start(t *testing.T, variable, dir string) (_ server, address *url.URL) {
	t.Helper()
	binary, err := realprom.Binary(variable)
	if err != nil {
		t.Fatal(err)
	}
	config := fmt.Sprintf("rule_files: [%q]\nstorage: {tsdb: {out_of_order_time_window: 1d}}\n", filepath.Join(dir, "rules*.yml"))
	p, err := realprom.Prometheus(t.Context(), binary, dir, config, "--web.enable-lifecycle")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	now, write := time.Now().Truncate(synth.Interval), p.URL+"/api/v1/write"
	loader := &realprom.Loader{Fleet: synth.NewFleet(roughFleet), URLs: []string{write}, Next: now.Add(-4 * time.Hour)}
	address, err = url.Parse(p.URL)
	if err := errors.Join(err, loader.Until(t.Context(), now.Add(5*time.Minute))); err != nil {
		t.Fatal(err)
	}
	return server{prom.NewClient(address, http.DefaultTransport), now, func(set labelset.Set, from, step int64, values []float64) {
		one := prompb.TimeSeries{Labels: prompb.FromLabels(set.Labels(), nil)}
		for i, v := range values {
			one.Samples = append(one.Samples, prompb.Sample{Timestamp: from + int64(i)*step, Value: v})
		}
		if err := realprom.Write(t.Context(), write, []prompb.TimeSeries{one}); err != nil {
			t.Fatal(err)
		}
	}}, address
}

// check writes an export, and fails unless promtool accepts it.
func check(t *testing.T, path string, x exported) {
	t.Helper()
	promtool, err := realprom.Binary("ASAPD_PROMTOOL")
	if err := errors.Join(err, os.WriteFile(path, []byte(x.text), 0o600)); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), promtool, "check", "rules", "--lint-fatal", path).CombinedOutput()
	if err != nil || !strings.Contains(string(out), fmt.Sprintf("SUCCESS: %d rules found", len(x.rules()))) {
		t.Fatalf("%v: %s", err, out)
	}
}

func reload(t *testing.T, address *url.URL) {
	t.Helper()
	resp, err := http.Post(address.JoinPath("/-/reload").String(), "", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("the rules are not loaded: %s", resp.Status)
	}
}

// evaluation returns a time at which the server has evaluated all of a group: the one before the
// latest that its first rule, which it is named after, has recorded.
func (s server) evaluation(t *testing.T, group string) series.Grid {
	t.Helper()
	var seen []int64
	if _, err := realprom.Until(t.Context(), time.Minute, "two evaluations of "+group, func() bool {
		first := strings.TrimPrefix(group, "asapd ")
		for _, ago := range []time.Duration{2 * time.Second, 0} {
			r, err := s.Query(t.Context(), "max(timestamp("+first+"))", series.Instant(time.Now().Add(-ago).UnixMilli()))
			if err == nil && len(r.Series) == 1 {
				seen = appendNew(seen, int64(math.Round(1000*r.Series[0].Values[0])))
			}
		}
		return len(seen) > 1
	}); err != nil {
		t.Fatal(err)
	}
	return series.Instant(slices.Min(seen))
}
