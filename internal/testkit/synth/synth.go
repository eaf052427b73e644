// Package synth makes up the metrics of a fleet of services, for the demo, the benchmarks and
// the tests. The same seed gives the same samples.
package synth

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
)

// Interval is how often the fleet is scraped.
const Interval = 15 * time.Second

// Shape is the size of a fleet.
type Shape struct {
	Services, Pods, Routes, Containers int // the last three for each of the one before, or each pod
	// Rough adds what makes real data hard: restarts, pods that come and go with and without stale
	// markers, missed scrapes, NaN, and samples exactly on the edges of windows.
	Rough bool
	Seed  uint64
}

// Benchmark is the fleet of the benchmark: 18,520 series.
var Benchmark = Shape{Services: 20, Pods: 25, Routes: 5, Containers: 5, Seed: 1}

var (
	routes   = []string{"/", "/pay", "/cart", "/search", "/login"}
	statuses = []string{"200", "404", "429", "500"}
	shares   = []float64{1, 0.06, 0.02, 0.03}
	bounds   = []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, math.Inf(1)}
	teams    = []string{"core", "growth", "data"}
)

// Exporter gives one scrape after another.
type Exporter interface {
	// Labels returns each series that it has had so far, by its number.
	Labels() []labels.Labels
	Interval() time.Duration
	// Scrape gives each series' sample for the interval that ends at a time, in milliseconds.
	Scrape(end int64, emit func(series int, t int64, v float64))
}

// Fleet is some services with their pods.
type Fleet struct {
	Series []labels.Labels
	shape  Shape
	random *rand.Rand
	values []float64
	pods   []pod
}

type pod struct {
	requests, buckets, memory, end int // where its kinds of series begin
	offset                         int64
	load                           float64
	away                           int // scrapes until it is back
}

// NewFleet returns a fleet before its first scrape.
func NewFleet(shape Shape) *Fleet {
	f := &Fleet{shape: shape, random: rand.New(rand.NewPCG(shape.Seed, 0))}
	add := func(name string, pairs ...string) {
		f.Series = append(f.Series, labels.FromStrings(append(pairs, "__name__", name)...))
	}
	for s := range shape.Services {
		add("service_info", "service", fmt.Sprint("svc-", s), "team", teams[s%len(teams)])
	}
	for i := range shape.Services * shape.Pods {
		service := fmt.Sprint("svc-", i/shape.Pods)
		name := fmt.Sprint(service, "-", i%shape.Pods)
		p := pod{requests: len(f.Series), offset: f.random.Int64N(Interval.Milliseconds()), load: 0.5 + 2*f.random.Float64()}
		if shape.Rough && i%2 == 0 {
			p.offset = 0
		}
		for r := range shape.Routes * len(statuses) {
			add("http_requests_total", "service", service, "pod", name, "route", routes[r/len(statuses)], "status", statuses[r%len(statuses)])
		}
		p.buckets = len(f.Series)
		for _, bound := range bounds {
			add("http_request_duration_seconds_bucket", "service", service, "pod", name, "le", strconv.FormatFloat(bound, 'f', -1, 64))
		}
		p.memory = len(f.Series)
		for c := range shape.Containers {
			add("container_memory_bytes", "service", service, "pod", name, "container", fmt.Sprint("c", c))
		}
		p.end = len(f.Series)
		f.pods = append(f.pods, p)
	}
	f.values = make([]float64, len(f.Series))
	return f
}

// Labels implements [Exporter].
func (f *Fleet) Labels() []labels.Labels { return f.Series }

// Interval implements [Exporter].
func (f *Fleet) Interval() time.Duration { return Interval }

// Scrape implements [Exporter].
func (f *Fleet) Scrape(end int64, emit func(series int, t int64, v float64)) {
	for s := range f.shape.Services {
		emit(s, end, 1)
	}
	for i := range f.pods {
		p := &f.pods[i]
		t := end - p.offset
		if p.away > 0 {
			p.away--
			continue
		}
		f.work(p, t)
		if f.shape.Rough && f.mishap(p, t, emit) {
			continue
		}
		for s := p.requests; s < p.end; s++ {
			if f.shape.Rough && s >= p.memory && f.random.IntN(400) == 0 {
				emit(s, t, math.NaN())
			} else {
				emit(s, t, f.values[s])
			}
		}
	}
}

func (f *Fleet) work(p *pod, t int64) {
	const period = 3 * 3600e3
	busy := p.load * (1.2 + math.Sin(2*math.Pi*float64(t)/period+p.load)) * 20
	for s := p.requests; s < p.buckets; s++ {
		f.values[s] += math.Floor(busy*shares[(s-p.requests)%len(shares)]*(0.5+f.random.Float64()) + f.random.Float64())
	}
	count, slow := math.Floor(busy*5), 0.05+0.1*p.load*f.random.Float64()
	for b, bound := range bounds {
		f.values[p.buckets+b] += math.Round(count * (1 - math.Exp(-bound/slow)))
	}
	const page = 4096
	for s := p.memory; s < p.end; s++ {
		if f.values[s] == 0 {
			f.values[s] = page * float64(20_000+f.random.IntN(100_000))
		}
		if f.random.IntN(4) > 0 {
			f.values[s] = max(page, f.values[s]+page*float64(f.random.IntN(401)-200))
		}
	}
}

// mishap lets something go wrong now and then, and reports whether the pod has no samples this time.
func (f *Fleet) mishap(p *pod, t int64, emit func(int, int64, float64)) bool {
	switch roll := f.random.IntN(200); {
	case roll < 8: // a missed scrape
		return true
	case roll < 10: // a restart
		clear(f.values[p.requests:p.memory])
	case roll < 13: // it leaves; the third kind without a stale marker
		for s := p.requests; s < p.end && roll < 12; s++ {
			emit(s, t, math.Float64frombits(value.StaleNaN))
		}
		p.away = 4 + f.random.IntN(40)
		clear(f.values[p.requests:p.end])
		return true
	}
	return false
}

// Panel is one of the benchmark's queries.
type Panel struct{ Name, Query string }

// Panels are the eight panels of the benchmark and the demo.
var Panels = []Panel{
	{"request_rate", `sum by (service) (rate(http_requests_total[5m]))`},
	{"error_ratio", `sum by (service) (rate(http_requests_total{status=~"5.."}[5m])) / sum by (service) (rate(http_requests_total[5m]))`},
	{"latency_p99", `histogram_quantile(0.99, sum by (service, le) (rate(http_request_duration_seconds_bucket[5m])))`},
	{"memory_p95", `quantile by (service) (0.95, container_memory_bytes)`},
	{"memory_hourly_peak", `max by (service) (quantile_over_time(0.99, container_memory_bytes[1h]))`},
	{"busiest_pods", `topk(5, sum by (pod) (rate(http_requests_total[5m])))`},
	{"pod_count", `count(count by (pod) (http_requests_total))`},
	{"hourly_requests", `sum(increase(http_requests_total{service="svc-3"}[1h]))`},
}
