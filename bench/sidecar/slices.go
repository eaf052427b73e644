package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// slices times requests that were never made before: each text is asked once.
func (r *Rig) slices(ctx context.Context, out io.Writer) error {
	templates := []string{
		`sum by (route) (rate(http_requests_total{service="svc-N"}[5m]))`,
		`sum by (service) (rate(http_requests_total{service!="svc-N"}[5m]))`,
		`histogram_quantile(0.9N, sum by (service, le) (rate(http_request_duration_seconds_bucket[5m])))`,
	}
	with := func(template string, n int) string { return strings.ReplaceAll(template, "N", strconv.Itoa(n)) }
	const known, unseen = 10, 11 // 0.910 is the known 0.91
	var planned []string
	for _, template := range templates {
		for n := range known {
			planned = append(planned, with(template, n))
		}
	}
	// The plan knows ten values of each, and two overviews from which the others can be sliced.
	planned = append(planned, `sum by (service, route) (rate(http_requests_total[5m]))`, `sum by (service, le) (rate(http_request_duration_seconds_bucket[5m]))`)
	asapd, _, err := r.serve(ctx, workloadOf(span+slides*step, planned...))
	if err != nil {
		return err
	}
	defer asapd.Kill()
	var ours, theirs []time.Duration
	for _, template := range templates {
		var c client
		took, err := median(9, func(i int) (time.Duration, error) {
			return c.fromStates(ctx, address(asapd.URL, with(template, unseen+i), lastHours(time.Now(), 0)))
		})
		floor, floorErr := sending(ctx, c.body.Bytes())
		baseline, agreeErr := agree(ctx, r.prometheus, asapd, with(template, unseen), lastHours(time.Now(), sealedAgo))
		if err := errors.Join(err, floorErr, agreeErr); err != nil {
			return err
		}
		ours, theirs = append(ours, took), append(theirs, baseline)
		fmt.Fprintf(out, "never asked before: %s ms, the bytes %s ms, Prometheus %s ms, %.0f×: %s\n", ms(took), ms(floor), ms(baseline), ratio(baseline, took), template)
	}
	_, err = fmt.Fprintf(out, "never asked before, geometric mean: %.0f× Prometheus\n", ratio(geometricMean(theirs), geometricMean(ours)))
	return err
}
