package typing

import (
	"github.com/asapd/asapd/internal/pgtime"
	"github.com/asapd/asapd/internal/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Now is the time at which the request began.
var Now ir.Expr = ir.NewParam(ir.ParamNow, ir.TimestampTZ.Type())

// IntervalFields names the arguments of make_interval, in order.
var IntervalFields = []string{"years", "months", "weeks", "days", "hours", "mins", "secs"}

func ageToday(args []ir.Expr) (ir.Expr, error) {
	return Call("age", convert(Now, ir.Date.Type()), args[0])
}

func extract(args []ir.Expr) (ir.Expr, error) {
	name, ok := ir.ConstOf(args[0])
	if !ok {
		return nil, sqlstate.FeatureNotSupported.Errorf("a field that is not a constant is not supported in extract or date_part")
	}
	unit, err := pgtime.ParseUnit(name.Text)
	if err != nil {
		return nil, err
	}
	from := args[1]
	switch from.Type().Kind {
	case ir.Timestamp, ir.TimestampTZ:
	case ir.Date:
		from = convert(from, ir.Timestamp.Type())
	case ir.Interval:
		if _, err := unit.ExtractInterval(pgtime.Interval{}); err != nil {
			return nil, err
		}
	default:
		return nil, noSuchFunction("extract", args)
	}
	return ir.NewCall(ir.Extract, ir.DecimalType(18, unit.Scale()), Text(string(unit)), from), nil
}

func makeInterval(args []ir.Expr) (ir.Expr, error) {
	var sum ir.Expr = ir.NewConst(ir.DurationValue(0))
	for i, count := range args {
		unit, _ := pgtime.ParseUnit(IntervalFields[i])
		length, _ := unit.Length()
		if v, ok := ir.ConstOf(count); ok && v == ir.IntValue(0) {
			continue
		}
		part, err := call(ir.IntervalMul, ir.NewConst(IntervalValue(length)), count)
		if err != nil {
			return nil, noSuchFunction("make_interval", args)
		}
		sum = ir.NewCall(ir.TimeAdd, sum.Type(), sum, part)
	}
	return sum, nil
}

// timeBucket lowers TimescaleDB's function, whose third argument is an origin, an offset or a zone.
func timeBucket(args []ir.Expr) (ir.Expr, error) {
	width, at := args[0], args[1]
	origin := ir.NewConst(ir.Value{Type: ir.Timestamp.Type(), Int: pgtime.BucketOrigin})
	switch {
	case at.Type().Kind.IsInteger() && len(args) == 2:
		// at - ((at % width) + width) % width rounds down below zero too.
		return chain(at, step{"%", width}, step{"+", width}, step{"%", width}, step{"*", Int(-1)}, step{"+", at})
	case at.Type().Kind == ir.Date:
		args = append([]ir.Expr{width, convert(at, origin.Type())}, args[2:]...)
		return castOf("time_bucket", at.Type())(args)
	case len(args) == 2:
		return call(ir.TimeBucket, width, at, origin)
	case args[2].Type().Kind == ir.Interval:
		return bucketAround(width, at, func(e ir.Expr) (ir.Expr, error) { return call(ir.TimeSub, e, args[2]) },
			func(e ir.Expr) (ir.Expr, error) { return call(ir.TimeAdd, e, args[2]) })
	case Resolve(args[2]).Type() == text && at.Type().Kind == ir.TimestampTZ:
		if _, err := Cast(args[2], at.Type()); err != nil || !isUnknown(args[2]) {
			shift := func(e ir.Expr) (ir.Expr, error) { return Call("timezone", args[2], e) }
			return bucketAround(width, at, shift, shift)
		}
	}
	return nil, nil
}

func bucketAround(width, at ir.Expr, there, back func(ir.Expr) (ir.Expr, error)) (ir.Expr, error) {
	e, err := there(at)
	if err == nil {
		e, err = Call("time_bucket", width, e)
	}
	if err != nil {
		return nil, err
	}
	return back(e)
}

type step struct {
	op      string
	operand ir.Expr
}

func chain(e ir.Expr, steps ...step) (ir.Expr, error) {
	for _, s := range steps {
		var err error
		if e, err = Operator(s.op, e, s.operand); err != nil {
			return nil, err
		}
	}
	return e, nil
}
