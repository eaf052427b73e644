package kernel

import (
	"strconv"
	"time"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

func init() {
	viaText := func(kind ir.Kind, format, parse Func) {
		RegisterCast(kind, ir.Text, Fixed(format))
		RegisterCast(ir.Text, kind, Fixed(parse))
	}
	same := Map(func(s string) string { return s })
	viaText(ir.Bool, Map(strconv.FormatBool), Unary(pgtext.ParseBool))
	viaText(ir.JSON, same, Unary(pgtext.NormalJSON))
	viaText(ir.Date, Map(pgtext.FormatDate), Unary(pgtext.ParseDate))
	viaText(ir.Interval, Map(pgtext.FormatInterval), Unary(func(s string) (vector.Interval, error) { return pgtext.ParseInterval(s, "second") }))
	for kind, bits := range map[ir.Kind]int{ir.Int16: 16, ir.Int32: 32, ir.Int64: 64} {
		viaText(kind, Map(func(x int64) string { return strconv.FormatInt(x, 10) }), Unary(func(s string) (int64, error) { return pgtext.ParseInt(s, bits) }))
	}
	viaText(ir.OID, Map(func(x int64) string { return strconv.FormatInt(x, 10) }), Unary(pgtext.ParseOID))
	for kind, bits := range map[ir.Kind]int{ir.Float32: 32, ir.Float64: 64} {
		viaText(kind, Map(func(x float64) string { return pgtext.FormatFloat(x, bits) }), Unary(func(s string) (float64, error) { return pgtext.ParseFloat(s, bits) }))
	}
	viaText(ir.Time, Map(pgtext.FormatTime), Unary(pgtext.ParseTime))
	RegisterCast(ir.Time, ir.Interval, Fixed(Map(func(micros int64) vector.Interval { return vector.Interval{Micros: micros} })))
	RegisterCast(ir.Interval, ir.Time, Fixed(Map(func(v vector.Interval) int64 { return pgtime.TimeOfDay(v.Micros) })))
	viaText(ir.Timestamp, Map(pgtext.FormatTimestamp), Unary(pgtext.ParseTimestamp))
	viaText(ir.TimestampTZ, Map(func(ts int64) string { return pgtext.FormatInstant(ts, time.UTC) }),
		Unary(func(s string) (int64, error) { return pgtext.ParseInstant(s, time.UTC) }))
	for _, kind := range []ir.Kind{ir.Timestamp, ir.TimestampTZ} {
		RegisterCast(kind, ir.Time, Fixed(Map(pgtime.TimeOfDay)))
		RegisterCast(kind, ir.Date, Fixed(Map(func(ts int64) int64 { return pgtime.FloorDiv(ts, pgtime.Day) })))
		RegisterCast(ir.Date, kind, Fixed(Unary(func(days int64) (int64, error) {
			days, err := pgtime.CheckDate(days)
			return days * pgtime.Day, err
		})))
	}
	RegisterCast(ir.Labels, ir.Text, Fixed(same))
	RegisterCast(ir.Decimal, ir.Text, buildTextCast)
	RegisterCast(ir.Text, ir.Decimal, buildTextCast)
	Register(ir.CastInZone, buildTextCast)
}

// buildTextCast writes a value and reads it back as the call's type, in the zone that the call may have.
func buildTextCast(c *ir.Call) (Func, error) {
	zone := time.UTC
	if len(c.Args) > 1 {
		name, _ := ir.ConstOf(c.Args[1])
		var err error
		zone, err = pgtime.Zone(name.Text)
		if err != nil {
			return nil, err
		}
	}
	return Boxed(c, func(args []ir.Value) (ir.Value, error) { return ir.ParseValue(args[0].Format(zone), c.Type(), zone) }), nil
}
