package kernel

import (
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pgtime"
	"github.com/asapd/asapd/internal/sqlstate"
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
