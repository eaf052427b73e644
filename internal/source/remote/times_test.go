package remote

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/ir"
)

func TestTimesHoldWholePanesOfAllThatWasAdded(t *testing.T) {
	const width = 60
	r := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var times Times
		var added []int64
		for range 1 + r.IntN(80) {
			at := r.Int64N(200_000) - 100_000
			times.Add(Times{Spans: []Span{{at, at + r.Int64N(50)}}})
			added = append(added, at)
		}
		panes := times.Panes(width)
		has := func(v ir.Value) bool {
			in, err := kernel.Evaluate(panes.Has(ir.NewConst(v)))
			if err != nil || in.Null {
				t.Fatal(in, err)
			}
			return in.Int != 0
		}
		at := func(micros int64) ir.Value { return ir.TimeValue(time.UnixMicro(micros)) }
		if len(panes.Spans) > mostSpans || !has(at(added[0])) || !has(at(added[len(added)-1])) || has(at(slices.Min(added)-width)) || has(ir.NullValue(at(0).Type)) ||
			slices.ContainsFunc(panes.Spans, func(s Span) bool { return s.First%width != 0 || (s.Last+1)%width != 0 }) {
			t.Fatalf("%v became %v", added, panes)
		}
	}
}

func TestTimesOfHoldEveryTimeThatMeetsTheCondition(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	column := ir.NewRef(0, ir.TimestampTZ.Type())
	at := func(micros int64) ir.Expr { return ir.NewConst(ir.TimeValue(time.UnixMicro(micros))) }
	var condition func(depth int) ir.Expr
	condition = func(depth int) ir.Expr {
		if depth > 0 {
			return []func(...ir.Expr) ir.Expr{ir.AllOf, ir.AnyOf}[r.IntN(2)](condition(depth-1), condition(r.IntN(depth)))
		}
		fn := []*ir.Function{ir.Eq, ir.Lt, ir.Le, ir.Gt, ir.Ge}[r.IntN(5)]
		if r.IntN(2) == 0 {
			return ir.Predicate(fn, at(r.Int64N(20)), column)
		}
		return ir.Predicate(fn, column, at(r.Int64N(20)))
	}
	for range 300 {
		c := condition(3)
		times := TimesOf(c, column)
		for micros := int64(-1); micros <= 20; micros++ {
			met, err := kernel.Evaluate(ir.Substitute(c, []ir.Expr{at(micros)}))
			if err != nil || times.Holds(micros) != (met.Int != 0) {
				t.Fatalf("%v at %d is %v (%v), but its times are %v", c, micros, met, err, times)
			}
		}
	}
}
