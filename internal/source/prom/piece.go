package prom

import (
	"cmp"
	"context"
	"net/url"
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

// Piece evaluates a query at some instants, to the values that they have in the whole range. If the
// profile has a witness, they are those of its server.
func (c *Client) Piece(ctx context.Context, profile Profile, p Piece) (Result, error) {
	wanted, asked := p.Grid, p.Grid
	if profile.Syntax.MetricsQL {
		// It estimates scrape intervals from the samples in the range, treats a range of one instant
		// as an instant query, and repeats the last value before its latency offset.
		pad := (max(time.Minute, profile.LatencyOffset).Milliseconds()/asked.Step + 1) * asked.Step
		before := min(pad, (asked.Start-p.From)/asked.Step*asked.Step)
		asked = series.NewGrid(asked.Start-before, max(asked.End(), min(asked.End()+pad, p.To)), asked.Step)
	}
	if err := c.CheckStores(ctx, profile); err != nil {
		return Result{}, err
	}
	p.Grid = asked
	r, err := c.witnessedQuery(ctx, profile.Witness, p)
	if err == nil {
		err = c.CheckStores(ctx, profile)
	}
	if err == nil && asked != wanted {
		r.Vector = Crop(r.Vector, wanted)
	}
	return r, err
}

// witnessedQuery asks for a piece's grid until the server with a witness answers.
func (c *Client) witnessedQuery(ctx context.Context, w Witness, p Piece) (r Result, err error) {
	params := url.Values{}
	if !p.Cached {
		params.Set("nocache", "1")
	}
	err = c.untilWitnessed(ctx, w, func() error {
		if deadline, ok := ctx.Deadline(); ok { // so that the upstream stops when we stop waiting
			params.Set("timeout", milliseconds(max(time.Until(deadline).Milliseconds(), 1)))
		}
		r, err = c.query(ctx, w.attach(p.Query), p.Grid, params, cmp.Or(p.MaxBytes, maxAnswer))
		if err == nil && len(w) > 0 && fromOtherServer(r.Vector) {
			return cmp.Or(r.whyPartial(), errNotWitnessed) // the witness may be in the part that did not answer
		}
		return err
	})
	return r, err
}

// Crop returns a vector on a part of its grid.
func Crop(v series.Vector, grid series.Grid) series.Vector {
	out := series.Vector{Grid: grid}
	first, end := v.Grid.Between(grid.Start, grid.End())
	for _, s := range v.Series {
		i, j := max(first-s.From, 0), min(end-s.From, len(s.Values))
		if i >= j {
			continue
		}
		if from, to := series.LiveSpan(s.Values[i:j]); from < to {
			part := s.Slice(i+from, i+to)
			part.From -= first
			out.Series = append(out.Series, part)
		}
	}
	return out
}
