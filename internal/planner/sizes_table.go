package planner

import (
	"math"
	"slices"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// tableRows estimates a SQL relation. It differs from the estimator in knowing how many buckets a
// table's time has.
func (c *sizes) tableRows(n ir.Node) float64 {
	rows, ok := c.counts[n.ID()]
	if ok {
		return rows
	}
	switch rows = c.estimator.Rows(n); n := n.(type) {
	case *ir.Aggregate:
		if g, ok := c.splitter.Grouping(n); ok && len(g.Keys) > 0 {
			rows = min(c.groups(&g), max(1, c.tableRows(n.Input)))
		} else if len(n.Sets) > 0 {
			rows = min(rows, float64(len(n.Sets))*max(1, c.tableRows(n.Input)))
		}
	case *ir.Join: // a side with fewer groups than the estimator takes it to have gives fewer pairs
		share := func(side ir.Node) float64 { return min(1, c.tableRows(side)/max(1, c.estimator.Rows(side))) }
		if c.estimator.Rows(n.Left) >= c.estimator.Rows(n.Right) || !n.Kind.GivesRight() {
			rows *= share(n.Left)
		} else {
			rows *= share(n.Right)
		}
		if n.Kind == ir.LeftJoin || n.Kind == ir.FullJoin {
			rows = max(rows, c.tableRows(n.Left))
		}
	case *ir.Project, *ir.Sort, *ir.Filter, *ir.Window, *ir.Limit:
		rows = min(rows, c.tableRows(n.Inputs()[0]))
	}
	c.counts[n.ID()] = rows
	return rows
}

func (c *sizes) groups(g *coverage.Grouping) float64 {
	all := c.estimator.Stats(g.Input.Base)
	stats := all.Filtered(ir.AllOf(slices.Concat(g.Input.Where, g.Input.After)...))
	timeline, timed := coverage.TimelineOf(g.Input.Base)
	possible := 1.0
	for _, k := range g.Keys {
		distinct := stats.Of(k).Distinct
		if timed && timeline.Grain(k) > 0 && len(k.Columns()) == 1 {
			column := k.Columns()[0]
			if whole := all.Columns[column]; whole.Min != nil && whole.Max != nil {
				span := (float64(whole.Max.Int) - float64(whole.Min.Int)) * stats.Columns[column].Distinct / whole.Distinct
				distinct = min(distinct, 1+span/float64(timeline.Grain(k).Microseconds()))
			}
		}
		if !timed || timeline.Grain(k) == 0 {
			distinct = min(distinct, c.measuredDistinct(g.Input.Base, k))
		}
		possible *= max(1, distinct)
	}
	if len(g.Keys) == 1 {
		return max(1, min(possible, stats.Rows))
	}
	return max(1, -possible*math.Expm1(-stats.Rows/possible)) // rows that fall at random miss some groups
}

// measuredDistinct returns how many values a computed key has by the table's sample, or infinity.
func (c *sizes) measuredDistinct(base ir.Node, key ir.Expr) float64 {
	if _, computed := key.(*ir.Call); !computed {
		return math.Inf(1)
	}
	id := ir.Project{Input: base, Exprs: []ir.Expr{key}}.Build().ID()
	if _, known := c.measured[id]; !known {
		c.measured[id] = distinctInSample(base, key)
	}
	return c.measured[id]
}
