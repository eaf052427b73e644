package planfile

import (
	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// State is a state that the plan builds.
type State struct {
	ID string `json:"id"`
	Contents
	Description
	Estimate
	// Reads are the states that it is kept current from.
	Reads    []string `json:"reads,omitempty"`
	Compiled `json:"-"`
}

// Contents says what a state holds and how it is fed. That is all that building it takes.
type Contents struct {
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
}

// Description is what people are shown of a state.
type Description struct {
	Family    string   `json:"family"`
	Keys      []string `json:"keys"`
	Selection string   `json:"selection"`
	Rule      string   `json:"rule,omitempty"`      // of Pass 2
	Rules     []string `json:"rules"`               // all that are behind it: Pass 1's, then that one
	Consumers []string `json:"consumers,omitempty"` // the queries that it answers
}

// Estimate is what the planner expects of a state.
type Estimate struct {
	Bytes       int64   `json:"bytes"`
	Rows        int64   `json:"rows"`                   // series or groups
	RawSeries   int64   `json:"raw_series"`             // under its definition
	Upkeep      float64 `json:"upkeep"`                 // seconds each second
	Saves       float64 `json:"saves"`                  // its share of what its consumers save, likewise
	ReadSeconds float64 `json:"read_seconds,omitempty"` // for all of a table state
	EdgeSeconds float64 `json:"edge_seconds,omitempty"` // and for the raw ends of a time range
}

// Compiled is a state in the IR, which is never stored.
type Compiled struct {
	// Spec is the state as the stages know it.
	Spec *coverage.State
	// Feeds are plans that compute a pulled step state or a table state, the cheapest first. The last reads no other step state.
	Feeds []ir.Node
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
