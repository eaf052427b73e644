package synth

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
)

// ClusterShape is the size of a Kubernetes cluster.
type ClusterShape struct {
	Nodes, Namespaces, Pods int
	// From and To are the times for which pods are drawn. One lives two days on average, and is then replaced.
	From, To time.Time
}

// Cluster gives what kube-prometheus collects of a cluster: cAdvisor, kube-state-metrics,
// node_exporter, and series in the place of its recording rules.
type Cluster struct {
	shape   ClusterShape
	random  *rand.Rand
	series  []labels.Labels
	signals []signal
}

// signal is how one series moves.
type signal struct {
	motion
	size  float64
	life  life
	value float64
	began bool
}

// life is when something exists, and how long before the end of an interval it is scraped.
type life struct{ from, to, offset int64 }

type motion int

const (
	constant motion = iota
	count           // a counter of whole things
	seconds         // a counter of time
	rare            // a counter that hardly moves
	pages           // bytes of memory
	fraction        // the result of a rule, with all its digits
	clock
)

// NewCluster returns a cluster before its first scrape.
func NewCluster(shape ClusterShape) *Cluster {
	c := &Cluster{shape: shape, random: rand.New(rand.NewPCG(1, 0))}
	always := life{from: math.MinInt64, to: math.MaxInt64}
	c.add(always, constant, 1, "up", kubeState)
	c.add(always, fraction, 0.01, "scrape_duration_seconds", kubeState)
	c.add(always, fraction, 0.4, "cluster:node_cpu:ratio_rate5m")
	c.add(always, pages, 4e11, ":node_memory_MemAvailable_bytes:sum")
	for i := range shape.Namespaces {
		c.addNamespace(always, []string{"namespace", namespaceName(i)})
	}
	offsets := make([]int64, shape.Nodes)
	for i := range offsets {
		offsets[i] = c.random.Int64N(c.Interval().Milliseconds())
		c.addNode(life{always.from, always.to, offsets[i]}, i)
	}
	for i := range shape.Pods {
		const meanLife = 48 * time.Hour
		for born := shape.From; born.Before(shape.To); {
			died := born.Add(10*time.Minute + time.Duration(c.random.ExpFloat64()*float64(meanLife)))
			node := c.random.IntN(shape.Nodes)
			c.addPod(life{born.UnixMilli(), died.UnixMilli(), offsets[node]}, i, node)
			born = died
		}
	}
	return c
}

var (
	kubeState = []string{"job", "kube-state-metrics", "instance", "10.0.0.2:8443"}
	cAdvisor  = []string{"job", "kubelet", "metrics_path", "/metrics/cadvisor", "endpoint", "https-metrics", "service", "kubelet"}
)

func namespaceName(i int) string { return fmt.Sprintf("team-%02d", i) }
func nodeName(i int) string      { return fmt.Sprintf("node-%02d", i) }

func (c *Cluster) add(l life, m motion, size float64, name string, pairs ...[]string) {
	all := append(slices.Concat(pairs...), "__name__", name, "cluster", "main")
	c.series = append(c.series, labels.FromStrings(all...))
	s := signal{motion: m, size: size, life: l}
	if m != constant {
		s.size *= 0.5 + c.random.Float64()
	}
	c.signals = append(c.signals, s)
}

func (c *Cluster) addNamespace(l life, namespace []string) {
	c.add(l, constant, 1, "kube_namespace_status_phase", kubeState, namespace, []string{"phase", "Active"})
	for _, bound := range []string{"requests", "limits"} {
		for _, resource := range []string{"cpu", "memory"} {
			size := map[string]float64{"cpu": 16, "memory": 1 << 36}[resource]
			c.add(l, constant, size, "namespace_"+resource+":kube_pod_container_resource_"+bound+":sum", namespace)
			c.add(l, constant, 2*size, "kube_resourcequota", kubeState, namespace, []string{"type", "hard", "resource", bound + "." + resource})
		}
	}
}

func (c *Cluster) addNode(l life, i int) {
	const cores, memory = 8, 1 << 35
	node := []string{"node", nodeName(i)}
	c.add(l, constant, 1, "kube_node_info", kubeState, node)
	for _, name := range []string{"kube_node_status_allocatable", "kube_node_status_capacity"} {
		c.add(l, constant, cores, name, kubeState, node, []string{"resource", "cpu"})
		c.add(l, constant, memory, name, kubeState, node, []string{"resource", "memory"})
	}
	exporter := []string{"job", "node-exporter", "instance", nodeName(i)}
	c.add(l, constant, 1, "up", exporter)
	c.add(l, fraction, 0.02, "scrape_duration_seconds", exporter)
	c.add(l, constant, 1, "node_uname_info", exporter, []string{"nodename", nodeName(i), "sysname", "Linux"})
	c.add(l, clock, 0, "node_time_seconds", exporter)
	c.add(l, constant, 1.7e9, "node_boot_time_seconds", exporter)
	for core := range cores {
		for _, mode := range []string{"idle", "iowait", "irq", "nice", "softirq", "steal", "system", "user"} {
			c.add(l, seconds, 0.12, "node_cpu_seconds_total", exporter, []string{"cpu", fmt.Sprint(core), "mode", mode})
		}
	}
	for _, minutes := range []string{"1", "5", "15"} {
		c.add(l, fraction, 3, "node_load"+minutes, exporter)
	}
	for _, kind := range []string{"MemTotal", "SwapTotal", "SwapFree"} {
		c.add(l, constant, memory, "node_memory_"+kind+"_bytes", exporter)
	}
	for _, kind := range []string{"MemFree", "MemAvailable", "Buffers", "Cached", "SReclaimable"} {
		c.add(l, pages, memory/8, "node_memory_"+kind+"_bytes", exporter)
	}
	for _, kind := range []string{"cpu_waiting", "io_waiting", "memory_waiting", "irq_stalled"} {
		c.add(l, seconds, 0.02, "node_pressure_"+kind+"_seconds_total", exporter)
	}
	for _, name := range []string{"nvme0n1", "nvme1n1"} {
		disk := []string{"device", name}
		c.add(l, count, 1e6, "node_disk_read_bytes_total", exporter, disk)
		c.add(l, count, 1e6, "node_disk_written_bytes_total", exporter, disk)
		c.add(l, seconds, 0.1, "node_disk_io_time_seconds_total", exporter, disk)
	}
	for _, path := range []string{"/", "/var/lib/kubelet"} {
		mount := []string{"device", "/dev/nvme0n1p1", "fstype", "ext4", "mountpoint", path}
		c.add(l, constant, 1<<39, "node_filesystem_size_bytes", exporter, mount)
		c.add(l, pages, 1<<37, "node_filesystem_avail_bytes", exporter, mount)
	}
	for _, device := range []string{"lo", "eth0", "cni0"} {
		c.add(l, count, 1e6, "node_network_receive_bytes_total", exporter, []string{"device", device})
		c.add(l, count, 1e6, "node_network_transmit_bytes_total", exporter, []string{"device", device})
	}
}

func (c *Cluster) addPod(l life, i, node int) {
	const replicas = 4
	workload := fmt.Sprintf("service-%d", i/replicas)
	pod := []string{"namespace", namespaceName(i / replicas % c.shape.Namespaces), "pod", fmt.Sprintf("%s-%010x", workload, c.random.Int64N(1<<40))}
	placed := slices.Concat(pod, []string{"node", nodeName(node)})
	group := []string{"instance", fmt.Sprintf("10.0.1.%d:10250", node), "id", fmt.Sprintf("/kubepods/burstable/pod%016x", c.random.Uint64())}
	c.add(l, constant, 1, "kube_pod_info", kubeState, placed, []string{"host_network", "false", "created_by_kind", "ReplicaSet"})
	c.add(l, constant, 1, "kube_pod_owner", kubeState, pod, []string{"owner_kind", "ReplicaSet", "owner_name", workload})
	c.add(l, constant, 1, "namespace_workload_pod:kube_pod_owner:relabel", pod, []string{"workload", workload, "workload_type", "deployment"})
	for _, phase := range []string{"Pending", "Succeeded", "Failed", "Unknown"} {
		c.add(l, constant, 0, "kube_pod_status_phase", kubeState, pod, []string{"phase", phase})
	}
	c.add(l, constant, 1, "kube_pod_status_phase", kubeState, pod, []string{"phase", "Running"})
	for _, direction := range []string{"receive", "transmit"} {
		link := slices.Concat(cAdvisor, placed, group, []string{"interface", "eth0"})
		c.add(l, count, 5e4, "container_network_"+direction+"_bytes_total", link)
		c.add(l, count, 60, "container_network_"+direction+"_packets_total", link)
		c.add(l, rare, 1, "container_network_"+direction+"_packets_dropped_total", link)
	}
	c.addContainer(l, slices.Concat(placed, []string{"container", "app"}), group)
	if i/replicas%3 == 0 {
		c.addContainer(l, slices.Concat(placed, []string{"container", "proxy"}), group)
	}
}

func (c *Cluster) addContainer(l life, container, group []string) {
	measured := slices.Concat(cAdvisor, container, group, []string{"image", "example/app:1.4.2"})
	c.add(l, seconds, 0.2, "container_cpu_usage_seconds_total", measured)
	c.add(l, count, 10, "container_cpu_cfs_periods_total", measured)
	c.add(l, rare, 5, "container_cpu_cfs_throttled_periods_total", measured)
	c.add(l, fraction, 0.2, "node_namespace_pod_container:container_cpu_usage_seconds_total:sum_rate5m", container)
	for _, prefix := range []string{"", "node_namespace_pod_container:"} {
		for _, kind := range []string{"working_set_bytes", "rss", "cache"} {
			c.add(l, pages, 3e8, prefix+"container_memory_"+kind, measured)
		}
		c.add(l, constant, 0, prefix+"container_memory_swap", measured)
	}
	for _, direction := range []string{"reads", "writes"} {
		disk := []string{"device", "/dev/nvme0n1"}
		c.add(l, count, 2, "container_fs_"+direction+"_total", measured, disk)
		c.add(l, count, 2e4, "container_fs_"+direction+"_bytes_total", measured, disk)
	}
	for _, bound := range []string{"requests", "limits"} {
		for _, resource := range []string{"cpu", "memory"} {
			size := map[string]float64{"cpu": 0.5, "memory": 1 << 29}[resource]
			asked := slices.Concat(kubeState, container, []string{"resource", resource})
			c.add(l, constant, size, "kube_pod_container_resource_"+bound, asked)
			c.add(l, constant, size, "cluster:namespace:pod_"+resource+":active:kube_pod_container_resource_"+bound, asked)
		}
	}
}

// Labels implements [Exporter].
func (c *Cluster) Labels() []labels.Labels { return c.series }

// Interval implements [Exporter].
func (c *Cluster) Interval() time.Duration { return 30 * time.Second }

// Scrape implements [Exporter].
func (c *Cluster) Scrape(end int64, emit func(series int, t int64, v float64)) {
	for i := range c.signals {
		s := &c.signals[i]
		t := end - s.life.offset
		switch {
		case t >= s.life.from && t < s.life.to:
			emit(i, t, c.move(s, t))
			s.began = true
		case s.began:
			emit(i, t, math.Float64frombits(value.StaleNaN))
			s.began = false
		}
	}
}

func (c *Cluster) move(s *signal, t int64) float64 {
	const page, microsecond = 4096, 1e-6
	noise := 0.5 + c.random.Float64()
	work := s.size * noise * c.Interval().Seconds()
	switch s.motion {
	case constant:
		s.value = s.size
	case count:
		s.value += math.Floor(work)
	case seconds:
		s.value += math.Floor(work/microsecond) * microsecond
	case rare:
		if noise > 1.49 {
			s.value += math.Ceil(s.size)
		}
	case pages:
		s.value = page * math.Floor(s.size*(0.99+noise/100)/page)
	case fraction:
		s.value = s.size * noise
	case clock:
		s.value = float64(t) / 1000
	}
	return s.value
}
