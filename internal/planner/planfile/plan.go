// Package planfile is the record of a plan, as it is shown and stored. It holds no logic of planning.
package planfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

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
	// Load is Cost by who does the work, without the queries that have no data.
	Load Load `json:"load"`
	// Settings are those that the plan was made under, defaults too, by their flags' names. "sizes" is "counted" or [Guessed].
	Settings map[string]string `json:"settings,omitempty"`
	// AtOnePercent is what the exact queries that a sketch could answer would gain by it.
	AtOnePercent *Gain `json:"at_one_percent,omitempty"`
	// Staleness and Lateness are the workload's own, if it has them.
	Staleness *model.Duration `json:"staleness,omitempty"`
	Lateness  *model.Duration `json:"lateness,omitempty"`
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
	// WhyExact says why a query that allows an error, and has a quantile or a distinct count, gets no estimate.
	WhyExact string `json:"why_exact,omitempty"`

	File     string         `json:"file,omitempty"`
	Line     int            `json:"line,omitempty"`
	Output   string         `json:"output,omitempty"` // the file that a batch run answered it in
	Group    string         `json:"group,omitempty"`
	Panel    string         `json:"panel,omitempty"` // that it is one of the queries of
	Asked    string         `json:"asked,omitempty"` // the usual form's text, where that is not Text
	Every    model.Duration `json:"every"`
	Range    model.Duration `json:"range"`
	Step     model.Duration `json:"step"`
	Accuracy Bound          `json:"accuracy"`
	Opaque   []string       `json:"opaque,omitempty"` // why parts of it are left to the upstream

	Seconds         float64 `json:"seconds"`          // expected for one answer
	BaselineSeconds float64 `json:"baseline_seconds"` // and without any state
	// Missing lists its metrics that have no series. Empty says that it reads no others, and so gains nothing.
	Missing    []string    `json:"missing,omitempty"`
	Empty      bool        `json:"empty,omitempty"`
	SpeedUp    float64     `json:"speed_up"`
	Candidates []Candidate `json:"candidates,omitempty"`
	// CandidatesLeftOut counts those that were weighed too, and lost, but are not listed.
	CandidatesLeftOut int `json:"candidates_left_out,omitempty"`

	Rewrites  []Rewrite `json:"rewrites,omitempty"`
	Candidate string    `json:"candidate,omitempty"` // the id of the rewrite that is run
}

// Rewrite is one of Pass 1's candidates for a query.
type Rewrite struct {
	ID    string   `json:"id"`
	Rules []string `json:"rules"`
	Cost  float64  `json:"cost"` // the seconds of one answer, with the plan's states
}

// Candidate is a state that could answer some of a query, and what became of it.
type Candidate struct {
	Definition string   `json:"definition"`
	Kind       string   `json:"kind"`
	Feed       string   `json:"feed,omitempty"`
	Family     string   `json:"family"`
	Rule       string   `json:"rule"`
	Rules      []string `json:"rules,omitempty"`
	Guarantee  string   `json:"guarantee"`
	Chosen     bool     `json:"chosen"`
	Seconds    float64  `json:"seconds"` // of the query's answer with it
	Upkeep     float64  `json:"upkeep"`  // with the states that it needs
	Bytes      int64    `json:"bytes"`   // likewise
	Reason     string   `json:"reason,omitempty"`
}

// Bound is an accuracy.
type Bound struct {
	Kind    string  `json:"kind"` // exact, relative, rank or none
	Epsilon float64 `json:"epsilon,omitempty"`
	Delta   float64 `json:"delta,omitempty"`
}

var boundKinds = []string{ir.Exact: "exact", ir.RelativeError: "relative", ir.RankError: "rank", ir.NoGuarantee: "none"}

// BoundOf returns a guarantee as it is recorded.
func BoundOf(g ir.Guarantee) Bound { return Bound{boundKinds[g.Kind], g.Epsilon, g.Delta} }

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
	Group  string `json:"group,omitempty"`
	Panel  string `json:"panel,omitempty"` // unless that is for another data source
}

// Parse reads a plan file. Its states are not yet bound to the IR.
func Parse(data []byte) (*Plan, error) {
	p := &Plan{}
	if err := json.Unmarshal(data, p); err != nil {
		return nil, fmt.Errorf("it is not a plan: %w", err)
	}
	if p.Version == 0 {
		return nil, errors.New(`it is not a plan: it has no "version"; write one with asapd plan -o`)
	}
	if p.Version > FormatVersion {
		return nil, fmt.Errorf("the plan has version %d, and this asapd reads up to %d", p.Version, FormatVersion)
	}
	return p, nil
}

// PromQL returns the part of the plan that is for series.
func (p Plan) PromQL() Plan { return p.part(false) }

// Tables returns the other part.
func (p Plan) Tables() Plan { return p.part(true) }

func (p Plan) part(ofTables bool) Plan {
	p.States = slices.DeleteFunc(slices.Clone(p.States), func(s State) bool { return (s.Kind == coverage.Table) != ofTables })
	p.Queries = slices.DeleteFunc(slices.Clone(p.Queries), func(q Query) bool { return (q.Language != string(workload.PromQL)) != ofTables })
	p.Bytes = 0
	for _, s := range p.States {
		p.Bytes += s.Bytes
	}
	return p
}

// Add adds the queries and states of another part. The cost is that of the dearer part, since a part has the whole's.
func (p *Plan) Add(part Plan) {
	p.States = append(p.States, part.States...)
	p.Bytes += part.Bytes
	for _, q := range part.Queries {
		q.States = slices.Clone(q.States)
		p.Queries = append(p.Queries, q)
	}
	for _, skip := range part.Skipped {
		if !slices.Contains(p.Skipped, skip) {
			p.Skipped = append(p.Skipped, skip)
		}
	}
	if part.Cost.Baseline > p.Cost.Baseline {
		p.Cost = part.Cost
	}
}

// Guessed says of a plan's sizes that there was no upstream to count them in.
const Guessed = "guessed"

// Load is the seconds of work that each second takes while all of the workload is being asked.
type Load struct {
	UpstreamBefore float64 `json:"upstream_before"` // without asapd
	Upstream       float64 `json:"upstream"`
	Here           float64 `json:"here"`
}

// IsWorthAsking reports whether the looser accuracy would lower the cost. A nil gain does not.
func (g *Gain) IsWorthAsking() bool { return g != nil && g.Cost < 0.99*g.ExactCost }
