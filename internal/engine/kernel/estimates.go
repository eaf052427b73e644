package kernel

import (
	"fmt"
	"math"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

// largestWhole is the double from which on there are gaps between the integers.
const largestWhole = 1 << 53

func init() {
	Register(ir.Microseconds, Fixed(Unary(func(v vector.Interval) (float64, error) {
		if v.Months != 0 {
			return 0, fmt.Errorf("%w: %w", summaries.ErrAssumption, sqlstate.DatetimeFieldOverflow.Errorf("an interval has months"))
		}
		return float64(v.Days)*float64(pgtime.Day) + float64(v.Micros), nil
	})))
	Register(ir.NotBefore, Fixed(Binary(func(ts, limit int64) (int64, error) {
		if ts < limit {
			return 0, fmt.Errorf("%w: a row is from a time when the zone's clocks did not agree with the panes", summaries.ErrAssumption)
		}
		return ts, nil
	})))
	Register(ir.IntervalOf, Fixed(Unary(intervalOf)))
	Register(ir.Nearest, buildNearest)
	Register(ir.Checked, func(c *ir.Call) (Func, error) { return BoxedWithNulls(c, checked), nil })
}

func nearestWhole(x float64) (int64, error) {
	if !(math.Abs(x) < largestWhole) {
		return 0, summaries.ErrAssumption
	}
	return int64(math.RoundToEven(x)), nil
}

func intervalOf(micros float64) (vector.Interval, error) {
	whole, err := nearestWhole(micros)
	return vector.Interval{Days: int32(whole / pgtime.Day), Micros: whole % pgtime.Day}, err
}

func buildNearest(c *ir.Call) (Func, error) {
	switch kind := c.Type().Kind; {
	case kind == ir.Interval:
		return Unary(intervalOf), nil
	case kind.IsInteger(): // an estimate lies between two of the values, so it fits their type
		return Unary(nearestWhole), nil
	}
	return Boxed(c, func(args []ir.Value) (ir.Value, error) { return Evaluate(ir.NewCast(ir.NewConst(args[0]), c.Type())) }), nil
}

var errTooCoarse = fmt.Errorf("%w: rounding an estimate could take it further off than the accuracy allows", summaries.ErrAssumption)

func checked(args []ir.Value) (ir.Value, error) {
	value, ends, epsilon := args[0], args[len(args)-3:len(args)-1], args[len(args)-1].Float
	if value.Null {
		return value, nil
	}
	shown := args[2].Float
	for _, end := range ends {
		same := shown == end.Float || math.IsNaN(shown) && math.IsNaN(end.Float)
		if !same && !(math.Abs(shown-end.Float) <= epsilon*min(math.Abs(end.Float), math.MaxFloat64)) {
			return value, errTooCoarse
		}
	}
	return value, nil
}
