package coverage

import (
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/ir"
)

// Cover is a way to answer a subplan from a state.
type Cover struct {
	State *State
	Plan  ir.Node // equal to the subplan; it reads the state, or for a head the raw samples
	// Assumes holds matchers that were dropped. The cover is right if each accepts every value
	// that the state observed of its label.
	Assumes []Assumption
}

// Assumption is a condition on one label of a metric's series.
type Assumption struct {
	Metric, Label string
	Condition     ir.Expr
}

// indexKey is where a definition is filed: under its base, and under one equality that it selects on,
// so that a subplan is not compared with the states of all other values.
type indexKey struct {
	base, equality ir.ID
	observed       string
}

// Index finds the states that cover a subplan. Several goroutines may use it, each with its own splitter.
type Index struct {
	lookback time.Duration
	largest  int // the size of a subplan that is still looked up
	byKey    map[indexKey][]*definition
	observed map[string][][]string // by metric, the distinct sets of observed labels
}

// NewIndex files some states, for an upstream with the given lookback.
func NewIndex(states []*State, lookback time.Duration) *Index {
	x := &Index{lookback: lookback, largest: MaxDefinition, byKey: map[indexKey][]*definition{}, observed: map[string][][]string{}}
	var all []*definition
	known := map[indexKey]*definition{}
	for _, state := range states {
		key := indexKey{base: state.Def.ID(), observed: strings.Join(state.Observed, ",")}
		if known[key] == nil {
			known[key] = &definition{node: state.Def}
			all = append(all, known[key])
		}
		known[key].states = append(known[key].states, state)
	}
	EachWithSplitter(len(all), func(s *Splitter, i int) { s.define(all[i]) })
	for _, d := range all {
		x.largest = max(x.largest, d.size) // a plan file may hold a larger one
		x.add(d)
	}
	return x
}

func (x *Index) add(d *definition) {
	labels := d.states[0].Observed
	observed := strings.Join(labels, ",")
	x.file(d, d.form, observed)
	if d.grouping != nil {
		x.file(d, &d.grouping.Input, observed)
	}
	if observed == "" {
		return
	}
	for _, metric := range metrics(d.node) {
		if !slices.ContainsFunc(x.observed[metric], func(l []string) bool { return slices.Equal(l, labels) }) {
			x.observed[metric] = append(x.observed[metric], labels)
		}
	}
}

func metrics(n ir.Node) (names []string) {
	ir.Walk(n, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok && scan.Table.Metric {
			names = append(names, scan.Table.Name)
		}
	})
	return names
}

func (x *Index) file(d *definition, f *Form, observed string) {
	at := indexKey{base: f.Base.ID(), observed: observed}
	// Where many states have the same base, one is filed under any of its conditions, and then found
	// only by the subplans that have that very condition.
	const crowd = 48
	fewest, crowded := -1, len(x.byKey[at]) >= crowd
	for _, c := range f.Where {
		if here := (indexKey{at.base, c.ID(), observed}); (crowded || ir.CallOf(c, ir.Eq) != nil) && (fewest < 0 || len(x.byKey[here]) < fewest) {
			at, fewest = here, len(x.byKey[here])
		}
	}
	x.byKey[at] = append(x.byKey[at], d)
}

func (x *Index) near(f *Form, observed string) []*definition {
	all := x.byKey[indexKey{base: f.Base.ID(), observed: observed}]
	for _, c := range f.Where {
		if more := x.byKey[indexKey{f.Base.ID(), c.ID(), observed}]; len(more) > 0 {
			all = slices.Concat(all, more)
		}
	}
	return all
}

// Covers returns the ways to answer a subplan on a grid from one state.
func (x *Index) Covers(s *Splitter, n ir.Node, g Grid) []Cover {
	if n.Traits().Has(ir.Volatile) || isOrdered(n, g) || !s.Fits(n, x.largest) {
		return nil
	}
	usable := func(state *State) bool { return state.Kind == Table || state.Kind == Steps && state.Holds(g) }
	all := x.covers(s, n, "", nil, usable)
	if sample, ok := n.(*ir.Sample); ok && sample.Step == 0 && sample.ArgFrom == nil && sample.Anchor != ir.AtTime {
		all = append(all, x.rawCovers(s, sample, g)...)
	}
	if len(x.observed) == 0 || !n.Traits().Has(ir.OnGrid) {
		return all
	}
	tried := map[string]bool{}
	for _, metric := range metrics(n) {
		for _, labels := range x.observed[metric] {
			if name := strings.Join(labels, ","); !tried[name] {
				tried[name] = true
				if a := s.assume(n, labels, name); a.wider != nil {
					all = append(all, x.covers(s, a.wider, name, a.assumes, usable)...)
				}
			}
		}
	}
	return all
}

type assumedKey struct {
	node   ir.ID
	labels string
}

// assumed is a subplan without its matchers on some labels, or nil if they cannot be dropped.
type assumed struct {
	wider   ir.Node
	assumes []Assumption
}

// assume drops the matchers on some labels. A variable that is not "All" is never dropped.
func (s *Splitter) assume(n ir.Node, labels []string, name string) assumed {
	out, known := s.assumed[assumedKey{n.ID(), name}]
	if known {
		return out
	}
	ok := true
	if _, isScan := n.(*ir.Scan); isScan {
		out.wider = WithoutMatchers(n, func(scan *ir.Scan, label string, c ir.Expr) bool {
			if !slices.Contains(labels, label) {
				return false
			}
			ok = ok && !ir.Contains(c, func(e ir.Expr) bool { p, is := e.(*ir.Param); return is && p.Name != ir.AllValues })
			out.assumes = append(out.assumes, Assumption{scan.Table.Name, label, c})
			return true
		})
	} else {
		out.wider = ir.MapInputs(n, func(in ir.Node) ir.Node {
			part := s.assume(in, labels, name)
			if ok = ok && part.wider != nil; !ok {
				return in
			}
			for _, a := range part.assumes {
				if !slices.Contains(out.assumes, a) {
					out.assumes = append(out.assumes, a)
				}
			}
			return part.wider
		})
	}
	if !ok {
		out = assumed{}
	}
	s.assumed[assumedKey{n.ID(), name}] = out
	return out
}

// attempt is a way to answer a subplan from a definition. One that fails does so on every grid.
type attempt struct {
	node   ir.ID
	from   *definition
	rollUp bool
}

func (x *Index) covers(s *Splitter, n ir.Node, observed string, assumes []Assumption, usable func(*State) bool) (all []Cover) {
	try := func(d *definition, rollUp bool, answer func(read ir.Node) ir.Node) {
		this := attempt{n.ID(), d, rollUp}
		for i, state := range d.states {
			if !usable(state) || slices.ContainsFunc(all, func(c Cover) bool { return c.State == state }) {
				continue
			}
			if s.failed[this] {
				return
			}
			plan := answer(d.leaves[i])
			if plan == nil {
				s.failed[this] = true
				return
			}
			all = append(all, Cover{state, plan, assumes})
		}
	}
	f := s.Split(n)
	for _, d := range x.near(f, observed) {
		if d.form.Base.ID() == f.Base.ID() {
			try(d, false, func(read ir.Node) ir.Node { return d.slice(f, read) })
		}
	}
	if aggregate, ok := n.(*ir.Aggregate); ok {
		if g, ok := s.Grouping(aggregate); ok {
			for _, d := range x.near(&g.Input, observed) {
				if d.grouping != nil && d.grouping.Input.Base.ID() == g.Input.Base.ID() && d.mayHold(&g) {
					try(d, true, func(read ir.Node) ir.Node {
						if plan := d.rollUp(&g, read); plan != nil {
							return plan
						}
						return d.composed(&g, read)
					})
				}
			}
		}
	}
	return all
}

// isOrdered reports whether a subplan's rows come in an order that its consumers may rely on.
func isOrdered(n ir.Node, g Grid) bool {
	switch n := n.(type) {
	case *ir.Sort:
		return true
	case *ir.Limit:
		return len(n.Per) == 0 || g.Step == 0 // at one instant, topk gives the greatest first
	case *ir.Filter, *ir.Project:
		return isOrdered(n.Inputs()[0], g)
	}
	return false
}

// minPanes is how many panes wide a window has to be to be sure of holding a whole, sealed one.
const minPanes = 4

// rawCovers finds the heads and the pane states that hold the samples under a Sample.
func (x *Index) rawCovers(s *Splitter, n *ir.Sample, g Grid) (all []Cover) {
	f := s.Split(n.Input)
	before, _ := n.Extent(x.lookback)
	for _, d := range x.near(f, "") {
		ok := d.form.Where.Contains(f.Where)
		for _, state := range d.states {
			switch {
			case !ok:
			case state.Kind == Head && state.Delay <= max(n.Offset, 0) && state.Delay+state.Retention >= g.Range+n.Offset+before:
				all = append(all, Cover{State: state, Plan: n})
			case state.Kind == Panes && state.composes(n, g):
				// The edges are read raw, so the plan keeps all of the scan's conditions, not just the residue.
				all = append(all, Cover{State: state, Plan: n.WithSketch(state.Sketch).WithInputs(ir.Where(state.Read(), f.Where...))})
			}
		}
	}
	return all
}

// composes reports whether a pane state can give a Sample's windows on a grid. Over a range, runs do so
// through a step state. None holds an estimate, so sketches do it themselves.
func (s *State) composes(n *ir.Sample, g Grid) bool {
	merges := n.Fn.Mergeable && g.Instant
	if s.Sketch.Family != "" {
		merges = n.IsQuantile()
	}
	return merges && n.Range >= minPanes*s.Step && s.Retention >= g.Range+n.Offset+n.Range
}

// Alternative returns a subplan that equals n and may be covered in parts where n is not, or nil:
// a PromQL average as a sum and a count, since a step state holds one measure.
func Alternative(n ir.Node) ir.Node {
	a, ok := n.(*ir.Aggregate)
	if !ok || len(a.Measures) != 1 || a.Measures[0].Fn != ir.PromAvg {
		return nil
	}
	parts, _ := a.Measures[0].SumAndCount()
	side := func(m ir.Measure) ir.Node {
		return ir.Aggregate{Input: a.Input, Keys: a.Keys, Measures: []ir.Measure{m}}.Build()
	}
	columns, width := a.Schema().Refs(), len(a.Schema())
	var on []ir.Expr
	for _, key := range columns[:width-1] {
		on = append(on, ir.Predicate(ir.Eq, key, ir.Shift(key, width)))
	}
	columns[width-1] = parts.Finish([]ir.Expr{columns[width-1], ir.Shift(columns[width-1], width)})
	return ir.Select(ir.Join{Left: side(parts.Measures[0]), Right: side(parts.Measures[1]), On: ir.AllOf(on...)}.Build(), columns...)
}
