package coverage

import (
	"time"

	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

// A bucket of local time is made of whole panes if the zone's offsets, and the moments at which they change, are
// multiples of the panes' width. That is so today, but clocks once showed each town's own mean time.

// regularSince is from when on a zone's history decides the width of panes.
var regularSince = time.Date(2012, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()

// shiftGrain reads e as the time plus an offset, and reports whether it is that. The offset is a multiple of the
// grain, and changes only at multiples of it. Without an offset the grain is 0.
func (t Timeline) shiftGrain(e ir.Expr) (time.Duration, bool) {
	c, isCall := e.(*ir.Call)
	if !isCall || !e.Type().Kind.IsTimestamp() {
		return 0, e.ID() == t.column.ID()
	}
	var own time.Duration
	at, known := c.Args[0], true
	switch c.Fn {
	case ir.Cast:
	case ir.TimeAdd, ir.TimeSub:
		own, known = intervalGrain(c.Args[1])
	case ir.AtTimeZone:
		at = c.Args[1]
		own, known = zoneGrain(c)
	default:
		return 0, false
	}
	inner, shifted := t.shiftGrain(at)
	return CommonGrain(own, inner), known && shifted
}

// intervalGrain returns the widest panes that adding a constant interval moves onto other panes.
func intervalGrain(e ir.Expr) (time.Duration, bool) {
	v, constant := ir.ConstOf(e)
	if !constant || v.Null || v.Type.Kind != ir.Interval {
		return 0, false
	}
	return CommonGrain(day, time.Duration(v.Int%pgtime.Day)*time.Microsecond), true
}

// zoneOf returns the zone in which a call reads its second argument. named says that it takes a zone by name,
// and then the zone is nil unless it is a valid constant.
func zoneOf(c *ir.Call) (zone *time.Location, named bool) {
	var name ir.Expr
	switch {
	case c.Fn == ir.AtTimeZone && c.Args[0].Type().Kind == ir.Text:
		name = c.Args[0]
	case c.Fn == ir.TimeBucketInZone, c.Fn == ir.DateTrunc && len(c.Args) > 2:
		name = c.Args[2]
	default:
		return nil, false
	}
	if v, constant := ir.ConstOf(name); constant && !v.Null {
		zone, _ = pgtime.Zone(v.Text) // an unknown zone is no bucket, and fails where it is run
	}
	return zone, true
}

// zoneGrain returns the grain of the zone that a call works in, or 0 if it has none. It reports false if that is not known.
func zoneGrain(c *ir.Call) (time.Duration, bool) {
	zone, named := zoneOf(c)
	switch {
	case !named && c.Fn == ir.AtTimeZone:
		grain, known := intervalGrain(c.Args[0])
		return grain, known && grain%time.Second == 0
	case zone == nil:
		return 0, !named
	}
	grain := CommonGrain(day, time.Duration(pgtime.ToLocal(regularSince, zone)-regularSince)*time.Microsecond)
	for _, change := range pgtime.Changes(zone) {
		if change.At >= regularSince {
			grain = CommonGrain(grain, changeGrain(change))
		}
	}
	return grain, true
}

func changeGrain(change pgtime.Change) time.Duration {
	grain := day
	for _, micros := range []int64{change.At % pgtime.Day, change.Before, change.After} {
		grain = CommonGrain(grain, time.Duration(micros)*time.Microsecond)
	}
	return grain
}

func zonedBinGrain(c *ir.Call) time.Duration {
	zone, _ := zoneOf(c)
	origin, anchored := ir.ConstOf(c.Args[3])
	offset, fixed := intervalGrain(c.Args[4])
	if zone == nil || !anchored || origin.Null || !fixed {
		return 0
	}
	origin.Int = pgtime.ToLocal(origin.Int, zone)
	width := binGrain(c.Args[0], ir.NewConst(origin))
	if width == 0 {
		return 0
	}
	return CommonGrain(width, offset)
}

// whereAligned returns the start of a pane as an expression that gives up if the pane is from before the zone's
// clocks agreed with panes of that width.
func whereAligned(pane ir.Expr, zone *time.Location, width time.Duration) ir.Expr {
	const margin = 3 * pgtime.Day // a local time is looked up a day to each side
	checked := pane
	for _, change := range pgtime.Changes(zone) {
		if changeGrain(change)%width != 0 {
			checked = ir.NewCall(ir.NotBefore, pane.Type(), pane, ir.NewConst(ir.Value{Type: pane.Type(), Int: change.At + margin}))
		}
	}
	return checked
}
