package kernel

import (
	"strconv"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pgtext"
	"github.com/asapd/asapd/internal/pgtime"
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
	for kind, bits := range map[ir.Kind]int{ir.Float32: 32, ir.Float64: 64} {
		viaText(kind, Map(func(x float64) string { return pgtext.FormatFloat(x, bits) }), Unary(func(s string) (float64, error) { return pgtext.ParseFloat(s, bits) }))
	}
	for kind, zoned := range map[ir.Kind]bool{ir.Timestamp: false, ir.TimestampTZ: true} {
		viaText(kind, Map(func(ts int64) string { return pgtext.FormatTimestamp(ts, zoned) }), Unary(func(s string) (int64, error) { return pgtext.ParseTimestamp(s, zoned) }))
		RegisterCast(kind, ir.Date, Fixed(Map(func(ts int64) int64 { return pgtime.FloorDiv(ts, pgtime.Day) })))
		RegisterCast(ir.Date, kind, Fixed(Unary(func(days int64) (int64, error) {
			days, err := pgtime.CheckDate(days)
			return days * pgtime.Day, err
		})))
	}
	RegisterCast(ir.Labels, ir.Text, Fixed(same))
	RegisterCast(ir.Decimal, ir.Text, func(c *ir.Call) (Func, error) {
		return Boxed(c, func(args []ir.Value) (ir.Value, error) {
			return ir.TextValue(pgtext.FormatDecimal(args[0].Unscaled(), int(args[0].Type.Scale))), nil
		}), nil
	})
	RegisterCast(ir.Text, ir.Decimal, func(c *ir.Call) (Func, error) {
		return Boxed(c, func(args []ir.Value) (ir.Value, error) {
			unscaled, err := pgtext.ParseFixed(args[0].Text, int(c.Type().Precision), int(c.Type().Scale))
			if err != nil {
				return ir.Value{}, err
			}
			return ir.DecimalValue(c.Type(), unscaled), nil
		}), nil
	})
}
