package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/asapd/asapd/internal/engine/aggregate"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

func countsDistinct(m ir.Measure) bool {
	return m.Sketch.Family.CountsDistinct()
}

// summary returns the field of a summary of x, which is made here from the least that decides it: a
// DDSketch's buckets, the different values for a distinct count, and otherwise all of them.
func summary(m ir.Measure, x chsql.Term) field {
	if m.Sketch.Family == ir.DDSketch {
		return bucketed(m, x.SQL)
	}
	as, values := sentAs(x.Type), "groupArray("+x.SQL+")"
	if countsDistinct(m) {
		values = "groupUniqArray(" + x.SQL + ")"
	}
	f := map[string]func(ir.Measure) field{"Int64": listed[int64], "Float64": listed[float64], "String": listed[string]}[as](m)
	f.sent = []string{"CAST(" + values + " AS Array(" + as + "))"}
	return f
}

func listed[T wire](m ir.Measure) field {
	return field{typ: m.Type, reader: func() ([]any, func(context.Context) (ir.Value, error)) {
		var sent []T
		return []any{&sent}, func(ctx context.Context) (ir.Value, error) { return summarize(ctx, m, sent) }
	}}
}

func summarize[T wire](ctx context.Context, m ir.Measure, sent []T) (ir.Value, error) {
	t := m.Args[0].Type()
	values, a := vector.New(vector.KindOfType(t)), aggregate.New(m)
	values.Resize(len(sent))
	for i, x := range sent {
		v, err := valueOf(x, t)
		if err != nil {
			return v, err
		}
		values.Set(i, v)
	}
	a.Grow(1)
	for from := 0; from < len(sent); from += vector.BatchRows {
		to := min(from+vector.BatchRows, len(sent))
		a.Add(vector.Zeros(to-from), []*vector.Vector{values.Slice(from, to)})
	}
	result, err := a.Result(ctx)
	if err != nil {
		return ir.Value{}, err
	}
	return result.Value(0, m.Type), nil
}

// bucketed has the server count the values of each bucket, unless there are so few that a sketch keeps them.
func bucketed(m ir.Measure, x string) field {
	const odd = 4 // the keys below it are of the values that have no bucket
	number := "assumeNotNull(" + x + ")"
	bits := "reinterpretAsUInt64(abs(" + number + "))"
	fraction := "(toFloat64(bitAnd(" + bits + ", 0xFFFFFFFFFFFFF)) / 4503599627370496)"
	bucket := fmt.Sprintf("toInt64((toFloat64(bitShiftRight(%s, 52)) + %s * (4 - %[2]s) * (1 / 3)) * %s)", bits, fraction, strconv.FormatFloat(summaries.BucketScale(m.Sketch), 'e', -1, 64))
	key := fmt.Sprintf("[toInt64(if(%s < 0, -1, 1) * multiIf(%[1]s = 0, 0, isNaN(%[1]s), 1, isInfinite(%[1]s), 2, bitShiftRight(%s, 52) = 0, 3, %d + %s))]", number, bits, odd, bucket)
	present, many := "isNotNull("+x+")", fmt.Sprintf("count(%s) > %d", x, summaries.MostKept)
	counted, least := fmt.Sprintf("sumMapIf(%s, [toUInt64(1)], %s)", key, present), fmt.Sprintf("minMapIf(%s, [%s], %s)", key, number, present)
	sent := []string{
		fmt.Sprintf("CAST(if(%s, %s.2, groupArray(%d)(%s)) AS Array(Float64))", many, least, summaries.MostKept, x),
		fmt.Sprintf("CAST(if(%s, %s.1, []) AS Array(Int64))", many, counted),
		fmt.Sprintf("CAST(if(%s, %s.2, []) AS Array(UInt64))", many, counted),
		fmt.Sprintf("CAST(ifNull(maxOrNull(if(isFinite(%s), %[1]s, NULL)), -inf) AS Float64)", x),
	}
	return field{m.Type, sent, func() ([]any, func(context.Context) (ir.Value, error)) {
		var values []float64
		var keys []int64
		var counts []uint64
		var greatest float64
		return []any{&values, &keys, &counts, &greatest}, func(ctx context.Context) (v ir.Value, err error) {
			if len(keys) == 0 {
				return summarize(ctx, m, values)
			}
			if len(values) != len(keys) || len(counts) != len(keys) {
				return v, errors.New("ClickHouse sends the buckets of a sketch in lists of different lengths")
			}
			buckets := make([]summaries.Bucket, len(keys))
			for i, key := range keys {
				buckets[i] = summaries.Bucket{Number: int(max(key, -key) - odd), Count: counts[i], Least: values[i]}
			}
			sketch, err := summaries.FromBuckets(m.Sketch, buckets, greatest)
			if err != nil {
				return v, err
			}
			encoded, err := sketch.AppendBinary(nil)
			return ir.Value{Type: m.Type, Text: string(encoded)}, err
		}
	}}
}
