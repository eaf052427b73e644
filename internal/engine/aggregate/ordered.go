package aggregate

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/asapd/asapd/internal/engine/order"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func byValue(m ir.Measure, inputs []*vector.Vector) func(i, j int32) int {
	return order.Compare(m.Order, inputs[:1], inputs[:1])
}

func byOrder(m ir.Measure, inputs []*vector.Vector) func(i, j int32) int {
	return order.Compare(m.Order, inputs[len(m.Args):], inputs[len(m.Args):])
}

// place moves the row of rank k to rows[k], with no later row before it, in linear time.
func place(rows []int32, k int, compare func(i, j int32) int) {
	for len(rows) > 1 {
		pivot, low, high := rows[rand.IntN(len(rows))], 0, len(rows)-1
		for low <= high {
			for compare(rows[low], pivot) < 0 {
				low++
			}
			for compare(rows[high], pivot) > 0 {
				high--
			}
			if low <= high {
				rows[low], rows[high] = rows[high], rows[low]
				low, high = low+1, high-1
			}
		}
		switch {
		case k <= high:
			rows = rows[:high+1]
		case k >= low:
			rows, k = rows[low:], k-low
		default:
			return
		}
	}
}

// PercentilePosition returns where a percentile lies among some sorted values, counting from 0.
func PercentilePosition(m ir.Measure, fraction float64, values int64) float64 {
	if m.Fn == ir.PercentileDisc {
		return max(math.Ceil(fraction*float64(values))-1, 0)
	}
	return float64(fraction * float64(values-1))
}

func percentile(m ir.Measure, inputs []*vector.Vector) func([]int32) (ir.Value, error) {
	fraction, constant := ir.ConstOf(m.Args[1])
	// A group's values are gathered first: selecting among scattered ones would miss the cache.
	values, own := &vector.Vector{}, []int32(nil)
	return func(rows []int32) (ir.Value, error) {
		switch f := fraction.Float; {
		case !constant:
			return ir.Value{}, sqlstate.FeatureNotSupported.Errorf("the fraction of %s must be a constant", m.Fn.Name)
		case fraction.Null:
			return ir.NullValue(m.Type), nil
		case !(f >= 0 && f <= 1):
			return ir.Value{}, sqlstate.NumericValueOutOfRange.Errorf("percentile value %g is not between 0 and 1", f)
		}
		values.Gather(inputs[0], rows)
		own = append(own[:0], vector.All(len(rows))...)
		compare := byValue(m, []*vector.Vector{values})
		position := PercentilePosition(m, fraction.Float, int64(len(own)))
		k := int(position)
		place(own, k, compare)
		below := values.Value(int(own[k]), m.Type)
		if float64(k) == position {
			return below, nil
		}
		return between(below, values.Value(int(slices.MinFunc(own[k+1:], compare)), m.Type), position-float64(k))
	}
}

func between(a, b ir.Value, share float64) (ir.Value, error) {
	if a.Type.Kind != ir.Interval {
		a.Float += float64(share * (b.Float - a.Float))
		return a, nil
	}
	from := vector.Interval{Months: a.Months, Days: a.Days, Micros: a.Int}
	span, err := from.Negated()
	if err == nil {
		span, err = span.Plus(vector.Interval{Months: b.Months, Days: b.Days, Micros: b.Int})
	}
	if err == nil {
		span, err = span.Times(share)
	}
	if err == nil {
		span, err = span.Plus(from)
	}
	return vector.Of(span).Value(0, a.Type), err
}

func mode(m ir.Measure, inputs []*vector.Vector) func([]int32) (ir.Value, error) {
	compare := byValue(m, inputs)
	return func(rows []int32) (ir.Value, error) {
		slices.SortFunc(rows, compare)
		best, longest, start := 0, 0, 0
		for i := range rows {
			if compare(rows[start], rows[i]) != 0 {
				start = i
			}
			if i-start > longest {
				best, longest = start, i-start
			}
		}
		return inputs[0].Value(int(rows[best]), m.Type), nil
	}
}

func first(m ir.Measure, inputs []*vector.Vector) func([]int32) (ir.Value, error) {
	compare := byOrder(m, inputs)
	return func(rows []int32) (ir.Value, error) {
		return inputs[0].Value(int(slices.MinFunc(rows, compare)), m.Type), nil
	}
}

func joinTexts(m ir.Measure, inputs []*vector.Vector) func([]int32) (ir.Value, error) {
	compare, texts, separators := byOrder(m, inputs), vector.Values[string](inputs[0]), vector.Values[string](inputs[1])
	return func(rows []int32) (ir.Value, error) {
		slices.SortFunc(rows, compare)
		var joined strings.Builder
		for i, row := range rows {
			if i > 0 && !inputs[1].IsNull(int(row)) {
				joined.WriteString(separators[row])
			}
			joined.WriteString(texts[row])
		}
		return ir.TextValue(joined.String()), nil
	}
}

func gatherItems(m ir.Measure, inputs []*vector.Vector) func([]int32) (ir.Value, error) {
	compare := byOrder(m, inputs)
	return func(rows []int32) (ir.Value, error) {
		slices.SortFunc(rows, compare)
		items := make([]ir.Value, len(rows))
		for i, row := range rows {
			items[i] = inputs[0].Value(int(row), m.Args[0].Type())
		}
		return ir.ArrayValue(m.Type, items), nil
	}
}
