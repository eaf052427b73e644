package timeseries

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/internal/state/store"
)

// Where samples cannot be read, the sealed instants of a forwarded answer are kept as the cells of a
// state for the whole query. No digest was taken before that answer, so it is used only briefly. A
// wish meanwhile has the state filled like a planned one.

const (
	// MaxKeptAnswer is the most bytes of a forwarded answer that are kept.
	MaxKeptAnswer = 16 << 20
	// keptFor leaves a change to the upstream's history less than a minute to go unnoticed.
	keptFor = 45 * time.Second
	// mostKeptBytes bounds all answers that are kept, however large the budget.
	mostKeptBytes = 64 << 20
	// finestWishedStep bounds the instants of a wish, which is for whole blocks however few were asked for.
	finestWishedStep = time.Second
)

// keptAnswer is a forwarded answer. It is parsed when it is first needed.
type keptAnswer struct {
	at    time.Time
	bytes int64
	cells func() *store.Cells // nil if it was not whole
}

// keeping is what it takes to keep the answer to a request that is being forwarded.
type keeping struct {
	view  *view
	state *planfile.State
	began time.Time
}

// Keeps reports whether [Maintainer.Forwarded] wants the body of the upstream's answer.
func (a *Answer) Keeps() bool { return a.keeping != nil }

// wholeQuery returns the state that would hold a request's answer, or nil if none can.
func (a *answering) wholeQuery(c *compiled) *planfile.State {
	v := a.view
	if !v.plan.Planner().OnlyPushes() || !c.understood || c.Scalar || a.Grid.Start < 0 {
		return nil
	}
	step := a.Grid.Step
	if a.Instant {
		step = time.Minute.Milliseconds()
	}
	// VictoriaMetrics has its own meaning for a single instant, and may move a range that is off its step.
	if v.profile.Syntax.MetricsQL && (a.Grid.Len == 1 || a.Grid.Start%step != 0) || a.Instant && hasNode(c.Root, ordersSeries) {
		return nil
	}
	const entryBytes = 4096
	return v.routes.wholeQueries.Get(fmt.Sprint(step, " ", a.Grid.Start%step, " ", a.Query), func() (*planfile.State, int64) {
		state, _ := v.plan.Planner().StepsOf(a.Query, step, a.Grid.Start%step) // nil if it cannot be stored
		return state, int64(entryBytes + len(a.Query))
	})
}

// fromKept answers by what earlier requests have left in a state, if that reaches further than the
// planned stretch, and otherwise by that.
func (a *answering) fromKept(ctx context.Context, c *compiled, planned stretch, state *planfile.State) (Answer, error) {
	best, bestView := c, a.view
	kept := &compiled{Lowered: c.Lowered, Route: &routing.Route{Source: planfile.FromState, Plan: state.Spec.Read(), States: []*planfile.State{state}}}
	consider := func(v *view) {
		a.view = v
		if s := a.stretchOf(kept); s.j-s.i > planned.j-planned.i {
			best, bestView, planned = kept, v, s
		}
	}
	published := a.view
	consider(published)
	if forwarded := published.reads.keptAnswer(state.ID, a.now); forwarded != nil && !planned.isWhole() {
		own := *published
		own.cells = map[string]*store.Cells{state.ID: forwarded}
		consider(&own)
	}
	a.view = bestView
	answer, err := a.fromStates(ctx, best, planned)
	if best == kept {
		a.wishForCells(published, state, a.Grid, a.now)
	} else if answer.Source == planfile.FromUpstream && published.plan.Router().State(state.ID) == nil {
		answer.keeping = &keeping{published, state, a.now}
	}
	return answer, err
}

// keep holds on to a forwarded answer that had status 200.
func (s *Maintainer) keep(k *keeping, grid series.Grid, body []byte, encoding string) {
	sealed := k.began.Add(-k.view.lag - k.view.timing.Lateness - k.view.lookahead(k.state)).UnixMilli()
	if grid.Start > sealed {
		return
	}
	s.wishForCells(k.view, k.state, grid, k.began)
	allStores := sync.OnceValue(func() bool {
		const patience = 5 * time.Second
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		return s.Upstream.CheckStores(ctx, k.view.profile) == nil
	})
	go allStores() // now, since one that was missing may come back
	k.view.reads.keepAnswer(k.state.ID, keptAnswer{at: k.began, bytes: int64(len(body)), cells: sync.OnceValue(func() *store.Cells {
		vector, err := prom.ParseWhole(body, encoding, grid)
		if err != nil || !allStores() {
			return nil
		}
		return emptyCells(k.state).Put(vector, sealed).WithoutProvisional()
	})})
	s.Pool.Grew()
}

func (s *Maintainer) wishForCells(v *view, state *planfile.State, grid series.Grid, now time.Time) {
	asked := history.Span{From: grid.Start, To: grid.End()}
	if isTooLongToWish(asked) || state.Spec.Step < finestWishedStep {
		return
	}
	span := wishedSpan(asked, now)
	s.inbox.add(asking{state: state, need: need{Span: span}})
	wished := slices.ContainsFunc(v.wishes[state.ID], func(w wish) bool { return w.Has(span) })
	if !wished && !v.refused[state.ID].After(now) {
		s.callCycle()
	}
}

// addCells adds a state for a whole query to a view, unless it has it or has no room. It returns the view's own.
func (s *Maintainer) addCells(ctx context.Context, v *view, a asking, room int64) (*planfile.State, error) {
	if known := v.state(a.state.ID); known != nil || len(v.added) >= mostAdded || room <= 0 {
		return known, nil
	}
	own := *a.state
	for _, in := range v.inputsOf(&own) {
		count, err := s.count(ctx, in.scan, min(a.To, v.sealedUpTo()))
		if err != nil {
			return nil, s.Upstream.Isolate(ctx, err)
		}
		own.RawSeries += count
	}
	v.added = append(slices.Clone(v.added), &own)
	v.cells[own.ID] = emptyCells(&own)
	s.follow(v)
	return &own, nil
}

func (rs *reads) keepAnswer(state string, answer keptAnswer) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.answers == nil {
		rs.answers = map[string]keptAnswer{}
	}
	if rs.answerBytes()+answer.bytes <= mostKeptBytes {
		rs.answers[state] = answer
	}
}

func (rs *reads) answerBytes() (bytes int64) {
	for answer := range maps.Values(rs.answers) {
		bytes += answer.bytes
	}
	return bytes
}

// keptAnswer returns the cells of the last forwarded answer for a state, or nil.
func (rs *reads) keptAnswer(state string, now time.Time) *store.Cells {
	rs.mu.Lock()
	answer, ok := rs.answers[state]
	rs.mu.Unlock()
	if !ok || now.Sub(answer.at) > keptFor {
		return nil
	}
	return answer.cells()
}
