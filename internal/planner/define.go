package planner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/zeebo/xxh3"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
	"github.com/asapd/asapd/workload"
)

// topAggregate returns the aggregate that a definition ends in, or nil.
func topAggregate(def ir.Node) *ir.Aggregate {
	if p, ok := def.(*ir.Project); ok && !slices.ContainsFunc(p.Exprs[min(1, len(p.Exprs)):], func(e ir.Expr) bool { _, plain := e.(*ir.Ref); return !plain }) {
		def = p.Input
	}
	a, _ := def.(*ir.Aggregate)
	return a
}

var median = ir.NewConst(ir.FloatValue(0.5))

// spell returns a definition as text. PromQL has no summaries, so one is written as the median
// that it could give, with its sketch beside it.
func (s *Planner) spell(state *coverage.State) (language workload.Language, text string, sketch *planfile.Sketch, err error) {
	def := state.Def
	if scan, ok := def.(*ir.Scan); ok && scan.Table.Metric {
		def = ir.Sample{Input: scan, Fn: ir.Latest}.Build()
	}
	if a := topAggregate(def); a != nil && len(a.Measures) == 1 && a.Measures[0].Fn == ir.Summarize {
		m := a.Measures[0]
		sketch = (*planfile.Sketch)(&m.Sketch)
		def = ir.VectorAggregate(a.Input, a.Keys, ir.Measure{Fn: ir.PromQuantile, Type: ir.Float64.Type(), Args: []ir.Expr{m.Args[0], median}})
	}
	text, err = promql.Spell(def, s.Upstream.Syntax)
	return workload.PromQL, text, sketch, err
}

// definition turns a state's lowered text into its definition.
func (s *Planner) definition(state *planfile.State, text *lowering) (ir.Node, error) {
	if (state.Kind == coverage.Table) != (state.Language == string(workload.SQL)) {
		return nil, errors.New("its language does not suit its kind")
	}
	if text.err != nil {
		return nil, text.err
	}
	def := text.root
	switch state.Kind {
	case coverage.Head, coverage.Panes:
		if sample, ok := def.(*ir.Sample); ok && sample.Fn == ir.Latest && (state.Step > 0) == (state.Kind == coverage.Panes) {
			return sample.Input, nil
		}
	case coverage.Steps:
		a := topAggregate(def)
		if !coverage.Storable(def) || state.Step < model.Duration(time.Millisecond) {
			break
		}
		if state.Sketch == nil {
			return def, nil
		}
		if a != nil {
			if parts, ok := a.Measures[0].Summarized(ir.Sketch(*state.Sketch)); ok {
				return ir.VectorAggregate(a.Input, a.Keys, parts.Measures[0]), nil
			}
		}
	case coverage.Table:
		return s.tableDefinition(def, state.Sketches)
	}
	return nil, errors.New("it does not suit its kind and step")
}

// describe returns the part of a state's record that follows from its definition.
func (s *Planner) describe(spec *coverage.State) (planfile.State, error) {
	if spec.Kind == coverage.Table {
		return describeTable(spec)
	}
	language, text, sketch, err := s.spell(spec)
	return planfile.State{
		Contents:    planfile.Contents{Language: string(language), Definition: text, Sketch: sketch},
		Description: planfile.Description{Keys: keysOf(spec.Def), Selection: selectionOf(spec.Def)},
	}, err
}

// bindAll binds some states.
func (s *Planner) bindAll(states []planfile.State, known texts) error {
	s.lowerTexts(states, known)
	for i := range states {
		if err := s.bind(&states[i], known.of(&states[i])); err != nil {
			return err
		}
	}
	return nil
}

// bind gives a state its id and its definition in the IR, both from its text alone.
func (s *Planner) bind(state *planfile.State, text *lowering) error {
	def, err := s.definition(state, text)
	if err != nil {
		return fmt.Errorf("the state %q: %w", state.Definition, err)
	}
	identity := fmt.Sprintf("%q %q %q %q %v %d %d %d %q", s.Upstream.Address, s.Upstream.Tenant, state.Kind, state.Definition, state.Sketch, state.Step, state.Phase, state.Delay, state.Observed)
	if len(state.Sketches) > 0 {
		identity += fmt.Sprint(state.Sketches)
	}
	state.ID = fmt.Sprintf("s%012x", xxh3.HashString(identity)>>16)
	state.Spec = &coverage.State{
		ID: state.ID, Kind: state.Kind, Def: def, Observed: state.Observed, Feed: state.Feed, Origin: state.Rule,
		Step: time.Duration(state.Step), Phase: time.Duration(state.Phase), Retention: time.Duration(state.Retention), Delay: time.Duration(state.Delay),
	}
	if state.Kind == coverage.Panes && state.Sketch != nil {
		state.Spec.Sketch = ir.Sketch(*state.Sketch)
		if _, err := summaries.NewQuantiles(state.Spec.Sketch); err != nil {
			return fmt.Errorf("the state %q: %w", state.Definition, err)
		}
	}
	return nil
}

func familyOf(s *coverage.State) string {
	a := topAggregate(s.Def)
	switch {
	case s.Kind == coverage.Head:
		return "samples"
	case s.Kind == coverage.Panes:
		return cmp.Or(string(s.Sketch.Family), "runs")
	case a == nil:
		return "result"
	}
	var names []string
	for _, m := range a.Measures {
		name := strings.TrimPrefix(m.Fn.Name, "prom_")
		if m.Sketch.Family != "" {
			name = string(m.Sketch.Family)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return cmp.Or(strings.Join(names, "+"), "keys")
}

// keysOf names what tells a state's rows apart. "*" stands for whatever labels the series have.
func keysOf(def ir.Node) []string {
	keys := ir.PossibleLabels(def, func(string) []string { return []string{"*"} })
	if slices.Contains(keys, "*") {
		return []string{"*"}
	}
	return append([]string{}, keys...)
}

func selectionOf(def ir.Node) string {
	var all []string
	ir.Walk(def, func(n ir.Node) {
		scan, ok := n.(*ir.Scan)
		if !ok || scan.Where == nil {
			return
		}
		var text string
		if scan.Table.Metric {
			text = promql.Selector(scan)
			text = text[strings.Index(text, "{"):]
		} else {
			text = ir.FormatExpr(scan.Where, ir.NewPrinter().Names(ir.ScanAll(scan.Table)))
		}
		if !slices.Contains(all, text) {
			all = append(all, text)
		}
	})
	return strings.Join(all, ", ")
}

// HeadOf returns a head for a scan that no plan has. It keeps no past of its own accord.
func (s *Planner) HeadOf(scan *ir.Scan) (*planfile.State, error) {
	states := []planfile.State{{Contents: planfile.Contents{
		Kind: coverage.Head, Feed: coverage.Pull, Language: string(workload.PromQL), Definition: promql.Selector(scan),
	}}}
	return &states[0], s.bindAll(states, texts{})
}

// StepsOf returns a push-down state for a whole query that no plan has. Step and phase are in milliseconds.
func (s *Planner) StepsOf(query string, step, phase int64) (*planfile.State, error) {
	states := []planfile.State{{Contents: planfile.Contents{
		Kind: coverage.Steps, Feed: coverage.PushDown, Language: string(workload.PromQL), Definition: query,
		Step: model.Duration(step) * model.Duration(time.Millisecond), Phase: model.Duration(phase) * model.Duration(time.Millisecond),
	}}}
	if err := s.bindAll(states, texts{}); err != nil {
		return nil, err
	}
	return &states[0], nil
}
