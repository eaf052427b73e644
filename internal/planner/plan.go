package planner

import (
	"time"

	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// FormatVersion is the version of the plan's JSON.
const FormatVersion = 1

// Plan is the record of every decision. The terminal, the page and the plan file all show it.
type Plan struct {
	Version int     `json:"version"`
	Bytes   int64   `json:"bytes"`
	Queries []Query `json:"queries"`
	States  []State `json:"states"`
	Skipped []Skip  `json:"skipped"`

	Budget   int64    `json:"budget"`
	Accuracy Bound    `json:"accuracy"` // of the requests that are none of Queries
	Cost     Cost     `json:"cost"`
	Notes    []string `json:"notes,omitempty"`
	// AtOnePercent is what the exact queries that a sketch could answer would gain by it.
	AtOnePercent *Gain `json:"at_one_percent,omitempty"`
	// Staleness and Lateness are the workload's own, if it has them.
	Staleness *model.Duration `json:"staleness,omitempty"`
	Lateness  *model.Duration `json:"lateness,omitempty"`

	router   *Router
	workload *workload.Workload // nil for a plan that was loaded
}

// Cost is the seconds of work that each second takes, upstream and here together.
type Cost struct {
	Total      float64 `json:"total"`
	Baseline   float64 `json:"baseline"`    // without any state
	LowerBound float64 `json:"lower_bound"` // no choice among the candidates is cheaper
	Gap        float64 `json:"gap"`         // by which Total is above LowerBound, as a share of Total
}

// Gain compares some queries' plans at two accuracies.
type Gain struct {
	Queries    int     `json:"queries"`
	ExactCost  float64 `json:"exact_cost"`
	Cost       float64 `json:"cost"`
	ExactBytes int64   `json:"exact_bytes"`
	Bytes      int64   `json:"bytes"`
}

// Where an answer comes from.
const (
	FromState    = "state"
	FromBoth     = "mixed"
	FromUpstream = "upstream"
	FromScan     = "scan"
)

// Query is the plan for one query, in its usual form.
type Query struct {
	Name      string   `json:"name"`
	Language  string   `json:"language"`
	Text      string   `json:"text"`
	Source    string   `json:"source"`
	Guarantee string   `json:"guarantee"`
	States    []string `json:"states"`
	Reason    string   `json:"reason"`

	File     string         `json:"file,omitempty"`
	Line     int            `json:"line,omitempty"`
	Output   string         `json:"output,omitempty"` // the file that a batch run answered it in
	Group    string         `json:"group,omitempty"`
	Asked    string         `json:"asked,omitempty"` // the usual form's text, where that is not Text
	Every    model.Duration `json:"every"`
	Range    model.Duration `json:"range"`
	Step     model.Duration `json:"step"`
	Accuracy Bound          `json:"accuracy"`
	Opaque   []string       `json:"opaque,omitempty"` // why parts of it are left to the upstream

	Seconds         float64     `json:"seconds"`          // expected for one answer
	BaselineSeconds float64     `json:"baseline_seconds"` // and without any state
	SpeedUp         float64     `json:"speed_up"`
	Candidates      []Candidate `json:"candidates,omitempty"`
}

// Candidate is a state that could answer some of a query, and what became of it.
type Candidate struct {
	Definition string  `json:"definition"`
	Kind       string  `json:"kind"`
	Feed       string  `json:"feed,omitempty"`
	Family     string  `json:"family"`
	Rule       string  `json:"rule"`
	Guarantee  string  `json:"guarantee"`
	Chosen     bool    `json:"chosen"`
	Seconds    float64 `json:"seconds"` // of the query's answer with it
	Upkeep     float64 `json:"upkeep"`  // with the states that it needs
	Bytes      int64   `json:"bytes"`   // likewise
	Reason     string  `json:"reason,omitempty"`
}

// State is a state that the plan builds.
type State struct {
	ID        string   `json:"id"`
	Family    string   `json:"family"`
	Keys      []string `json:"keys"`
	Selection string   `json:"selection"`
	Bytes     int64    `json:"bytes"`

	Kind       coverage.Kind  `json:"kind"`
	Feed       coverage.Feed  `json:"feed,omitempty"` // of a PromQL state
	Language   string         `json:"language"`
	Definition string         `json:"definition"` // canonical query text, lowered again on load
	Sketch     *Sketch        `json:"sketch,omitempty"`
	Sketches   []ColumnSketch `json:"sketches,omitempty"` // of a table state
	Step       model.Duration `json:"step,omitempty"`
	Phase      model.Duration `json:"phase,omitempty"`
	Retention  model.Duration `json:"retention,omitempty"`
	Delay      model.Duration `json:"delay,omitempty"`
	Observed   []string       `json:"observed,omitempty"`

	Rule        string   `json:"rule,omitempty"`
	Rows        int64    `json:"rows"`                   // expected series or groups
	RawSeries   int64    `json:"raw_series"`             // expected under its definition
	Upkeep      float64  `json:"upkeep"`                 // seconds each second
	Saves       float64  `json:"saves"`                  // its share of what its consumers save, likewise
	ReadSeconds float64  `json:"read_seconds,omitempty"` // expected for all of a table state
	EdgeSeconds float64  `json:"edge_seconds,omitempty"` // and for the raw ends of a time range
	Reads       []string `json:"reads,omitempty"`        // the states that it is kept current from
	Consumers   []string `json:"consumers,omitempty"`    // the queries that it answers

	// Spec is the state as the stages know it.
	Spec *coverage.State `json:"-"`
	// Feeds are plans that compute a pulled step state or a table state, the cheapest first. The last reads no other step state.
	Feeds []ir.Node `json:"-"`
}

// Sketch is the summary that a state holds in place of its definition's quantile.
type Sketch struct {
	Family  ir.Family `json:"family"`
	Epsilon float64   `json:"epsilon,omitempty"`
	Delta   float64   `json:"delta,omitempty"`
}

// ColumnSketch is the summary that a table state holds in place of one column of its definition.
type ColumnSketch struct {
	Column int `json:"column"` // counted from 1
	Sketch
}

// Bound is an accuracy.
type Bound struct {
	Kind    string  `json:"kind"` // exact, relative, rank or none
	Epsilon float64 `json:"epsilon,omitempty"`
	Delta   float64 `json:"delta,omitempty"`
}

var boundKinds = []string{ir.Exact: "exact", ir.RelativeError: "relative", ir.RankError: "rank", ir.NoGuarantee: "none"}

func boundOf(g ir.Guarantee) Bound { return Bound{boundKinds[g.Kind], g.Epsilon, g.Delta} }

// Guarantee returns the weakest guarantee that meets the bound. An unknown kind is exact.
func (b Bound) Guarantee() ir.Guarantee {
	for kind, name := range boundKinds {
		if name == b.Kind {
			return ir.Guarantee{Kind: ir.ErrorKind(kind), Epsilon: b.Epsilon, Delta: b.Delta}
		}
	}
	return ir.Guarantee{}
}

// Skip is something in the input that is not planned.
type Skip struct {
	File   string `json:"file"`
	Name   string `json:"name"`
	Text   string `json:"text"`
	Reason string `json:"reason"`
}

// Router returns what routes requests through the plan.
func (p *Plan) Router() *Router { return p.router }

// Reach returns how far back a state is kept: a little more than it promises, since a range's start
// is floored to its step and a page takes a moment to ask.
func (s *State) Reach(t Timing) time.Duration {
	return s.Spec.Retention + s.Spec.Step + t.Unsealed()
}
