package ui

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
)

// document is what the page is given. It has what the overview needs of each query; the rest is in
// Details, or on a live page is fetched.
type document struct {
	Live        bool   `json:"live"`
	HasUpstream bool   `json:"hasUpstream"`
	Edition     string `json:"edition"`

	Bytes      int64           `json:"bytes"`
	Budget     int64           `json:"budget"`
	Cost       planfile.Cost   `json:"cost"`
	Load       planfile.Load   `json:"load"`
	Gain       *planfile.Gain  `json:"atOnePercent"` // nil unless it is worth asking for
	Notes      []string        `json:"notes"`
	Dashboards []dashboard     `json:"dashboards"`
	Queries    []query         `json:"queries"`
	States     []state         `json:"states"`
	Skipped    []skip          `json:"skipped"`
	Curve      []planner.Point `json:"curve"`

	// Reasons, Remedies and Groups are what queries name by their positions.
	Reasons  []string          `json:"reasons"`
	Remedies []planfile.Remedy `json:"remedies"`
	Groups   []string          `json:"groups"`
	Rules    map[string]string `json:"rules"` // what each rule of Pass 1 does
	// Details holds the gzipped JSON of perPack details at a time, which the page opens when asked.
	Details [][]byte `json:"details"`
	PerPack int      `json:"perPack"`
}

const perPack = 200

type dashboard struct {
	planfile.Dashboard
	SlowestName string `json:"slowest"`
}

func dashboardsOf(p *planfile.Plan) []dashboard {
	all := []dashboard{}
	for _, d := range p.Dashboards() {
		one := dashboard{Dashboard: d}
		if d.Slowest != nil {
			one.SlowestName = d.Slowest.Name
		}
		all = append(all, one)
	}
	return all
}

type query struct {
	Name     string   `json:"name"`
	Group    int      `json:"group"`
	Language string   `json:"language"`
	Text     string   `json:"text"`
	Source   string   `json:"source"`
	Reason   int      `json:"reason"`
	Remedy   int      `json:"remedy"`
	Usual    []int    `json:"usual,omitempty"` // the positions of the states that its usual form reads
	Seconds  float32  `json:"seconds"`
	Baseline float32  `json:"baseline"`
	Empty    bool     `json:"empty,omitempty"`
	Missing  []string `json:"missing,omitempty"`
}

type skip struct {
	planfile.Skip
	Group  int `json:"group"`
	Remedy int `json:"remedy"`
}

type state struct {
	planfile.State
	Consumers []int    `json:"consumers"` // positions among the queries
	Sources   []string `json:"sources"`   // the metrics and tables under it
}

// detail is all that is known of one query.
type detail struct {
	planfile.Query
	Stages planner.Explained `json:"stages"`
}

// position returns where an item is in a list, and adds it if it is new.
func position[T comparable](list *[]T, known map[T]int, item T) int {
	i, ok := known[item]
	if !ok {
		i = len(*list)
		known[item] = i
		*list = append(*list, item)
	}
	return i
}

func documentOf(p *planner.Plan) document {
	d := document{Bytes: p.Bytes, Budget: p.Budget, Cost: p.Cost, Load: p.Load, Notes: p.Notes, PerPack: perPack}
	d.Dashboards = dashboardsOf(&p.Plan)
	if p.AtOnePercent.IsWorthAsking() {
		d.Gain = p.AtOnePercent
	}
	d.Rules = map[string]string{}
	for _, rule := range pass1.Rules() {
		d.Rules[rule.Name] = rule.Summary
	}
	reasons, groups, byName := map[string]int{}, map[string]int{}, map[string]int{}
	remedies := map[planfile.Remedy]int{}
	byID := map[string]int{}
	for i, s := range p.States {
		byID[s.ID] = i
	}
	for i, q := range p.Queries {
		byName[q.Name] = i
		var usual []int
		for _, id := range q.States {
			if at, built := byID[id]; built {
				usual = append(usual, at)
			}
		}
		d.Queries = append(d.Queries, query{
			Name: q.Name, Language: q.Language, Text: q.Text, Source: q.Source, Empty: q.Empty, Missing: q.Missing, Usual: usual,
			Group: position(&d.Groups, groups, cmp.Or(q.Group, q.File, "queries")), Reason: position(&d.Reasons, reasons, q.Reason),
			Seconds: float32(q.Seconds), Baseline: float32(q.BaselineSeconds), Remedy: position(&d.Remedies, remedies, p.RemedyFor(&q)),
		})
	}
	for _, s := range p.States {
		one := state{State: s}
		for _, name := range s.Consumers {
			one.Consumers = append(one.Consumers, byName[name])
		}
		if s.Spec != nil {
			ir.Walk(s.Spec.Def, func(n ir.Node) {
				if scan, ok := n.(*ir.Scan); ok && !slices.Contains(one.Sources, scan.Table.Name) {
					one.Sources = append(one.Sources, scan.Table.Name)
				}
			})
		}
		d.States = append(d.States, one)
	}
	for _, s := range p.Skipped {
		const enough = 2000
		s.Text = string([]rune(s.Text)[:min(enough, len([]rune(s.Text)))])
		group := position(&d.Groups, groups, cmp.Or(s.Group, s.File, "queries"))
		d.Skipped = append(d.Skipped, skip{Skip: s, Group: group, Remedy: position(&d.Remedies, remedies, s.Remedy())})
	}
	return d
}

func detailOf(p *planner.Plan, q planfile.Query) detail {
	stages, err := p.Stages(q)
	if err != nil {
		stages.Cut = err.Error()
	}
	q.Rewrites = nil // the stages have them
	return detail{q, stages}
}

func packDetails(p *planner.Plan) (packs [][]byte, err error) {
	for queries := range slices.Chunk(p.Queries, perPack) {
		details := make([]detail, len(queries))
		for i, q := range queries {
			details[i] = detailOf(p, q)
		}
		var pack bytes.Buffer
		z, _ := gzip.NewWriterLevel(&pack, gzip.BestCompression) // the level is valid
		if err := errors.Join(json.NewEncoder(z).Encode(details), z.Close()); err != nil {
			return nil, err
		}
		packs = append(packs, pack.Bytes())
	}
	return packs, nil
}
