package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/planner/planfile"
)

// limits are how much worse than an earlier plan a new one may be.
type limits struct {
	MaxLost         *int    `placeholder:"N" help:"With --diff, fail if more queries than this no longer come from states."`
	MaxMemoryGrowth *growth `placeholder:"10%" help:"With --diff, fail if the states grow by more."`
	MaxCostGrowth   *growth `placeholder:"10%" help:"With --diff, fail if the workload's cost grows by more."`
}

// growth is a share by which something may grow.
type growth float64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (g *growth) UnmarshalText(text []byte) error {
	number, isPercentage := strings.CutSuffix(string(text), "%")
	percent, err := strconv.ParseFloat(number, 64)
	if !isPercentage || err != nil || !(percent >= 0) {
		return fmt.Errorf("%q is no percentage: write it like 10%%", text)
	}
	*g = growth(percent / 100)
	return nil
}

// exceededBy is false for a limit that is nil.
func (g *growth) exceededBy(before, after float64) bool {
	return g != nil && after > before*(1+float64(*g))
}

// check returns an error for each limit that a change passes.
func (l limits) check(d *planfile.Diff) error {
	var passed []error
	if lost := d.Lost(); l.MaxLost != nil && len(lost) > max(*l.MaxLost, 0) {
		passed = append(passed, fmt.Errorf("--max-lost: %d queries no longer come from states, the first being %s", len(lost), report.Plain(lost[0])))
	}
	if l.MaxMemoryGrowth.exceededBy(float64(d.Before.Bytes), float64(d.After.Bytes)) {
		passed = append(passed, fmt.Errorf("--max-memory-growth: the states grow from %d to %d bytes", d.Before.Bytes, d.After.Bytes))
	}
	if l.MaxCostGrowth.exceededBy(d.Before.Cost, d.After.Cost) {
		passed = append(passed, fmt.Errorf("--max-cost-growth: the cost grows from %.3g to %.3g cores", d.Before.Cost, d.After.Cost))
	}
	return errors.Join(passed...)
}
