package stage3

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
	"github.com/asapd/asapd/pass2"
)

// events is a catalog of one large table.
type events struct{}

func (events) Names() []string { return []string{"t"} }

func (events) Table(name string) (*ir.Table, error) {
	return &ir.Table{
		Name:    name,
		Columns: ir.Schema{{Name: "service", Type: ir.Text.Type()}, {Name: "pod", Type: ir.Text.Type()}},
		Stats:   ir.Stats{Rows: 1e7, Columns: []ir.ColumnStats{{Distinct: 12}, {Distinct: 3000}}},
	}, nil
}

func smallWorkload(t *testing.T, r *rand.Rand) (queries []Query, proposals []pass2.Query) {
	t.Helper()
	const inner = "SELECT service, pod, count(*) n FROM t GROUP BY 1, 2"
	for range 2 + r.IntN(2) {
		text := []string{inner, fmt.Sprintf("SELECT service, max(n) FROM (%s) x GROUP BY 1", inner)}[r.IntN(2)]
		text += []string{"", " HAVING service = 'a'", " HAVING service = 'b'"}[r.IntN(3)]
		lowered, err := sql.Lower(text, sql.Options{Catalog: events{}})
		if err != nil {
			t.Fatal(err)
		}
		candidates := pass1.Explore(lowered.Root, ir.Guarantee{}, pass1.Options{}).Candidates
		queries = append(queries, Query{Candidates: candidates, Reported: true, Frequency: math.Pow(10, 1-5*r.Float64())})
		proposals = append(proposals, pass2.Query{Candidates: candidates})
	}
	return queries, proposals
}

// leastTotal tries every set of a problem's states.
func leastTotal(p *problem) float64 {
	var states []int
	for i, f := range p.facilities {
		if f.state != nil {
			states = append(states, i)
		}
	}
	least := math.Inf(1)
	open := make([]bool, len(p.facilities))
	for set := range 1 << len(states) {
		clear(open)
		for bit, state := range states {
			for _, f := range p.facilities[state].closure {
				open[f] = open[f] || set>>bit&1 == 1
			}
		}
		if total, bytes := totalOf(p, func(f int) bool { return open[f] }); bytes <= p.budget {
			least = min(least, total)
		}
	}
	return least
}

func TestSmallWorkloadsAgainstExhaustiveSearch(t *testing.T) {
	sizes := map[int]bool{}
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 2))
		queries, proposals := smallWorkload(t, r)
		model := &Model{Costs: DefaultCosts, Rows: ir.NewEstimator().Rows, ScrapeInterval: time.Minute}
		splitter := coverage.NewSplitter()
		states := pass2.Propose(t.Context(), splitter, proposals, pass2.Options{})
		budget := []int64{100, 300 << 10, 1 << 30}[r.IntN(3)]

		choice := Choose(t.Context(), splitter, model, queries, states, budget)
		b, _ := build(t.Context(), splitter, model, queries, states, budget)
		if least := leastTotal(&b.problem); math.Abs(choice.Total/least-1) > 1e-6 {
			t.Errorf("seed %d: the choice costs %v, and the best %v", seed, choice.Total, least)
		}
		for _, outcome := range choice.Queries {
			if won := outcome.Rewrites[outcome.Winner]; won > outcome.Cost*(1+1e-6) {
				t.Errorf("seed %d: the winner costs %v, and the query %v", seed, won, outcome.Cost)
			}
		}
		sizes[len(choice.States)] = true
	}
	if !sizes[0] || !sizes[1] || !sizes[2] {
		t.Errorf("the workloads show little: the numbers of states are %v", sizes)
	}
}
