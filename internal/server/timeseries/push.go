package timeseries

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/prom"
)

const (
	// pushesAtOnce is how many definitions a cycle has the upstream work on at a time.
	pushesAtOnce = 8
	// pushTimeout bounds the wait for one state, so that the others are still fed.
	pushTimeout = feedTimeout / 2
	// heavyPause is how long cycles leave a state out of which the upstream cannot compute one instant.
	heavyPause = time.Minute
)

var errTooHeavy = errors.New("the upstream cannot compute even one instant of it")

// tooHeavy does not wrap its cause: a time-out of one state is no outage.
func tooHeavy(cause error) error {
	if errors.Is(cause, prom.ErrTooLarge) {
		return fmt.Errorf("%w: %w", errTooHeavy, prom.ErrTooLarge)
	}
	return fmt.Errorf("%w: %s", errTooHeavy, cause.Error())
}

// push has the upstream evaluate a state's definition, in a range that ends no later than to.
// Only a whole answer without warnings will do.
func (s *Maintainer) push(ctx context.Context, v *view, state *planfile.State, grid series.Grid, to int64) (series.Vector, error) {
	const leastAnswer = 16 << 20
	r, err := s.Upstream.Piece(ctx, v.profile, prom.Piece{Query: state.Definition, Grid: grid, To: to, MaxBytes: max(v.plan.Budget/32, leastAnswer)})
	switch {
	case err != nil:
		return series.Vector{}, err
	case r.Partial:
		return series.Vector{}, prom.ErrPartial
	case len(r.Warnings) > 0:
		return series.Vector{}, fmt.Errorf("the upstream warns: %.200s", r.Warnings[0])
	}
	return r.Vector, nil
}

// followStores empties the states when the upstream has gained a store. It may have been down for so
// long that the upstream had forgotten it, and what was fed meanwhile lacks its series.
func (s *Maintainer) followStores(ctx context.Context) error {
	before := s.view.Load().profile
	if !before.ListsStores {
		return nil
	}
	stores, err := s.Upstream.Stores(ctx)
	if err != nil || slices.Equal(stores.All, before.Stores) {
		return err
	}
	added := stores.Added(before.Stores)
	if added != "" && len(before.Stores) > 0 {
		s.Log.Warn("the upstream has gained a store; all states are rebuilt", "store", added)
	}
	s.publish(func(v *view) { v.profile.Stores = stores.All })
	s.disk.planSaved = false
	if added != "" {
		s.dropAll()
	}
	return nil
}

// pushed is the upstream's answers for consecutive instants of a state.
type pushed struct {
	vectors []series.Vector
	err     error
}

// keep stores the answers, of which there are none if one failed.
func (f *feeding) keep(state *planfile.State, p pushed) error {
	for _, vector := range p.vectors {
		f.put(state, vector)
	}
	return p.err
}

// pushNewest asks for a cycle's instants of each push-down state, and returns the answers by state.
func (s *Maintainer) pushNewest(ctx context.Context, v *view, guardedBefore int64) map[string]*pushed {
	all := map[string]*pushed{}
	var group errgroup.Group
	group.SetLimit(pushesAtOnce)
	for _, state := range v.states {
		if state.Feed != coverage.PushDown || v.cells[state.ID] == nil || !v.isFed(state) {
			continue
		}
		answer := &pushed{}
		all[state.ID] = answer
		p, grid := s.pieceSizeOf(v, state), v.newest(state, guardedBefore)
		if grid.Len == 0 {
			continue
		}
		if s.Now().Before(p.paused) {
			answer.err = p.why
			continue
		}
		group.Go(func() error {
			answer.err = recovering(func() (err error) {
				answer.vectors, err = s.pushInPieces(ctx, v, state, p, grid)
				return err
			})
			return nil
		})
	}
	_ = group.Wait() // each error is with its state
	return all
}

// pushInPieces asks for a grid in as few pieces as the upstream takes.
func (s *Maintainer) pushInPieces(cycle context.Context, v *view, state *planfile.State, p *pieceSize, grid series.Grid) (vectors []series.Vector, _ error) {
	ctx, cancel := context.WithTimeout(cycle, pushTimeout)
	defer cancel()
	for i := 0; i < grid.Len; {
		part := grid.Slice(i, min(grid.Len, i+p.limit(s.Now())))
		vector, err := s.push(ctx, v, state, part, grid.End())
		switch {
		case err == nil:
			vectors, i = append(vectors, vector), i+part.Len
		case !prom.TooMuch(err) || cycle.Err() != nil:
			return nil, s.Upstream.Isolate(ctx, err)
		case !p.refused(part.Len, s.Now()) || ctx.Err() != nil:
			p.paused, p.why = s.Now().Add(heavyPause), tooHeavy(err)
			return nil, p.why
		}
	}
	return vectors, nil
}

// pushPast asks for pieces of the past of push-down states. It fails only in an outage.
func (s *Maintainer) pushPast(ctx context.Context, f *feeding, pieces []piece) error {
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	for _, one := range pieces {
		p, began := s.pieceSizeOf(f.view, one.state), s.Now()
		vector, err := s.push(ctx, f.view, one.state, one.grid, f.sealedUpTo())
		switch {
		case err == nil:
			f.put(one.state, vector)
			// The next cycle waits for a piece, and must still end within the staleness.
			p.answered(one.grid.Len, len(vector.Series), s.Now().Sub(began), max(f.timing.Cycle()/3, time.Second))
		case prom.TooMuch(err):
			if !p.refused(one.grid.Len, s.Now()) {
				s.putOff(f.view, one, tooHeavy(err))
			}
		case prom.IsOutage(s.Upstream.Isolate(ctx, err)):
			return err
		default:
			s.putOff(f.view, one, err)
		}
	}
	return nil
}
