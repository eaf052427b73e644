package prom

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/ir"
)

// Counts returns a number for each instant of a grid, which changes when a scan gains or loses a
// sample in the step that ends there.
func (c *Client) Counts(ctx context.Context, profile Profile, scan *ir.Scan, grid series.Grid) ([]int64, error) {
	return c.digest(ctx, profile, fmt.Sprintf("sum(count_over_time(%s))", windowOf(scan, grid.Step)), grid)
}

// Checksums is like [Client.Counts], and changes with the samples' values. Each series gives a
// whole number, so that the order in which they are added up does not matter, and NaN gives none.
func (c *Client) Checksums(ctx context.Context, profile Profile, scan *ir.Scan, grid series.Grid) ([]int64, error) {
	const digits, modulus = 1 << 30, 1 << 20 // asinh keeps about nine digits of a sum of any size
	checksumsOf := func(values string) ([]int64, error) {
		return c.digest(ctx, profile, fmt.Sprintf("sum(floor(asinh(%s) * %d) %% %d > -Inf)", values, digits, modulus), grid)
	}
	sums := "sum_over_time(" + windowOf(scan, grid.Step) + ")"
	checksums, err := checksumsOf(sums)
	if err != nil || !slices.Contains(checksums, 0) || !profile.Syntax.FollowsHistograms() {
		return checksums, err
	}
	// Only a step without floats is worth a second query, for its native histograms.
	ofHistograms, err := checksumsOf(fmt.Sprintf("histogram_count(%s) + histogram_sum(%[1]s)", sums))
	for i, checksum := range ofHistograms {
		checksums[i] = cmp.Or(checksums[i], checksum)
	}
	return checksums, err
}

func windowOf(scan *ir.Scan, width int64) string {
	selector := promql.Selector(scan)
	if scan.Table.Name != "" {
		return fmt.Sprintf("%s[%s]", selector, milliseconds(width))
	}
	// A window's function drops the name, and fails on series that differ in nothing else.
	return fmt.Sprintf(`label_replace(%s, "asapd_name", "$1", "__name__", "(.*)")[%s:15s]`, selector, milliseconds(width))
}

func (c *Client) digest(ctx context.Context, profile Profile, query string, grid series.Grid) ([]int64, error) {
	r, err := c.Piece(ctx, profile, Piece{Query: query, Grid: grid, From: grid.Start, To: grid.End()})
	if err != nil {
		return nil, err
	}
	if err := r.whyPartial(); err != nil {
		return nil, err
	}
	numbers := make([]int64, grid.Len)
	for _, s := range r.Series {
		for i, value := range s.Values {
			if !series.IsAbsent(value) {
				numbers[s.From+i] = int64(value)
			}
		}
	}
	return numbers, nil
}
