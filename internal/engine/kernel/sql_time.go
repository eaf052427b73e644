package kernel

import (
	"math"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func init() {
	type kinds = map[ir.Kind]Builder
	addDays := func(date, days int64) (int64, error) {
		return pgtime.CheckDate(date + max(math.MinInt32, min(days, math.MaxInt32)))
	}
	Register(ir.TimeAdd, byArgument(0, kinds{ir.Date: Fixed(Binary(addDays)), ir.Interval: Fixed(Binary(pgtime.Interval.Plus))}, Fixed(Binary(pgtime.Add))))
	Register(ir.TimeSub, byArgument(1, kinds{
		ir.Int64:    Fixed(Binary(func(date, days int64) (int64, error) { return addDays(date, -days) })),
		ir.Date:     Fixed(Map2(func(a, b int64) int64 { return a - b })),
		ir.Interval: byArgument(0, kinds{ir.Interval: Fixed(subtracting(pgtime.Interval.Plus))}, Fixed(subtracting(pgtime.Add))),
	}, Fixed(Map2(pgtime.Between))))
	Register(ir.DateTrunc, byArgument(1, kinds{ir.Interval: Fixed(Binary(truncateInterval))}, buildDateTrunc))
	Register(ir.Extract, buildExtract)
	Register(ir.SeriesLength, byArgument(0, kinds{ir.Int64: Fixed(Ternary(seriesLength))}, buildTimeSeriesLength))
	for name, f := range map[string]Func{
		"interval_mul": Binary(pgtime.Interval.Times), "interval_div": Binary(pgtime.Interval.Over),
		"date_bin": binning(pgtime.Bin), "time_bucket": binning(pgtime.Bucket), "age": Map2(pgtime.Age),
		"justify_days": Unary(pgtime.Interval.JustifyDays), "justify_hours": Unary(pgtime.Interval.JustifyHours),
		"justify_interval": Unary(pgtime.Interval.Justify), "make_date": Ternary(makeDate), "make_timestamp": Rows(makeTimestamp),
	} {
		registerSQL(name, Fixed(f))
	}
	Register(ir.ToTimestamp, byArgument(0, kinds{ir.Float64: Fixed(Unary(pgtime.FromEpoch))}, buildParseTime))
	Register(ir.ToChar, byArgument(0, kinds{ir.Interval: buildFormatInterval, ir.Numeric: buildFormatNumber, ir.Float64: buildFormatNumber}, buildFormatTime))
}

// binning computes a bin of a fixed width only when a row leaves the last one: rows mostly come in order of time.
func binning(bin func(stride vector.Interval, ts, origin int64) (int64, error)) Func {
	plain := Ternary(bin)
	return func(out *vector.Vector, args []*vector.Vector, n int) (err error) {
		if !args[0].Const || !args[2].Const || args[0].HasNulls() || args[1].HasNulls() || args[2].HasNulls() || At[vector.Interval](args[0], 0).Months != 0 {
			return plain(out, args, n)
		}
		stride, origin, values := At[vector.Interval](args[0], 0), At[int64](args[2], 0), vector.Reset[int64](out, n)
		var start, width int64
		for i, ts := range vector.Values[int64](args[1])[:n] {
			if uint64(ts-start) >= uint64(width) {
				if start, err = bin(stride, ts, origin); err != nil {
					return err
				}
				width = int64(stride.Days)*pgtime.Day + stride.Micros
			}
			values[i] = start
		}
		return nil
	}
}

func subtracting[T vector.Element](add func(T, vector.Interval) (T, error)) Func {
	return Binary(func(x T, v vector.Interval) (T, error) {
		v, err := v.Negated()
		if err != nil {
			return x, err
		}
		return add(x, v)
	})
}

func truncateInterval(name string, v vector.Interval) (vector.Interval, error) {
	unit, err := pgtime.ParseUnit(name)
	if err != nil {
		return v, err
	}
	return unit.TruncateInterval(v)
}

func buildDateTrunc(c *ir.Call) (Func, error) {
	truncater := remembering(func(name string) (func(int64) int64, error) {
		unit, err := pgtime.ParseUnit(name)
		if err != nil {
			return nil, err
		}
		return unit.Truncater()
	})
	if len(c.Args) == 2 {
		return Binary(func(name string, ts int64) (int64, error) {
			truncate, err := truncater(name)
			if err != nil {
				return 0, err
			}
			return truncate(ts), nil
		}), nil
	}
	zones := remembering(pgtime.Zone)
	return Ternary(func(name string, ts int64, zoneName string) (int64, error) {
		truncate, err := truncater(name)
		if err != nil {
			return 0, err
		}
		zone, err := zones(zoneName)
		if err != nil {
			return 0, err
		}
		local := pgtime.ToLocal(ts, zone)
		if truncate(pgtime.Hour) != truncate(0) {
			// Within a day the offset stays, so that an hour which the clocks show twice is two hours.
			return ts - (local - truncate(local)), nil
		}
		return pgtime.FromLocal(truncate(local), zone), nil
	}), nil
}

func buildExtract(c *ir.Call) (Func, error) {
	name, _ := ir.ConstOf(c.Args[0])
	unit, err := pgtime.ParseUnit(name.Text)
	if err != nil {
		return nil, err
	}
	least, greatest := intLimits(c.Type())
	checked := func(field int64, err error) (int64, error) {
		if err == nil && (field < least || field > greatest) {
			err = OutOfRange(c.Type())
		}
		return field, err
	}
	if c.Args[1].Type().Kind == ir.Interval {
		return Binary(func(_ string, v vector.Interval) (int64, error) { return checked(unit.ExtractInterval(v)) }), nil
	}
	extract := unit.Extracter()
	return Binary(func(_ string, ts int64) (int64, error) { return checked(extract(ts), nil) }), nil
}

// makeDate counts years before Christ from -1.
func makeDate(year, month, day int64) (int64, error) {
	if year == 0 {
		return 0, sqlstate.DatetimeFieldOverflow.Errorf("date field value out of range: there is no year 0")
	}
	return pgtime.MakeDate(year+int64(vector.Bit(year < 0)), month, day)
}

func makeTimestamp(args []*vector.Vector, i int) (int64, bool, error) {
	field := func(position int) int64 { return At[int64](args[position], i) }
	date, err := makeDate(field(0), field(1), field(2))
	hour, minute, seconds := field(3), field(4), At[float64](args[5], i)
	micros := hour*pgtime.Hour + minute*pgtime.Minute + int64(math.RoundToEven(seconds*1e6))
	if hour < 0 || hour > 24 || minute < 0 || minute > 59 || !(seconds >= 0 && seconds <= 60) || micros > pgtime.Day {
		err = sqlstate.DatetimeFieldOverflow.Errorf("time field value out of range: %d:%02d:%02g", hour, minute, seconds)
	}
	return date*pgtime.Day + micros, true, err
}
