package timeseries

import (
	"time"

	"github.com/asapd/asapd/internal/planner/planfile"
)

const (
	// mostInstants is under the 11,000 points that Prometheus, Thanos and Mimir give a series.
	mostInstants = 10_000
	// mostCells bounds the answer to one piece, and so the memory that parsing it takes.
	mostCells = 100_000
	// fewInstants is the least that slowness alone cuts a piece to. With fewer, the time goes to
	// reading the same windows again.
	fewInstants = 8
	// refusalHolds is how long pieces stay smaller than one that was refused. The upstream may only have been busy.
	refusalHolds = 10 * time.Minute
)

// pieceSize is how many instants of a push-down state the upstream is asked for at once.
type pieceSize struct {
	instants int // of the next piece of backfill
	ceiling  int // half of the last piece that was refused
	until    time.Time

	paused time.Time // until then, cycles do not ask for the state
	why    error
}

// pieceSizeOf returns a state's pieceSize. The first is a guess from the counted series.
func (s *Maintainer) pieceSizeOf(v *view, state *planfile.State) *pieceSize {
	if s.pieceSizes[state.ID] == nil {
		perInstant := max(state.RawSeries, 1) * int64(max(1, state.Spec.Step/v.profile.ScrapeInterval))
		instants := min(max(pieceSamples/perInstant, fewInstants), mostInstants, max(1, mostCells/max(state.Rows, 1)))
		s.pieceSizes[state.ID] = &pieceSize{instants: int(instants)}
	}
	return s.pieceSizes[state.ID]
}

// limit returns the most instants that the upstream is expected to take.
func (p *pieceSize) limit(now time.Time) int {
	if now.Before(p.until) {
		return p.ceiling
	}
	return mostInstants
}

func (p *pieceSize) size(now time.Time) int { return min(p.instants, p.limit(now)) }

// refused halves the pieces, and reports whether the refused one could be.
func (p *pieceSize) refused(instants int, now time.Time) bool {
	p.ceiling, p.until = max(1, instants/2), now.Add(refusalHolds)
	p.instants = min(p.instants, p.ceiling)
	return instants > 1
}

// answered sizes the next piece so that it takes no longer than is wanted.
func (p *pieceSize) answered(instants, series int, took, wanted time.Duration) {
	switch {
	case took > wanted:
		p.instants = min(p.instants, max(instants/2, fewInstants))
	case took < wanted/2:
		p.instants = max(p.instants, 2*instants)
	}
	p.instants = min(p.instants, mostInstants, max(1, mostCells/max(series, 1)))
}
