package planner

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/pass1"
)

const (
	byPod     = "SELECT k, a, count(*) n FROM t GROUP BY 1, 2"
	twoLevels = "SELECT k, max(n) n FROM (" + byPod + ") x GROUP BY 1"
)

func TestAPushedFilterNarrowsEveryLevel(t *testing.T) {
	for _, text := range []string{
		twoLevels + " HAVING k = 'a'",
		"SELECT k, sum(n) FROM (SELECT k, a, max(n) n FROM (SELECT k, a, b, count(*) n FROM t GROUP BY 1, 2, 3) x GROUP BY 1, 2) y GROUP BY 1 HAVING k = 'a'",
		"SELECT * FROM (" + twoLevels + ") y WHERE k = 'a'",
		"SELECT y.k, y.n, z.s FROM (" + twoLevels + ") y JOIN (SELECT k, sum(v) s FROM t GROUP BY 1) z ON y.k = z.k WHERE z.k = 'a'",
	} {
		plan := mustPlan(t, asking(time.Second, text))
		q := plan.Queries[0]
		won := q.Rewrites[slices.IndexFunc(q.Rewrites, func(r planfile.Rewrite) bool { return r.ID == q.Candidate })]
		if q.Source != planfile.FromState || !slices.Contains(won.Rules, pass1.PushFilterBelowAggregate) {
			t.Errorf("%s is from %s, by %v", text, q.Source, won)
		}
		for _, state := range plan.States {
			if !strings.Contains(state.Definition, `FROM "t" WHERE "k" = 'a'`) || !slices.Contains(state.Rules, pass1.PushFilterBelowAggregate) {
				t.Errorf("%s reads %s, by %v", text, state.Definition, state.Rules)
			}
		}

		s := sharingSetting()
		s.Disabled = []string{pass1.PushFilterBelowAggregate}
		proposed, err := s.candidates(t.Context(), asking(time.Second, text))
		if err != nil || len(proposed) == 0 {
			t.Fatal(proposed, err)
		}
		for _, state := range proposed {
			if strings.Contains(state.Definition, `FROM "t" WHERE`) {
				t.Errorf("without the rule, %s is proposed", state.Definition)
			}
		}
	}
}

func TestANarrowStateStandsBesideAWideOneOnlyIfItPays(t *testing.T) {
	for every, want := range map[time.Duration]int{100 * time.Millisecond: 2, time.Hour: 1} {
		w := asking(time.Second, byPod, twoLevels+" HAVING k = 'a'")
		w.Queries[1].Every = every
		if got := answering(mustPlan(t, w)); len(got) != want {
			t.Errorf("asked every %s: %q", every, got)
		}
	}
}

func TestHavingGoesBelowASharedAggregateOnlyIfEachConsumerHasOne(t *testing.T) {
	const sums = "SELECT k, a, sum(v) FROM t GROUP BY 1, 2"
	for _, c := range []struct {
		second, want string
	}{
		{" HAVING a > 5 AND k = 'b'", `a > 5 AND k IN ('a', 'b')`},
		{" HAVING a > 5", `a > 5`},
		{"", ``},
	} {
		w := asking(5*time.Minute, sums+" HAVING a > 5 AND k = 'a'", sums+c.second)
		proposed, err := sharingSetting().candidates(t.Context(), w)
		if err != nil {
			t.Fatal(err)
		}
		var narrowest *planfile.State
		for i, state := range proposed {
			alone := &Plan{Plan: planfile.Plan{States: []planfile.State{state}}}
			sharingSetting().connect(alone)
			shared := true
			for _, q := range w.Queries {
				lowered, _ := sharingSetting().Lower(q, q.Text)
				shared = shared && alone.Router().Route(lowered.Root, gridOf(formsOf(q)[0]), true, nil).Source == planfile.FromState
			}
			if shared && (narrowest == nil || len(state.Selection) > len(narrowest.Selection)) {
				narrowest = &proposed[i]
			}
		}
		conjuncts := func(text string) []string { return slices.Sorted(strings.SplitSeq(text, " AND ")) }
		if narrowest == nil || !slices.Equal(conjuncts(narrowest.Selection), conjuncts(c.want)) {
			t.Errorf("beside %q, the narrowest shared state is %+v", c.second, narrowest)
		}
	}
}

func TestWithoutLiftingNoMatcherBecomesAKey(t *testing.T) {
	w := asking(time.Second, `sum(m{k="a"})`, `sum(m{k="b"})`, "SELECT sum(v) FROM t WHERE k = 'a'", "SELECT sum(v) FROM t WHERE k = 'b'")
	for _, disabled := range [][]string{nil, {pass1.LiftFilterAboveAggregate}} {
		s := sharingSetting()
		s.Disabled = disabled
		proposed, err := s.candidates(t.Context(), w)
		if err != nil {
			t.Fatal(err)
		}
		keyed := slices.DeleteFunc(proposed, func(state planfile.State) bool { return !slices.Contains(state.Keys, "k") })
		if (len(keyed) > 0) != (disabled == nil) {
			t.Errorf("without %v, %d states have the key", disabled, len(keyed))
		}
	}
}

func TestEachLoserStandsOnceAndNamesItsFigure(t *testing.T) {
	figure := regexp.MustCompile(`\d(ns|µs|ms|s| B| KiB| MiB| GiB)`)
	q := mustPlan(t, asking(time.Second, twoLevels+" HAVING k = 'a'")).Queries[0]
	seen := map[[2]float64]bool{}
	for _, c := range q.Candidates {
		figures := [2]float64{c.Upkeep, float64(c.Bytes)}
		if seen[figures] || !c.Chosen && !figure.MatchString(c.Reason) {
			t.Errorf("%+v", c)
		}
		seen[figures] = true
	}
	if len(seen) < 4 {
		t.Errorf("there are %d candidates, and not a wide and a narrow one for each level", len(seen))
	}
}

// endsAfter is a context that ends once it has been asked so often whether it has.
type endsAfter struct {
	context.Context //nolint:containedctx // it is one
	left            *atomic.Int64
	cancel          func()
}

func (c endsAfter) Err() error {
	if c.left.Add(-1) < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestAnInterruptedSearchGivesAPlanThatLoads(t *testing.T) {
	w := asking(time.Second, twoLevels+" HAVING k = 'a'", `sum(rate(m[5m]))`)
	withStates := 0
	for patience := int64(0); ; patience++ {
		ctx, cancel := context.WithCancel(t.Context())
		left := &atomic.Int64{}
		left.Store(patience)
		plan, err := sharingSetting().Plan(endsAfter{ctx, left, cancel}, w)
		cancel()
		if err == nil {
			break
		}
		if !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		if plan == nil {
			continue
		}
		file, _ := json.Marshal(plan)
		if _, err := sharingSetting().Load(file); err != nil || len(plan.Queries) != len(w.Queries) {
			t.Fatalf("%v: %s", err, file)
		}
		withStates += min(1, len(plan.States))
	}
	if withStates == 0 {
		t.Error("no interrupted plan had a state")
	}
}
