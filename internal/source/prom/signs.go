package prom

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Signs are those of a Prometheus's own metrics that move when its history may have changed.
type Signs struct {
	Started   float64 // the process
	Reloaded  float64 // its configuration
	Deletions float64 // calls of the route that deletes
	// Blocks and BlockBytes move with a backfill, and also with each compaction.
	Blocks, BlockBytes float64
	// OutOfOrder counts the samples that came out of order, by how late: up to each of [OutOfOrderAges], and later.
	OutOfOrder [len(OutOfOrderAges) + 1]uint64
}

// OutOfOrderAges are the bounds of Prometheus's histogram of how late samples come.
var OutOfOrderAges = [...]time.Duration{10 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour}

var errNoSigns = errors.New("the upstream's own metrics are not a Prometheus's")

// Signs reads the upstream's signs.
func (c *Client) Signs(ctx context.Context) (Signs, error) {
	const mostBytes = 32 << 20
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	resp, err := c.send(ctx, http.MethodGet, "/metrics", nil, http.Header{"Accept": {"text/plain"}, "Accept-Encoding": {"identity"}}, nil)
	if err != nil {
		return Signs{}, err
	}
	defer resp.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(io.LimitReader(resp.Body, mostBytes))
	if err != nil {
		return Signs{}, err
	}
	if families["prometheus_tsdb_blocks_loaded"] == nil || families["prometheus_config_last_reload_success_timestamp_seconds"] == nil {
		return Signs{}, errNoSigns
	}
	gauge := func(name string) (total float64) {
		for _, m := range families[name].GetMetric() {
			total += m.GetGauge().GetValue()
		}
		return total
	}
	return Signs{
		Started:    gauge("process_start_time_seconds"),
		Reloaded:   gauge("prometheus_config_last_reload_success_timestamp_seconds"),
		Deletions:  deletions(families["prometheus_http_requests_total"]),
		Blocks:     gauge("prometheus_tsdb_blocks_loaded"),
		BlockBytes: gauge("prometheus_tsdb_storage_blocks_bytes"),
		OutOfOrder: outOfOrder(families["prometheus_tsdb_sample_ooo_delta"]),
	}, nil
}

func deletions(requests *dto.MetricFamily) (total float64) {
	for _, m := range requests.GetMetric() {
		for _, label := range m.GetLabel() {
			if label.GetName() == "handler" && label.GetValue() == "/api/v1/admin/tsdb/delete_series" {
				total += m.GetCounter().GetValue()
			}
		}
	}
	return total
}

func outOfOrder(histogram *dto.MetricFamily) (counts [len(OutOfOrderAges) + 1]uint64) {
	for _, m := range histogram.GetMetric() {
		var below uint64
		for _, bucket := range m.GetHistogram().GetBucket() {
			i := 0
			for i < len(OutOfOrderAges) && OutOfOrderAges[i].Seconds() < bucket.GetUpperBound() {
				i++
			}
			upTo := bucket.GetCumulativeCount() + uint64(math.Round(bucket.GetCumulativeCountFloat()))
			counts[i] += upTo - below
			below = upTo
		}
	}
	return counts
}
