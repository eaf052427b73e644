package chsql

import (
	"math"

	"github.com/asapd/asapd/ir"
)

// summary writes one that ClickHouse itself merges and reads. For a distinct count it is the array of
// the values. For quantiles it is two arrays: the values' bits, in order, and how often each occurs.
// Only for a relative error are the values rounded, to as many bits as keep it.
func summary(m ir.Measure, x Term, of Aggregator) Term {
	counts := m.Sketch.Family == ir.DistinctSet || m.Sketch.Family == ir.HyperLogLog
	t := Term{rounded: m.Sketch.Family == ir.DDSketch}
	switch {
	case counts && m.Fn == ir.MergeSummaries:
		t.SQL = of("groupUniqArrayArray", x.SQL)
	case counts:
		t.SQL = of("groupUniqArray", x.Key().SQL)
	case m.Fn == ir.MergeSummaries:
		t.SQL = of("sumMap", call("tupleElement", x.SQL, "1"), call("tupleElement", x.SQL, "2"))
	default:
		value := call("ifNull", x.Key().SQL, "0.0")
		bits := call("reinterpretAsInt64", value)
		if t.rounded {
			half := int64(1) << (52 - int(math.Ceil(-math.Log2(min(m.Sketch.Epsilon, 0.5)))))
			normal := infix(call("isFinite", value), "AND", infix(call("abs", value), ">=", float(0x1p-1022)))
			bits = call("if", normal, call("bitOr", call("bitAnd", bits, integer(-2*half)), integer(half)), bits)
		}
		t.SQL = of("sumMap", "["+ordered(bits)+"]", "["+call("toUInt64", call("isNotNull", x.SQL))+"]")
	}
	return t
}

// ordered turns a float's bits into an integer that sorts as the float does, and back.
func ordered(bits string) string {
	return call("bitXor", bits, call("if", infix(bits, "<", "0"), integer(math.MaxInt64), integer(0)))
}

func estimateQuantile(d Dialect, c *ir.Call, row []Term) Term {
	s := d.expr(c.Args[0], row)
	values, counts := call("tupleElement", s.SQL, "1"), call("tupleElement", s.SQL, "2")
	at := func(rank string) string {
		passed := call("arrayCount", "asap_seen -> asap_seen <= "+rank, call("arrayCumSum", counts))
		return call("reinterpretAsFloat64", ordered(call("arrayElement", values, infix(passed, "+", "1"))))
	}
	return Term{SQL: d.quantile(c.Fn == ir.EstimateCont, c.Args[1], call("arraySum", counts), at, s.rounded), most: math.MaxFloat64}
}

func estimateDistinct(d Dialect, c *ir.Call, row []Term) Term {
	return Term{SQL: call("toInt64", call("length", d.expr(c.Args[0], row).SQL)), most: math.MaxInt64}
}
