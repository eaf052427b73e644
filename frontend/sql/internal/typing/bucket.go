package typing

import (
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// bucket is the arguments of TimescaleDB's time_bucket. Those that are not given are nil.
type bucket struct{ width, at, zone, origin, offset ir.Expr }

func timeBucket(args []ir.Expr) (ir.Expr, error) {
	b := bucket{width: args[0], at: args[1]}
	optional := []*ir.Expr{&b.zone, &b.origin, &b.offset}
	if len(args) == 3 {
		optional[0] = b.third(args[2])
	}
	for i, e := range args[2:] {
		if len(args) == 3 || e.ID() != Null.ID() {
			*optional[i] = e
		}
	}
	e, err := b.lower()
	if code := sqlstate.Of(err, ""); e == nil && err == nil || code == sqlstate.UndefinedFunction || code == sqlstate.DatatypeMismatch {
		return nil, noSuchFunction("time_bucket", args)
	}
	return e, err
}

// third returns what the last of three arguments is.
func (b *bucket) third(e ir.Expr) *ir.Expr {
	switch kind := e.Type().Kind; {
	case kind == ir.Interval || b.at.Type().Kind.IsInteger():
		return &b.offset
	case isMoment(kind):
		return &b.origin
	}
	literal, constant := ir.ConstOf(e)
	if !constant || !isUnknown(e) {
		return &b.zone
	}
	if _, err := pgtext.ParseTimestamp(literal.Text); err == nil {
		return &b.origin
	}
	_, notZone := pgtime.Zone(literal.Text)
	if _, err := pgtext.ParseInterval(literal.Text, "second"); err == nil && (notZone != nil || b.at.Type().Kind != ir.TimestampTZ) {
		return &b.offset
	}
	return &b.zone
}

// lower returns neither a result nor an error if the arguments do not go together.
func (b bucket) lower() (ir.Expr, error) {
	switch kind := b.at.Type().Kind; {
	case b.zone != nil:
		return b.inZone()
	case b.offset != nil:
		return b.shifted()
	case kind.IsInteger() && b.origin == nil:
		return b.ofIntegers()
	case kind == ir.Date:
		b.at = convert(b.at, ir.Timestamp.Type())
		e, err := b.lower()
		if err != nil {
			return nil, err
		}
		return Cast(e, ir.Date.Type())
	case b.origin == nil && kind == ir.Timestamp:
		b.origin = bucketOrigin(ir.Timestamp)
	case b.origin == nil:
		b.origin = bucketOrigin(ir.TimestampTZ)
	}
	return b.onTimeline()
}

func bucketOrigin(kind ir.Kind) ir.Expr {
	return ir.NewConst(ir.Value{Type: kind.Type(), Int: pgtime.BucketOrigin})
}

// onTimeline keeps the type of a plain timestamp, which an origin without a type would turn into a timestamptz.
func (b bucket) onTimeline() (ir.Expr, error) {
	same, err := Common("time_bucket", b.at, b.origin)
	if err != nil {
		return nil, err
	}
	return call(ir.TimeBucket, b.width, same[0], same[1])
}

func (b bucket) ofIntegers() (ir.Expr, error) {
	if !isUnknown(b.width) && !b.width.Type().Kind.IsInteger() {
		return nil, nil
	}
	if v, ok := ir.ConstOf(b.width); ok && !isUnknown(b.width) && !v.Null && v.Int <= 0 {
		return nil, sqlstate.InvalidParameterValue.Errorf("the width of time_bucket must be greater than 0")
	}
	// at - ((at % width) + width) % width rounds down below zero too.
	return chain(b.at, step{"%", b.width}, step{"+", b.width}, step{"%", b.width}, step{"*", int32Const(-1)}, step{"+", b.at})
}

func (b bucket) shifted() (ir.Expr, error) {
	t := b.at.Type()
	offset, err := b.typedOffset()
	if err != nil {
		return nil, err
	}
	moved, err := Operator("-", b.at, offset)
	if err != nil {
		return nil, err
	}
	start, err := bucket{width: b.width, at: moved, origin: b.origin}.lower()
	if start == nil || err != nil {
		return nil, err
	}
	start, err = Operator("+", start, offset)
	if err != nil || t.Kind != ir.Date {
		return start, err
	}
	return Cast(start, t)
}

func (b bucket) typedOffset() (ir.Expr, error) {
	if b.at.Type().Kind.IsInteger() {
		return b.offset, nil
	}
	return Coerce("time_bucket", b.offset, ir.Interval.Type())
}

func (b bucket) inZone() (ir.Expr, error) {
	if b.origin == nil {
		var err error
		b.origin, err = call(ir.AtTimeZone, b.zone, bucketOrigin(ir.Timestamp))
		if err != nil {
			return nil, err
		}
	}
	if b.offset == nil {
		b.offset = ir.NewConst(ir.DurationValue(0))
	}
	return call(ir.TimeBucketInZone, b.width, b.at, b.zone, b.origin, b.offset)
}
