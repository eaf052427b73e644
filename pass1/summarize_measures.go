package pass1

import "github.com/asapd/asapd/ir"

// summarizeMeasures offers, for each family, to compute the measures that it serves from summaries.
//
//	Aggregate(percentile_cont(x, 0.9 filter c))  =>  Project(estimate_cont(s, 0.9), Aggregate(s: summarize(x filter c)))
//
// A measure keeps its filter. What an estimate still promises further up is ir.GuaranteeOf's to say.
func summarizeMeasures(o *optimizer, n ir.Node) (out []ir.Node) {
	old, ok := n.(*ir.Aggregate)
	if !ok {
		return nil
	}
	for _, sketch := range ir.Sketches(o.accuracy) {
		a, columns, served := *old, n.Schema()[:len(old.Keys)].Refs(), false
		a.Measures = nil
		for _, m := range old.Measures {
			at := len(a.Keys) + len(a.Measures)
			if parts, ok := m.Summarized(sketch); ok {
				summary := parts.Measures[0]
				a.Measures, columns = append(a.Measures, summary), append(columns, parts.Finish([]ir.Expr{ir.NewRef(at, summary.Type)}))
				served = true
			} else {
				a.Measures, columns = append(a.Measures, m), append(columns, ir.NewRef(at, m.Type))
			}
		}
		if !served {
			continue
		}
		if o.CheckSketch != nil {
			if err := o.CheckSketch(sketch); err != nil {
				o.decline(reason(err.Error()), nil, n)
				continue
			}
		}
		if len(a.Sets) > 0 {
			columns = append(columns, n.Schema().Ref(len(columns)))
		}
		out = append(out, ir.Select(a.Build(), columns...))
	}
	return out
}
