package planner

import (
	"errors"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
	"github.com/asapd/asapd/summaries"
	"github.com/asapd/asapd/workload"
)

// describeTable is describe for a table state. SQL has no summaries, so one is written as an aggregate
// that it could give, such as the median, with its sketch beside the text.
func describeTable(spec *coverage.State) (state planfile.State, err error) {
	def, ok := spec.Def.(*ir.Aggregate)
	if !ok {
		return state, errors.New("it is no aggregate")
	}
	state.Contents = planfile.Contents{Kind: coverage.Table, Language: string(workload.SQL)}
	state.Description = planfile.Description{Selection: selectionOf(def), Keys: []string{}}
	names, plain := ir.NewPrinter().Names(def.Input), *def
	for _, k := range def.Keys {
		state.Keys = append(state.Keys, ir.FormatExpr(k, names))
	}
	if filter, ok := def.Input.(*ir.Filter); ok {
		state.Selection = ir.FormatExpr(filter.Predicate, names)
	}
	plain.Measures = slices.Clone(def.Measures)
	for i, m := range def.Measures {
		if m.Fn != ir.Summarize {
			continue
		}
		state.Sketches = append(state.Sketches, planfile.ColumnSketch{Column: len(def.Keys) + i + 1, Sketch: planfile.Sketch(m.Sketch)})
		plain.Measures[i] = m.StandIn()
	}
	state.Definition, err = sql.Spell(plain.Build())
	return state, err
}

// withdraw takes the text from each table state whose text does not lower to its definition, and
// reports whether there was any. Lowering is slow, so this is asked only of those that are chosen.
func (j *job) withdraw(specs []*coverage.State) (some bool) {
	specs = slices.DeleteFunc(slices.Clone(specs), func(s *coverage.State) bool { return s.Kind != coverage.Table })
	states := make([]planfile.State, len(specs))
	for i, spec := range specs {
		states[i] = j.described(spec)
	}
	j.lowerTexts(states, j.texts)
	for i, spec := range specs {
		if again, err := j.definition(&states[i], j.texts.of(&states[i])); err != nil || again.ID() != spec.Def.ID() {
			j.records[spec.Def.ID()], some = planfile.State{}, true
		}
	}
	return some
}

// tableDefinition turns a table state's lowered text into its definition.
func (s *Planner) tableDefinition(lowered ir.Node, sketches []planfile.ColumnSketch) (ir.Node, error) {
	a, ok := lowered.(*ir.Aggregate)
	var g coverage.Grouping
	if ok {
		g, ok = coverage.NewSplitter().Grouping(a)
	}
	if !ok || lowered.Traits().Has(ir.Parametric|ir.OnGrid) {
		return nil, errors.New("it is no aggregate of tables that lists its keys and then its measures")
	}
	for _, sketch := range sketches {
		i := sketch.Column - 1 - len(g.Keys)
		if err := summaries.Check(ir.Sketch(sketch.Sketch)); err != nil {
			return nil, err
		}
		if i < 0 || i >= len(g.Measures) {
			return nil, errors.New("a sketch's column is no measure")
		}
		summary, ok := g.Measures[i].AsSummary(ir.Sketch(sketch.Sketch))
		if !ok {
			return nil, errors.New("a sketch does not suit its column")
		}
		g.Measures[i] = summary
	}
	return s.narrowed(g.Node()), nil
}

// narrowed returns a table state's definition with its selection below the aggregates that it reads,
// so that each level holds only the rows that it needs.
func (s *Planner) narrowed(def *ir.Aggregate) ir.Node {
	if _, selects := def.Input.(*ir.Filter); !selects {
		return def
	}
	return def.WithInputs(pass1.Narrow(def.Input, s.pass1Options(def)))
}

// narrow gives a proposed table state its narrowed definition.
func (j *job) narrow(state *coverage.State) {
	if state.Kind == coverage.Table {
		state.Def = j.narrowed(state.Def.(*ir.Aggregate))
	}
}

// tableFeeds returns the plans that compute a table state. One over joins gains from Pass 1.
func (s *Planner) tableFeeds(def ir.Node) []ir.Node {
	if _, direct := def.Inputs()[0].(*ir.Scan); !direct {
		if input, err := s.Choose(def.Inputs()[0], ir.Guarantee{}, ""); err == nil {
			return []ir.Node{def.WithInputs(input)}
		}
	}
	return []ir.Node{def}
}
