package sql

import (
	"math"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// TimescaleDB's toolkit estimates in two steps: an aggregate makes a sketch, and an accessor reads it. The
// pair is lowered to the exact aggregate, with the error that it allows, and the planner picks the sketch.

const (
	approxPercentile = "approx_percentile"
	distinctCount    = "distinct_count"
)

// accessorOf has the accessor of each aggregate that makes a sketch.
var accessorOf = map[string]string{"percentile_agg": approxPercentile, "hyperloglog": distinctCount}

// accessorCall lowers approx_percentile(q, percentile_agg(x)) and distinct_count(hyperloglog(n, x)).
func (b *binder) accessorCall(name string, call *pg.FuncCall, s *scope) ir.Expr {
	at, usage := position(call.Location), "approx_percentile(fraction, percentile_agg(x))"
	if name == distinctCount {
		usage = "distinct_count(hyperloglog(buckets, x))"
	}
	var sketch *pg.FuncCall
	if len(call.Args) > 0 {
		sketch = call.Args[len(call.Args)-1].GetFuncCall()
	}
	wellFormed := accessorOf[builtinName(sketch.GetFuncname())] == name && len(call.Args)+len(sketch.GetArgs()) == 3 &&
		(len(call.Args) == 1) == (name == distinctCount)
	if !wellFormed || call.AggFilter != nil || call.Over != nil || sketch.Over != nil || sketch.AggDistinct {
		at.unsupported(name + " in any form but " + usage)
	}
	var m ir.Measure
	var err error
	if name == distinctCount {
		m, err = typing.Measure("approx_count_distinct", b.expr(sketch.Args[1], s))
		m.Allows = typing.Estimate(errorOfBuckets(sketch.Args[0]))
	} else {
		x := at.expr(typing.Coerce("percentile_agg", b.expr(sketch.Args[0], s), ir.Float64.Type()))
		m, err = typing.Measure(ir.PercentileCont.Name, x, b.expr(call.Args[0], s))
		m.Allows = typing.Estimate(0.01)
	}
	at.check(err)
	if sketch.AggFilter != nil {
		m.Filter = b.condition("FILTER", sketch.AggFilter, s)
	}
	return b.addMeasure(name, m, s, at)
}

// errorOfBuckets returns the error that a HyperLogLog of so many buckets keeps 99 times in 100.
func errorOfBuckets(n *pg.Node) float64 {
	const fewest, most, loosest = 16, 1 << 18, 0.1
	buckets := n.GetAConst().GetIval().GetIval()
	if buckets < fewest || buckets > most {
		positionOf(n).fail(sqlstate.InvalidParameterValue, "the buckets of hyperloglog must be a constant integer from %d to %d", fewest, most)
	}
	return min(loosest, math.Ceil(3000/math.Sqrt(float64(buckets)))/1000)
}
