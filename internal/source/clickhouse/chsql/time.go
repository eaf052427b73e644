package chsql

import (
	"math"
	"strconv"

	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

// longestSpan is the most days that a time is moved by or binned to. No chain of such steps that fits
// a term overflows 64 bits.
const longestSpan = 3660

// span returns the microseconds of a constant interval, if it has a fixed length.
func span(c *ir.Call, e ir.Expr) int64 {
	v, constant := ir.ConstOf(e)
	if !constant || v.Null || v.Type.Kind != ir.Interval || v.Months != 0 || math.Abs(float64(v.Days))+math.Abs(float64(v.Int/pgtime.Day)) > longestSpan {
		unlike(c)
	}
	return int64(v.Days)*pgtime.Day + v.Int
}

// timeBound compares a column as it is, so that its index and partitions narrow the read.
func timeBound(t Term, fn *ir.Function, limit ir.Expr, written Term) Term {
	operator, after := ">=", fn == ir.Gt || fn == ir.Le
	if fn == ir.Lt || fn == ir.Le {
		operator = "<"
	}
	v, constant := ir.ConstOf(limit)
	if !constant {
		if after {
			written.SQL = infix(written.SQL, "+", "1")
		}
		return Term{SQL: infix(t.column, operator, written.Native())}
	}
	const firstSecond, lastSecond = 0, math.MaxUint32 - 1 // every type of ClickHouse has these
	if v.Null || v.Int < firstSecond || v.Int/pgtime.Second >= lastSecond {
		return Term{SQL: infix(t.SQL, fn.Infix, written.SQL)}
	}
	if after {
		v.Int++
	}
	at := pgtime.Civil((v.Int + t.tick - 1) / t.tick * t.tick)
	if t.tick == pgtime.Second {
		return Term{SQL: infix(t.column, operator, call("toDateTime", Text(at.Format("2006-01-02 15:04:05")), "'UTC'"))}
	}
	return Term{SQL: infix(t.column, operator, call("toDateTime64", Text(at.Format("2006-01-02 15:04:05.999999")), "6", "'UTC'"))}
}

func castTime(a Term, c *ir.Call) Term {
	switch to := c.Type().Kind; {
	case a.Type.Kind.IsTimestamp() && to == ir.Date:
		return Term{SQL: floorDiv(a.SQL, pgtime.Day), most: a.most/float64(pgtime.Day) + 1}
	case a.Type.Kind == ir.Date && to.IsTimestamp() && a.most < 2*lastDay:
		return Term{SQL: infix(a.SQL, "*", integer(pgtime.Day)), most: a.most * float64(pgtime.Day)}
	}
	unlike(c)
	return Term{}
}

func shift(d Dialect, c *ir.Call, row []Term) Term {
	if !c.Type().Kind.IsTimestamp() {
		unlike(c)
	}
	const mostMonths = 600 // from now, so within the years that ClickHouse has
	a, interval := d.expr(c.Args[0], row), c.Args[1]
	_, now := c.Args[0].(*ir.Param)
	if v, _ := ir.ConstOf(interval); now && v.Months != 0 && v.Months >= -mostMonths && v.Months <= mostMonths {
		a.SQL = call("toUnixTimestamp64Micro", call(map[string]string{"+": "addMonths", "-": "subtractMonths"}[c.Fn.Infix], a.Native(), integer(int64(v.Months))))
		v.Months = 0
		interval = ir.NewConst(v)
	}
	by := span(c, interval)
	return Term{SQL: infix(a.SQL, c.Fn.Infix, integer(by)), most: a.most + math.Abs(float64(by))}
}

// binned returns the start of the bin that holds a time.
func binned(a Term, width, origin int64) Term {
	from := a.SQL
	if origin %= width; origin != 0 {
		from = infix(from, "-", integer(origin))
	}
	return Term{SQL: infix(a.SQL, "-", floorMod(from, width)), most: a.most + float64(width)}
}

func bin(d Dialect, c *ir.Call, row []Term) Term {
	width := span(c, c.Args[0])
	origin, constant := ir.ConstOf(c.Args[2])
	if width <= 0 || !constant || origin.Null {
		unlike(c)
	}
	return binned(d.expr(c.Args[1], row), width, origin.Int)
}

// unitOf returns the unit of a date_trunc or an extract, and its timestamp.
func (d Dialect) unitOf(c *ir.Call, row []Term) (pgtime.Unit, Term) {
	name, _ := ir.ConstOf(c.Args[0])
	unit, err := pgtime.ParseUnit(name.Text)
	if err != nil || len(c.Args) != 2 || !c.Args[1].Type().Kind.IsTimestamp() {
		unlike(c)
	}
	return unit, d.expr(c.Args[1], row)
}

// calendar applies a function of a date to the day with the same place in the 400 years that ClickHouse has.
func calendar(fn string, a Term) string {
	const cycle, before1970 = 146_097, 25_567
	day := floorMod(infix(floorDiv(a.SQL, pgtime.Day), "+", strconv.Itoa(before1970)), cycle)
	return call("toInt64", call(fn, infix("toDate32('1900-01-01')", "+", day)))
}

func truncate(d Dialect, c *ir.Call, row []Term) Term {
	unit, a := d.unitOf(c, row)
	if width := map[pgtime.Unit]int64{"second": pgtime.Second, "minute": pgtime.Minute, "hour": pgtime.Hour, "day": pgtime.Day, "week": 7 * pgtime.Day}[unit]; width > 0 {
		return binned(a, width, pgtime.BucketOrigin)
	}
	fn := map[pgtime.Unit]string{"month": "toDayOfMonth", "year": "toDayOfYear"}[unit]
	if fn == "" {
		unlike(c)
	}
	passed := infix(infix(calendar(fn, a), "-", "1"), "*", integer(pgtime.Day))
	return Term{SQL: infix(binned(a, pgtime.Day, 0).SQL, "-", passed), most: a.most + float64(366*pgtime.Day)}
}

func extract(d Dialect, c *ir.Call, row []Term) Term {
	const thursday = "4" // the first of January 1970
	unit, a := d.unitOf(c, row)
	t := Term{most: 366}
	switch unit {
	case "epoch":
		return d.fitted(a.SQL, "Int64", a.most, c.Type())
	case "minute":
		t.SQL = call("intDiv", floorMod(a.SQL, pgtime.Hour), integer(pgtime.Minute))
	case "hour":
		t.SQL = call("intDiv", floorMod(a.SQL, pgtime.Day), integer(pgtime.Hour))
	case "dow":
		t.SQL = floorMod(infix(floorDiv(a.SQL, pgtime.Day), "+", thursday), 7)
	case "day":
		t.SQL = calendar("toDayOfMonth", a)
	case "month":
		t.SQL = calendar("toMonth", a)
	default:
		unlike(c)
	}
	return t
}
