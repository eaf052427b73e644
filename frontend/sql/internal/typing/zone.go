package typing

import (
	"slices"
	"time"

	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

// InZone spells out the session's zone wherever e depends on it, since a plan by itself works in UTC.
func InZone(e ir.Expr, zone *time.Location) ir.Expr {
	s := session{zone: zone, utc: pgtime.IsUTC(zone), done: map[ir.ID]ir.Expr{}}
	return s.rewrite(e)
}

type session struct {
	zone *time.Location
	utc  bool
	done map[ir.ID]ir.Expr
}

func (s session) rewrite(e ir.Expr) ir.Expr {
	c, ok := e.(*ir.Call)
	if !ok {
		return e
	}
	if s.done[c.ID()] != nil {
		return s.done[c.ID()]
	}
	args := make([]ir.Expr, len(c.Args))
	for i, a := range c.Args {
		args[i] = s.rewrite(a)
	}
	if !slices.Equal(args, c.Args) {
		c = ir.NewCallAt(c.Site, c.Fn, c.Type(), args...)
	}
	if c.Fn == ir.Cast {
		s.done[e.ID()] = s.cast(c.Args[0], c.Type())
	} else {
		s.done[e.ID()] = s.call(c)
	}
	return s.done[e.ID()]
}

func (s session) name() ir.Expr { return Text(pgtime.ZoneName(s.zone)) }

// shift turns an instant into what the zone's clocks show, or the other way round.
func (s session) shift(e ir.Expr) ir.Expr {
	to, move := ir.Timestamp.Type(), pgtime.ToLocal
	if e.Type() == to {
		to, move = ir.TimestampTZ.Type(), pgtime.FromLocal
	}
	if v, ok := ir.ConstOf(e); ok && !v.Null {
		return ir.NewConst(ir.Value{Type: to, Int: move(v.Int, s.zone)})
	}
	if s.utc {
		return ir.NewCast(e, to)
	}
	return ir.NewCall(ir.AtTimeZone, to, s.name(), e)
}

func (s session) cast(e ir.Expr, to ir.Type) ir.Expr {
	from := e.Type()
	switch {
	case from.Kind.IsTimestamp() && to.Kind.IsTimestamp():
		return s.shift(e)
	case s.utc, !slices.Contains([]ir.Kind{from.Kind, from.Element, to.Kind, to.Element}, ir.TimestampTZ):
		return ir.NewCast(e, to)
	case to.Kind == ir.Date, to.Kind == ir.Time:
		return ir.NewCast(s.shift(e), to)
	case from.Kind == ir.Date:
		return s.shift(ir.NewCast(e, ir.Timestamp.Type()))
	}
	return ir.NewCall(ir.CastInZone, to, e, s.name())
}

func (s session) call(c *ir.Call) ir.Expr {
	zoned := func(i int) bool { return c.Args[i].Type().Kind == ir.TimestampTZ }
	withZone := func(fn *ir.Function) ir.Expr {
		return ir.NewCall(fn, c.Type(), append(slices.Clip(c.Args), s.name())...)
	}
	switch fn := c.Fn; {
	case s.utc:
	case fn == ir.TimeAdd && zoned(0) && hasDays(c.Args[1]):
		return withZone(ir.DateAdd)
	case fn == ir.TimeSub && zoned(0) && hasDays(c.Args[1]):
		return withZone(ir.DateSubtract)
	case fn == ir.SeriesLength && zoned(0) && hasDays(c.Args[2]):
		return withZone(fn)
	case len(c.Args) != 2:
	case fn == ir.DateTrunc && zoned(1) && !withinSecond(c.Args[0]), fn == ir.ToChar && zoned(0), fn == ir.ToTimestamp:
		return withZone(fn)
	case fn == ir.Age && zoned(0):
		return ir.NewCall(fn, c.Type(), s.shift(c.Args[0]), s.shift(c.Args[1]))
	case fn == ir.Extract && zoned(1):
		return s.extract(c)
	}
	return c
}

// hasDays reports whether e is an interval that may have days or months, whose length depends on the zone.
func hasDays(e ir.Expr) bool {
	v, constant := ir.ConstOf(e)
	return e.Type().Kind == ir.Interval && (!constant || v.Months != 0 || v.Days != 0)
}

// withinSecond reports whether a unit is so short that every zone truncates to it alike.
func withinSecond(unit ir.Expr) bool {
	name, _ := ir.ConstOf(unit)
	u, _ := pgtime.ParseUnit(name.Text)
	length, _ := u.Length()
	return length.Micros > 0 && length.Micros <= pgtime.Second
}

// offsetUnits are the fields that tell the zone's offset, each with the field of the offset as an interval.
var offsetUnits = map[string]pgtime.Unit{"timezone": "epoch", "timezone_hour": "hour", "timezone_minute": "minute"}

func (s session) extract(c *ir.Call) ir.Expr {
	name, _ := ir.ConstOf(c.Args[0])
	if name.Text == "epoch" {
		return c
	}
	local := s.shift(c.Args[1])
	unit, ofOffset := offsetUnits[name.Text]
	if !ofOffset {
		return ir.NewCall(ir.Extract, c.Type(), c.Args[0], local)
	}
	offset := ir.NewCall(ir.TimeSub, ir.Interval.Type(), local, ir.NewCast(c.Args[1], local.Type()))
	return ir.NewCast(field(unit, offset), c.Type())
}
