package prom

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/engine/series"
)

// Piece is some instants of a query's range.
type Piece struct {
	Query string
	Grid  series.Grid
	// From and To bound the whole range.
	From, To int64
	// Cached lets the upstream answer from a cache, which may hold what was not final when it was computed.
	Cached bool
	// MaxBytes bounds the answer; 0 leaves the client's own bound.
	MaxBytes int64
}

// Piece evaluates a query at some instants, to the values that they have in the whole range.
func (c *Client) Piece(ctx context.Context, profile Profile, p Piece) (Result, error) {
	params, asked := url.Values{}, p.Grid
	if deadline, ok := ctx.Deadline(); ok { // so that the upstream stops when we stop waiting
		params.Set("timeout", milliseconds(max(time.Until(deadline).Milliseconds(), 1)))
	}
	if !p.Cached {
		params.Set("nocache", "1")
	}
	if profile.Syntax.MetricsQL {
		// It estimates scrape intervals from the samples in the range, treats a range of one instant
		// as an instant query, and repeats the last value before its latency offset.
		pad := (max(time.Minute, profile.LatencyOffset).Milliseconds()/asked.Step + 1) * asked.Step
		before := min(pad, (asked.Start-p.From)/asked.Step*asked.Step)
		asked = series.NewGrid(asked.Start-before, max(asked.End(), min(asked.End()+pad, p.To)), asked.Step)
	}
	if err := c.checkStores(ctx, profile); err != nil {
		return Result{}, err
	}
	r, err := c.query(ctx, p.Query, asked, params, cmp.Or(p.MaxBytes, maxAnswer))
	if err == nil {
		err = c.checkStores(ctx, profile)
	}
	if err == nil && asked != p.Grid {
		r.Vector = crop(r.Vector, p.Grid)
	}
	return r, err
}

// crop returns a vector on a part of its grid.
func crop(v series.Vector, grid series.Grid) series.Vector {
	out := series.Vector{Grid: grid}
	first, end := v.Grid.Between(grid.Start, grid.End())
	for _, s := range v.Series {
		i, j := max(first-s.From, 0), min(end-s.From, len(s.Values))
		if i >= j {
			continue
		}
		if from, to := series.LiveSpan(s.Values[i:j]); from < to {
			out.Series = append(out.Series, series.Series{Labels: s.Labels, From: s.From + i + from - first, Values: s.Values[i+from : i+to]})
		}
	}
	return out
}

// IsOutage reports whether an error is the upstream's as a whole, rather than one query's.
func IsOutage(err error) bool {
	var refusal *Error
	if errors.As(err, &refusal) {
		return refusal.Status > http.StatusNotImplemented || refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusUnauthorized
	}
	return errors.Is(err, ErrUnreachable) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// limitWords are in the messages with which Prometheus, Thanos, Mimir and VictoriaMetrics refuse a
// query for its size. None of them has a status or a type for that.
var limitWords = []string{
	"too many", "exceed", "limit", "-search.max", "not enough memory", "timeout", "timed out", "deadline", "resourceexhausted",
}

// TooMuch reports whether a query that failed may work over fewer instants.
func TooMuch(err error) bool {
	var refusal *Error
	if !errors.As(err, &refusal) {
		return errors.Is(err, ErrTooLarge) || errors.Is(err, context.DeadlineExceeded)
	}
	switch refusal.Status {
	case http.StatusTooManyRequests, http.StatusUnauthorized:
		return false
	case http.StatusRequestEntityTooLarge, http.StatusGatewayTimeout:
		return true
	}
	message := strings.ToLower(refusal.Type + " " + refusal.Message)
	return slices.ContainsFunc(limitWords, func(word string) bool { return strings.Contains(message, word) })
}
