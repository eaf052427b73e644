package ui

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
)

// document is what the page is given. It has what the overview needs of each query; the rest is in
// Details, or on a live page is fetched.
type document struct {
	Live    bool            `json:"live"`
	CanTry  bool            `json:"canTry"`
	Bytes   int64           `json:"bytes"`
	Budget  int64           `json:"budget"`
	Cost    planfile.Cost   `json:"cost"`
	Gain    *planfile.Gain  `json:"atOnePercent"`
	Notes   []string        `json:"notes"`
	Reasons []string        `json:"reasons"`
	Groups  []string        `json:"groups"`
	Queries []query         `json:"queries"`
	States  []state         `json:"states"`
	Skipped []planfile.Skip `json:"skipped"`
	Curve   []planner.Point `json:"curve"`
	// Details holds the gzipped JSON of perPack details at a time, which the page opens when asked.
	Details [][]byte `json:"details"`
	PerPack int      `json:"perPack"`
}

const perPack = 200

type query struct {
	Name     string  `json:"name"`
	Group    int     `json:"group"`
	Text     string  `json:"text"`
	Source   string  `json:"source"`
	Reason   int     `json:"reason"`
	Seconds  float32 `json:"seconds"`
	Baseline float32 `json:"baseline"`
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

func position(list *[]string, known map[string]int, text string) int {
	i, ok := known[text]
	if !ok {
		i, known[text], *list = len(*list), len(*list), append(*list, text)
	}
	return i
}

func documentOf(p *planner.Plan) document {
	d := document{Bytes: p.Bytes, Budget: p.Budget, Cost: p.Cost, Gain: p.AtOnePercent, Notes: p.Notes, PerPack: perPack}
	reasons, groups, byName := map[string]int{}, map[string]int{}, map[string]int{}
	for i, q := range p.Queries {
		group := q.Group
		if group == "" {
			group = q.File
		}
		byName[q.Name] = i
		d.Queries = append(d.Queries, query{
			q.Name, position(&d.Groups, groups, group), q.Text, q.Source, position(&d.Reasons, reasons, q.Reason), float32(q.Seconds), float32(q.BaselineSeconds),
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
		const enough = 200
		s.Text = string([]rune(s.Text)[:min(enough, len([]rune(s.Text)))])
		d.Skipped = append(d.Skipped, s)
	}
	return d
}

func detailOf(p *planner.Plan, q planfile.Query) detail {
	stages, err := p.Stages(q)
	if err != nil {
		stages.Cut = err.Error()
	}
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
