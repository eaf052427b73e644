package planner

import (
	"cmp"
	"context"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/workload"
)

// Stages returns what lowering and Pass 1 make of one of the plan's queries.
func (p *Plan) Stages(q planfile.Query) (Explained, error) {
	asked := workload.Query{Language: workload.Language(q.Language)}
	if q.Asked != "" {
		asked.Forms = []workload.Form{{Text: q.Asked}}
	}
	for i := 0; p.workload != nil && asked.Language == workload.Substrait && i < len(p.workload.Queries); i++ {
		if p.workload.Queries[i].Name == q.Name {
			asked = p.workload.Queries[i]
		}
	}
	lowered, err := p.planner.Lower(asked, cmp.Or(q.Asked, q.Text))
	if err != nil {
		return Explained{}, err
	}
	e := Explained{Name: q.Name, Lowered: Tree{lowered.Root}}
	p.planner.explainPass1(&e, lowered.Root, q.Accuracy.Guarantee(), "")
	return e, nil
}

// Point is the workload's cost at one budget.
type Point struct {
	Budget int64   `json:"budget"`
	Cost   float64 `json:"cost"`
}

// Curve plans the workload again, more roughly, at budgets around what its states take. A plan
// that was loaded has no workload, and so no curve.
func (p *Plan) Curve(ctx context.Context) ([]Point, error) {
	if p.workload == nil {
		return nil, nil
	}
	const least = 1 << 20
	var budgets []int64
	for _, sixtyFourths := range []int64{1, 4, 16, 32, 64, 128, 256} {
		budgets = append(budgets, max(p.Bytes, min(p.Budget, least))*sixtyFourths/64)
	}
	costs, err := p.planner.Curve(ctx, p.workload, budgets)
	points, best := []Point{{0, p.Cost.Baseline}}, p.Cost.Baseline
	for i, cost := range costs {
		if best = min(best, cost); budgets[i] >= p.Bytes { // what fits a smaller budget fits this one
			best = min(best, p.Cost.Total)
		}
		points = append(points, Point{budgets[i], best})
	}
	return points, err
}
