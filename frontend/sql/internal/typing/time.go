package typing

import (
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Now is the time at which the request began.
var Now ir.Expr = ir.NewParam(ir.ParamNow, ir.TimestampTZ.Type())

// intervalFields names the arguments of make_interval, in order.
var intervalFields = []string{"years", "months", "weeks", "days", "hours", "mins", "secs"}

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
	if from == Null {
		from = ir.NewConst(ir.NullValue(ir.TimestampTZ.Type()))
	}
	switch from.Type().Kind {
	case ir.Timestamp, ir.TimestampTZ:
	case ir.Date:
		from = convert(from, ir.Timestamp.Type())
		if unit == "epoch" { // of a date, it has no decimal places
			return roundDecimal(ir.Floor, field(unit, from), 0), nil
		}
	case ir.Time:
		if length, _ := unit.Length(); length.Micros == 0 && unit != "epoch" {
			return nil, sqlstate.FeatureNotSupported.Errorf("unit %q not supported for type time without time zone", unit)
		}
		from = sinceMidnight(from)
	case ir.Interval:
		if _, err := unit.ExtractInterval(pgtime.Interval{}); err != nil {
			return nil, err
		}
	default:
		return nil, noSuchFunction("extract", args)
	}
	return field(unit, from), nil
}

func field(unit pgtime.Unit, from ir.Expr) ir.Expr {
	return ir.NewCall(ir.Extract, ir.DecimalType(18, unit.Scale()), Text(string(unit)), from)
}

// sinceMidnight returns a time as an interval, and anything else as it is.
func sinceMidnight(e ir.Expr) ir.Expr {
	if e.Type().Kind == ir.Time {
		return convert(e, ir.Interval.Type())
	}
	return e
}

// clockArithmetic lowers an operator with a time on either side. A time that is moved wraps around at midnight.
func clockArithmetic(op string, l, r ir.Expr) (_ ir.Expr, err error) {
	if op == "-" && isUnknown(r) {
		r, err = settle(r, l.Type())
	}
	if err != nil || op == "+" && l.Type() == r.Type() {
		return nil, err
	}
	e, err := operator(op, sinceMidnight(l), sinceMidnight(r))
	moved := op == "+" || op == "-" && r.Type().Kind != ir.Time
	if e != nil && moved && e.Type().Kind == ir.Interval {
		return convert(e, ir.Time.Type()), err
	}
	return e, err
}

func makeTime(args []ir.Expr) (ir.Expr, error) {
	moment, err := Call("make_timestamp", Int(1970), Int(1), Int(1), args[0], args[1], args[2])
	if err != nil {
		return nil, noSuchFunction("make_time", args)
	}
	return Cast(moment, ir.Time.Type())
}

func makeInterval(args []ir.Expr) (ir.Expr, error) {
	var sum ir.Expr = ir.NewConst(ir.DurationValue(0))
	for i, count := range args {
		unit, _ := pgtime.ParseUnit(intervalFields[i])
		length, _ := unit.Length()
		if count.ID() == Int(0).ID() {
			continue
		}
		part, err := call(ir.IntervalMul, ir.NewConst(ir.IntervalValue(length)), count)
		if err != nil {
			return nil, noSuchFunction("make_interval", args)
		}
		sum = ir.NewCall(ir.TimeAdd, sum.Type(), sum, part)
	}
	return sum, nil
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
