package sidecar

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/equal"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/testkit/realprom"
	"github.com/asapd/asapd/ir"
)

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
	return parseAnswer(c.body.Bytes(), grid)
}

func parseAnswer(body []byte, grid series.Grid) (series.Vector, error) {
	var answer struct{ Data json.RawMessage }
	if err := json.Unmarshal(body, &answer); err != nil {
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
