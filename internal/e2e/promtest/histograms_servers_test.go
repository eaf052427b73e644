//go:build servers

package promtest

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/testkit/realprom"
)

// realLatencies starts a Prometheus that has nothing but the rough latencies.
func realLatencies(t *testing.T, variable string, flags ...string) *upstream {
	t.Helper()
	p := startPrometheus(t, variable, "", flags...)
	u := &upstream{clock: newClock(time.Now().Truncate(step).Add(-23 * time.Second)), transport: http.DefaultTransport, feed: coverage.Pull}
	u.url, _ = url.Parse(p.URL)
	all := roughLatencies(u.now().Add(-90*time.Minute), u.now())
	for from := u.now().Add(-2 * time.Hour); from.Before(u.now()); from = from.Add(10 * time.Minute) {
		var batch []prompb.TimeSeries
		for _, s := range all {
			if variable == "ASAPD_PROMETHEUS2" && s.labels.Get("__name__") != "latency" {
				continue
			}
			for _, one := range s.samples {
				if one.time < from.UnixMilli() || one.time >= from.Add(10*time.Minute).UnixMilli() {
					continue
				}
				written := prompb.TimeSeries{Labels: prompb.FromLabels(s.labels, nil)}
				if one.histogram != nil {
					written.Histograms = []prompb.Histogram{prompb.FromFloatHistogram(one.time, one.histogram)}
				} else {
					written.Samples = []prompb.Sample{{Timestamp: one.time, Value: one.value}}
				}
				batch = append(batch, written)
			}
		}
		if err := realprom.Write(t.Context(), p.URL+"/api/v1/write", batch); err != nil {
			t.Fatal(err)
		}
	}
	return u
}

func TestNativeHistogramsEqualRealPrometheus(t *testing.T) {
	checkHistograms(t, realLatencies(t, "ASAPD_PROMETHEUS3"))
}

func TestAnOlderPrometheusEvaluatesItsOwnHistograms(t *testing.T) {
	u := realLatencies(t, "ASAPD_PROMETHEUS2", "--enable-feature=native-histograms")
	got := serving(t, u, asked(time.Hour, nativeP99)).expect("upstream", u.last(nativeP99, time.Hour))
	if !strings.Contains(string(got.Data), "values") {
		t.Errorf("the answer is %.200s", got.Data)
	}
}
