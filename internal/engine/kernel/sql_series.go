package kernel

import (
	"time"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

const maxSeriesLength = 1 << 24

func seriesLength(start, stop, step int64) (int64, error) {
	if step == 0 {
		return 0, sqlstate.InvalidParameterValue.Errorf("step size cannot equal zero")
	}
	if step < 0 {
		start, stop, step = stop, start, -step
	}
	if stop < start {
		return 0, nil
	}
	steps := uint64(stop-start) / uint64(step)
	if steps >= maxSeriesLength {
		return 0, sqlstate.ProgramLimitExceeded.Errorf("generate_series can give at most %d rows", maxSeriesLength)
	}
	return int64(steps) + 1, nil
}

func timeSeriesLength(start, stop int64, step vector.Interval) (int64, error) {
	if step.Months == 0 {
		next, err := pgtime.Add(start, step)
		if err != nil {
			return 0, err
		}
		return seriesLength(start, stop, next-start)
	}
	// The series is start + i × step, which is repeated addition only while no month is too short.
	if step.Days != 0 || step.Micros != 0 || pgtime.Civil(start).Day() > 28 {
		return 0, sqlstate.FeatureNotSupported.Errorf("generate_series by months is supported only for whole months, from day 28 or earlier")
	}
	return seriesLength(0, monthsToward(start, stop, step.Months > 0), int64(step.Months))
}

// monthsToward counts the whole months from start to stop, rounding against the direction of travel.
func monthsToward(start, stop int64, forward bool) int64 {
	age := pgtime.Age(stop, start)
	if age.Months == 0 && start != stop && forward != (stop > start) {
		return int64(vector.Bit(stop > start) - vector.Bit(stop < start))
	}
	return int64(age.Months)
}

func buildTimeSeriesLength(c *ir.Call) (Func, error) {
	if len(c.Args) == 3 {
		return Ternary(timeSeriesLength), nil
	}
	return zonedRows(3, func(args []*vector.Vector, i int, zone *time.Location) (int64, bool, error) {
		n, err := seriesLengthIn(At[int64](args[0], i), At[int64](args[1], i), At[vector.Interval](args[2], i), zone)
		return n, true, err
	}), nil
}

// seriesLengthIn takes each step, to see that it lands on start + i × step, which is how the rows are computed.
func seriesLengthIn(start, stop int64, step vector.Interval, zone *time.Location) (int64, error) {
	if step.Months == 0 && step.Days == 0 {
		return timeSeriesLength(start, stop, step)
	}
	if _, err := timeSeriesLength(pgtime.ToLocal(start, zone), pgtime.ToLocal(stop, zone), step); err != nil {
		return 0, err
	}
	forward := vector.CompareIntervals(step, vector.Interval{}) > 0
	var n int64
	for at := start; at == stop || at < stop == forward; n++ {
		all, err := step.Times(float64(n))
		if err != nil {
			return 0, err
		}
		if direct, err := pgtime.AddIn(start, all, zone); err != nil || direct != at {
			return 0, sqlstate.FeatureNotSupported.Errorf("generate_series is not supported where a change of the clocks moves its time of day, as before %s",
				pgtext.FormatInstant(at, zone))
		}
		at, err = pgtime.AddIn(at, step, zone)
		if err != nil {
			return 0, err
		}
	}
	return n, nil
}
