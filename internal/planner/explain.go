package planner

import (
	"context"
	"slices"
	"strings"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// Stage names a stage of planning. The empty one stands for all.
type Stage string

// The stages, in order.
const (
	StageLowered    Stage = "lowered"
	StageNormalized Stage = "normalized"
	StagePass1      Stage = "pass1"
	StagePass2      Stage = "pass2"
	Stage3          Stage = "stage3"
)

func (s Stage) shows(other Stage) bool { return s == "" || s == other }

// Explanation is what the stages make of a workload.
type Explanation struct {
	Queries []Explained      `json:"queries"`
	Skipped []planfile.Skip  `json:"skipped,omitempty"`
	States  []planfile.State `json:"states,omitzero"` // Pass 2's candidates
	Plan    *Plan            `json:"plan,omitempty"`
	Sent    []Sent           `json:"sent,omitempty"`
}

// Sent is a query that goes to another database.
type Sent struct {
	Server string `json:"server"`
	For    string `json:"for"` // the state or the query that it computes
	Query  string `json:"query"`
}

// Explained is one query at each stage.
type Explained struct {
	Name       string    `json:"name"`
	Text       string    `json:"text"`
	Lowered    Tree      `json:"lowered,omitzero"`
	Normalized Tree      `json:"normalized,omitzero"`
	Applied    []string  `json:"applied,omitempty"` // the rules that normalization applied
	Candidates []Rewrite `json:"candidates,omitzero"`
	Declined   []Refusal `json:"declined,omitzero"`
	Cut        string    `json:"cut,omitempty"` // the bound that ended the search, if one did
}

// Tree is a plan, which JSON shows as text.
type Tree struct{ Root ir.Node }

// MarshalText implements [encoding.TextMarshaler].
func (t Tree) MarshalText() ([]byte, error) { return []byte(ir.Format(t.Root)), nil }

// Rewrite is one of Pass 1's candidates.
type Rewrite struct {
	ID        string   `json:"id"`
	Rules     []string `json:"rules"`
	Guarantee string   `json:"guarantee"`
	Plan      Tree     `json:"plan"`
}

// Refusal is a rule that did not apply, and why.
type Refusal struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
}

// Explain runs a workload through the stages, and returns the results of one or of all.
func (s *Planner) Explain(ctx context.Context, w *workload.Workload, stage Stage) (x *Explanation, err error) {
	x = &Explanation{Queries: []Explained{}}
	for _, skipped := range w.Skipped {
		x.Skipped = append(x.Skipped, planfile.Skip(skipped))
	}
	for _, q := range w.Queries {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		lowered, err := s.Lower(q, formsOf(q)[0].Text)
		if err != nil {
			x.Skipped = append(x.Skipped, planfile.Skip(q.Skip(err.Error())))
			continue
		}
		e := Explained{Name: q.Name, Text: q.Text}
		if stage.shows(StageLowered) {
			e.Lowered = Tree{lowered.Root}
		}
		if stage.shows(StageNormalized) || stage.shows(StagePass1) {
			s.explainPass1(&e, lowered.Root, Accuracy(w.AccuracyOf(q), w.Confidence), stage)
		}
		x.Queries = append(x.Queries, e)
	}
	if stage.shows(StagePass2) {
		if x.States, err = s.candidates(ctx, w); err != nil {
			return nil, err
		}
	}
	if stage.shows(Stage3) {
		x.Plan, err = s.Plan(ctx, w)
	}
	return x, err
}

// Narrow leaves only the queries whose names contain a text, in any case, with their states. It reports whether there are any.
func (x *Explanation) Narrow(part string) bool {
	other := func(name string) bool { return !strings.Contains(strings.ToLower(name), strings.ToLower(part)) }
	otherSkip := func(s planfile.Skip) bool { return other(s.Name) }
	x.Queries = slices.DeleteFunc(x.Queries, func(q Explained) bool { return other(q.Name) })
	x.Skipped = slices.DeleteFunc(x.Skipped, otherSkip)
	x.Sent = slices.DeleteFunc(x.Sent, func(s Sent) bool { return other(s.For) })
	if x.Plan != nil {
		shown := *x.Plan
		shown.Queries = slices.DeleteFunc(slices.Clone(shown.Queries), func(q planfile.Query) bool { return other(q.Name) })
		shown.Skipped = slices.DeleteFunc(slices.Clone(shown.Skipped), otherSkip)
		shown.States = slices.DeleteFunc(slices.Clone(shown.States), func(s planfile.State) bool {
			return !slices.ContainsFunc(shown.Queries, func(q planfile.Query) bool { return slices.Contains(q.States, s.ID) })
		})
		shown.Bytes = 0
		for _, s := range shown.States {
			shown.Bytes += s.Bytes
		}
		shown.Notes = append(slices.Clip(shown.Notes), "Only some queries are shown. The loads are those of the whole workload.")
		x.Plan = &shown
		x.States = nil // each query lists its own candidates
	}
	return len(x.Queries)+len(x.Skipped) > 0
}
