//go:build servers

package promtest

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/internal/testkit/synth"
)

// clusterBack is how far a cluster's clock starts behind its newest sample.
const clusterBack = 30 * time.Minute

func freeAddress(t *testing.T) string {
	t.Helper()
	free, err := realprom.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	return free
}

func launch(t *testing.T, address, ready string, command ...string) *realprom.Process {
	t.Helper()
	p, err := realprom.Run(t.Context(), t.TempDir(), address, ready, command...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if _, err := realprom.Until(t.Context(), time.Minute, what, holds); err != nil {
		t.Fatal(err)
	}
}

// victoriaCluster starts vminsert, two vmstorage and vmselect, and returns the second storage node.
func victoriaCluster(t *testing.T) (*upstream, *realprom.Process) {
	t.Helper()
	binaries := os.Getenv("ASAPD_VICTORIAMETRICS_CLUSTER")
	if binaries == "" {
		t.Skip("ASAPD_VICTORIAMETRICS_CLUSTER does not name a folder with vminsert, vmstorage and vmselect")
	}
	start := func(name string, flags ...string) *realprom.Process {
		listen := freeAddress(t)
		return launch(t, listen, "/health", append([]string{filepath.Join(binaries, name), "-httpListenAddr=" + listen}, flags...)...)
	}
	var storages []*realprom.Process
	var inserts, selects []string
	for range 2 {
		in, out := freeAddress(t), freeAddress(t)
		storages = append(storages, start("vmstorage", "-storageDataPath="+t.TempDir(), "-vminsertAddr="+in, "-vmselectAddr="+out))
		inserts, selects = append(inserts, "-storageNode="+in), append(selects, "-storageNode="+out)
	}
	write, read := start("vminsert", inserts...).URL+"/insert/0/prometheus/api/v1/write", start("vmselect", selects...).URL+"/select/0/prometheus"
	return loadVictoria(t, write, read, clusterBack, storages...), storages[1]
}

// half starts a Prometheus that has half of every service's pods.
func half(t *testing.T, shard int, now time.Time) *realprom.Process {
	t.Helper()
	p := startPrometheus(t, "ASAPD_PROMETHEUS3", fmt.Sprintf(`global: {external_labels: {shard: "%d"}}`, shard))
	loader := realprom.Loader{Fleet: synth.NewFleet(steadyFleet), URLs: []string{p.URL + "/api/v1/write"}, Next: now.Add(-history).Truncate(synth.Interval)}
	loader.Relabel = func(set labels.Labels) labels.Labels {
		if pod := "0" + set.Get("pod"); int(pod[len(pod)-1])%2 != shard {
			return labels.EmptyLabels()
		}
		return set
	}
	if err := loader.Until(t.Context(), now); err != nil {
		t.Fatal(err)
	}
	return p
}

// remoteReader starts a Prometheus that reads two others, and returns the second of those.
func remoteReader(t *testing.T) (*upstream, *realprom.Process) {
	t.Helper()
	const config = `remote_read: [{url: "%s/api/v1/read", read_recent: true}, {url: "%s/api/v1/read", read_recent: true}]`
	now := time.Now()
	first, second := half(t, 0, now), half(t, 1, now)
	u := &upstream{clock: newClock(now.Add(-clusterBack)), transport: http.DefaultTransport}
	u.url, _ = url.Parse(startPrometheus(t, "ASAPD_PROMETHEUS3", fmt.Sprintf(config, first.URL, second.URL)).URL)
	return u, second
}

// thanosCluster starts Thanos Query over two Prometheus, and returns the second one's sidecar.
func thanosCluster(t *testing.T, endpointFlag string, flags ...string) (*upstream, *realprom.Process) {
	t.Helper()
	thanos := os.Getenv("ASAPD_THANOS")
	if thanos == "" {
		t.Skip("ASAPD_THANOS does not name the program thanos")
	}
	start := func(grpc string, args ...string) *realprom.Process {
		listen := freeAddress(t)
		return launch(t, listen, "/-/ready", append(append([]string{thanos}, args...), "--http-address="+listen, "--grpc-address="+grpc)...)
	}
	var store *realprom.Process
	now := time.Now()
	for shard := range 2 {
		grpc := freeAddress(t)
		store, flags = start(grpc, "sidecar", "--prometheus.url="+half(t, shard, now).URL), append(flags, endpointFlag+"="+grpc)
	}
	u := &upstream{clock: newClock(now.Add(-clusterBack)), transport: http.DefaultTransport}
	u.url, _ = url.Parse(start(freeAddress(t), append([]string{"query"}, flags...)...).URL)
	await(t, "both stores", func() bool {
		return u.says(t, "/api/v1/query?query=count(count+by(shard)(http_requests_total))", `"2"]`)
	})
	return u, store
}

func (u *upstream) says(t *testing.T, path, text string) bool {
	t.Helper()
	body, _ := realprom.Get(t.Context(), u.url.String()+path) // a failure does not have the text
	return strings.Contains(string(body), text)
}

const countRequests = "/api/v1/query?nocache=1&query=count(http_requests_total)"

func TestAClusterWithoutAStorageNodeLeavesNothingPartial(t *testing.T) {
	t.Run("VictoriaMetrics", func(t *testing.T) {
		u, node := victoriaCluster(t)
		checkLostNode(t, u, node, func() bool { return u.says(t, countRequests, `"isPartial":true`) })
	})
	t.Run("Prometheus with remote_read", func(t *testing.T) {
		u, node := remoteReader(t)
		pulling := serving(t, u.fedBy(coverage.Pull), asked(time.Hour, requestRate))
		reasonHas(t, pulling.expect("upstream", u.last(requestRate, time.Hour)), "remote_read")
		checkLostNode(t, u.fedBy(""), node, func() bool { return u.says(t, countRequests, `"warnings"`) })
	})
	t.Run("Thanos that warns", func(t *testing.T) {
		u, node := thanosCluster(t, "--endpoint-strict")
		checkLostNode(t, u, node, func() bool { return u.says(t, countRequests, `"warnings"`) })
	})
	t.Run("Thanos that says nothing", func(t *testing.T) {
		u, node := thanosCluster(t, "--endpoint")
		checkLostNode(t, u, node, func() bool { return u.says(t, countRequests+"&partial_response=false", `"success"`) })
	})
}

// checkLostNode stops a node, waits until the cluster answers in part, and starts the node again.
func checkLostNode(t *testing.T, u *upstream, node *realprom.Process, partial func() bool) {
	t.Helper()
	config := server.Config{Workload: asked(time.Hour, requestRate), Dir: openDir(t, t.TempDir(), slog.New(slog.DiscardHandler))}
	r := newRig(t, u, config)
	r.backfill()
	r.expectOnlyPushDown()
	r.expect("state", u.last(requestRate, time.Hour))
	fell, sealed := u.now(), between(requestRate, u.now().Truncate(step).Add(-50*time.Minute), u.now().Truncate(step).Add(-5*time.Minute), step)
	whole := send(t, u.transport, post(t, u.url, sealed))

	if err := node.Stop(); err != nil {
		t.Fatal(err)
	}
	r.run(30 * time.Second) // with audits, and before any health check
	await(t, "an answer in part", partial)
	if difference(sealed, send(t, u.transport, post(t, u.url, sealed)), whole, nil) == nil {
		t.Fatal("the node held nothing")
	}
	if r.run(5 * time.Minute); r.sealedAt(fell.Add(-2*time.Minute), u.now()) {
		t.Errorf("something was sealed without the node: %+v", r.sidecar.Status())
	}
	if got := r.ask(sealed); got.source() != "state" || difference(sealed, got, whole, nil) != nil {
		t.Errorf("what was sealed before came from %s: %v", got.source(), difference(sealed, got, whole, nil))
	}
	if got := r.ask(u.last(requestRate, time.Hour)); got.source() != "upstream" {
		t.Errorf("a range across the gap came from %s", got.source())
	}
	fresh := newRig(t, u, server.Config{Workload: config.Workload})
	if fresh.run(time.Minute); fresh.sealedAt(time.Time{}, u.now()) {
		t.Errorf("something was backfilled without the node: %+v", fresh.sidecar.Status())
	}

	r.expectRecovery(node, sealed, whole)
	if n := r.metric("asapd_state_withdrawals_total"); n > 0 {
		t.Errorf("the audit withdrew %v states", n)
	}
}

// expectRecovery starts a node, and expects states to give whole answers again.
func (r *rig) expectRecovery(node *realprom.Process, q timeseries.Request, whole reply) {
	r.t.Helper()
	if err := node.Start(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
	await(r.t, "a whole answer", func() bool { return difference(q, send(r.t, r.transport, post(r.t, r.url, q)), whole, nil) == nil })
	r.run(3 * time.Minute)
	r.backfill()
	r.expect("state", r.last(requestRate, time.Hour))
}

func TestAnswersEqualThanos(t *testing.T) {
	u, _ := thanosCluster(t, "--endpoint")
	checkPushDown(t, u)
}

func TestAStoreThatThanosHadForgottenReturns(t *testing.T) {
	u, node := thanosCluster(t, "--endpoint", "--store.unhealthy-timeout=8s") // longer than a round of health checks
	q := u.last(requestRate, time.Hour)
	whole := send(t, u.transport, post(t, u.url, q))
	if err := node.Stop(); err != nil {
		t.Fatal(err)
	}
	await(t, "the store to be forgotten", func() bool { return !u.says(t, "/api/v1/stores", `"shard":"1"`) })
	r := serving(t, u, asked(time.Hour, requestRate))
	if !r.sealedAt(time.Time{}, u.now()) {
		t.Fatalf("nothing shows that a store is missing, so states should be fed: %+v", r.sidecar.Status())
	}
	r.expectRecovery(node, q, whole)
}
