package kernel

import (
	"time"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func init() {
	Register(ir.AtTimeZone, buildAtTimeZone)
	Register(ir.DateAdd, addingIn(func(v vector.Interval) (vector.Interval, error) { return v, nil }))
	Register(ir.DateSubtract, addingIn(pgtime.Interval.Negated))
	Register(ir.TimeBucketInZone, func(*ir.Call) (Func, error) { return zonedRows(2, bucketIn), nil })
}

// zonedRows is Rows for a function with a zone's name at a position. A call that ends before it is in UTC.
func zonedRows[R vector.Element](position int, f func(args []*vector.Vector, i int, zone *time.Location) (R, bool, error)) Func {
	zones := remembering(pgtime.Zone)
	return Rows(func(args []*vector.Vector, i int) (result R, ok bool, err error) {
		zone, err := zones(optionalAt(args, position, i, "UTC"))
		if err != nil {
			return result, false, err
		}
		return f(args, i, zone)
	})
}

func buildAtTimeZone(c *ir.Call) (Func, error) {
	move := pgtime.ToLocal
	if c.Type().Kind == ir.TimestampTZ {
		move = pgtime.FromLocal
	}
	if c.Args[0].Type().Kind == ir.Text {
		return zonedRows(0, func(args []*vector.Vector, i int, zone *time.Location) (int64, bool, error) {
			return move(At[int64](args[1], i), zone), true, nil
		}), nil
	}
	zones := remembering(func(east vector.Interval) (*time.Location, error) {
		if east.Months != 0 || east.Days != 0 {
			return nil, sqlstate.InvalidParameterValue.Errorf("interval time zone %q must not include months or days", pgtext.FormatInterval(east))
		}
		return time.FixedZone("", int(east.Micros/pgtime.Second)), nil
	})
	return Binary(func(east vector.Interval, ts int64) (int64, error) {
		zone, err := zones(east)
		if err != nil {
			return 0, err
		}
		return pgtime.CheckTimestamp(move(ts, zone))
	}), nil
}

func addingIn(signed func(vector.Interval) (vector.Interval, error)) Builder {
	return func(*ir.Call) (Func, error) {
		return zonedRows(2, func(args []*vector.Vector, i int, zone *time.Location) (int64, bool, error) {
			by, err := signed(At[vector.Interval](args[1], i))
			if err != nil {
				return 0, false, err
			}
			ts, err := pgtime.AddIn(At[int64](args[0], i), by, zone)
			return ts, true, err
		}), nil
	}
}

func bucketIn(args []*vector.Vector, i int, zone *time.Location) (int64, bool, error) {
	width, offset := At[vector.Interval](args[0], i), At[vector.Interval](args[4], i)
	start, err := pgtime.BucketIn(width, At[int64](args[1], i), At[int64](args[3], i), offset, zone)
	return start, true, err
}
