package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/testkit/grafanasim"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

const corpus = "../shared/corpus/dashboards"

// shown are the dashboards of kube-prometheus that are loaded, beside Node Exporter Full.
var shown = []string{
	"k8s-resources-cluster.json", "k8s-resources-namespace.json", "k8s-resources-node.json", "k8s-resources-workloads-namespace.json", "nodes.json",
}

// cluster is the servers that hold a Kubernetes cluster's series, and asapd with its dashboards as the workload.
type cluster struct {
	prometheus, victoria, asapd *realprom.Process // the second only if ASAPD_VICTORIAMETRICS is set
	dashboards                  []*grafanasim.Dashboard
	series                      int
	backfill                    time.Duration

	dir    string
	loaded loaded
	stop   context.CancelFunc
	ended  chan error

	ingest    sync.Mutex // held while a scrape is written, and while a scene is played
	loader    *realprom.Loader
	lastWrite time.Time
}

// loaded says which times an earlier run has written, so that a run soon after it only adds the rest.
type loaded struct{ From, Next time.Time }

// reusableFor is how long after its first run a folder is used again.
const reusableFor = 3 * time.Hour

func startCluster(ctx context.Context, dir string, shape synth.ClusterShape, history time.Duration) (c *cluster, err error) {
	c = &cluster{dir: dir}
	ctx, c.stop = context.WithCancel(ctx)
	if err := c.startServers(ctx, history); err != nil {
		return c, err
	}
	shape.From = c.loaded.From
	shape.To = shape.From.Add(history + 2*reusableFor)
	exporter := synth.NewCluster(shape)
	c.loader = &realprom.Loader{Fleet: exporter, Next: c.loaded.From}
	for ; c.loader.Next.Before(c.loaded.Next); c.loader.Next = c.loader.Next.Add(exporter.Interval()) {
		exporter.Scrape(c.loader.Next.UnixMilli(), func(int, int64, float64) {})
	}
	for _, p := range []*realprom.Process{c.prometheus, c.victoria} {
		if p != nil {
			c.loader.URLs = append(c.loader.URLs, p.URL+"/api/v1/write")
		}
	}
	if err := errors.Join(c.write(ctx), c.write(ctx)); err != nil {
		return c, err
	}
	c.ended = make(chan error, 1)
	go func() { c.ended <- c.keepWriting(ctx) }()
	if err := settle(ctx, c.prometheus, c.victoria); err != nil {
		return c, err
	}
	var counter client
	now := series.Instant(time.Now().UnixMilli())
	if _, err := counter.get(ctx, address(c.prometheus.URL, `count({__name__!=""})`, now)); err != nil {
		return c, err
	}
	counted, err := counter.vector(now)
	if err == nil && len(counted.Series) == 1 {
		c.series = int(counted.Series[0].Values[0])
	}
	return c, c.startAsapd(ctx)
}

func (c *cluster) startServers(ctx context.Context, history time.Duration) error {
	binary, err := realprom.Binary("ASAPD_PROMETHEUS3")
	if err != nil {
		return err
	}
	text, _ := os.ReadFile(filepath.Join(c.dir, "loaded")) // without it, all is loaded anew
	if json.Unmarshal(text, &c.loaded) != nil || time.Since(c.loaded.From) > history+reusableFor {
		from := time.Now().Add(-history).Truncate(time.Minute)
		c.loaded = loaded{from, from}
		if err := os.RemoveAll(c.dir); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(c.dir, 0o750); err != nil {
		return err
	}
	if c.prometheus, err = realprom.Prometheus(ctx, binary, c.dir, "global: {scrape_interval: 30s, evaluation_interval: 30s}"); err != nil {
		return err
	}
	if victoria := os.Getenv("ASAPD_VICTORIAMETRICS"); victoria != "" {
		c.victoria, err = realprom.VictoriaMetrics(ctx, victoria, c.dir)
	}
	return err
}

func (c *cluster) write(ctx context.Context) error {
	c.ingest.Lock()
	defer c.ingest.Unlock()
	if err := c.loader.Until(ctx, time.Now()); err != nil {
		return err
	}
	c.lastWrite = time.Now()
	text, err := json.Marshal(loaded{c.loaded.From, c.loader.Next})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(c.dir, "loaded"), text, 0o600)
}

func (c *cluster) keepWriting(ctx context.Context) error {
	for {
		sleep(ctx, time.Until(c.loader.Next))
		if ctx.Err() != nil {
			return nil //nolint:nilerr // that is how it ends
		}
		if err := c.write(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
}

func readDashboards() (map[string]string, error) {
	var list struct {
		Items []struct{ Data map[string]string }
	}
	text, err := os.ReadFile(filepath.Join(corpus, "kube-prometheus-configmaplist.yaml"))
	if err := errors.Join(err, yaml.Unmarshal(text, &list)); err != nil {
		return nil, err
	}
	texts := map[string]string{}
	for _, item := range list.Items {
		for name, dashboard := range item.Data {
			if slices.Contains(shown, name) {
				texts[name] = dashboard
			}
		}
	}
	text, err = os.ReadFile(filepath.Join(corpus, "node-exporter-full.json"))
	texts["node-exporter-full.json"] = string(text)
	return texts, err
}

// startAsapd starts it with default flags, and waits until it is backfilled.
func (c *cluster) startAsapd(ctx context.Context) error {
	texts, err := readDashboards()
	if err != nil {
		return err
	}
	args := []string{"--upstream", c.prometheus.URL}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		file := filepath.Join(c.dir, name)
		dashboard, err := grafanasim.Parse([]byte(texts[name]))
		if err := errors.Join(err, os.WriteFile(file, []byte(texts[name]), 0o600)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		c.dashboards = append(c.dashboards, dashboard)
		args = append(args, file)
	}
	binary, err := realprom.Build(ctx, c.dir)
	if err != nil {
		return err
	}
	if c.asapd, err = realprom.Serve(ctx, binary, c.dir, args...); err != nil {
		return err
	}
	c.backfill, err = realprom.Until(ctx, 10*time.Minute, "the backfill", func() bool {
		sleep(ctx, 200*time.Millisecond)
		return statusOf(ctx, c.asapd).Settled
	})
	return err
}

// close stops the servers, and returns why the ingest ended early, if it did.
func (c *cluster) close() (err error) {
	c.ingest.Lock()
	for _, p := range []*realprom.Process{c.asapd, c.prometheus, c.victoria} {
		if p != nil {
			_ = p.Stop() // it may have ended already
		}
	}
	c.stop()
	c.ingest.Unlock()
	select {
	case err = <-c.ended:
	default:
	}
	return err
}
