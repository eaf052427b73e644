package engine

import (
	"encoding/hex"
	"strconv"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pgtext"
	"github.com/asapd/asapd/ir"
)

// Text returns a value as PostgreSQL writes it, but a boolean as true or false, and NULL as nothing.
func Text(v ir.Value) string {
	if v.Null {
		return ""
	}
	switch v.Type.Kind {
	case ir.Bool:
		return strconv.FormatBool(v.Int != 0)
	case ir.Float32:
		return pgtext.FormatFloat(v.Float, 32)
	case ir.Float64:
		return pgtext.FormatFloat(v.Float, 64)
	case ir.Decimal:
		return pgtext.FormatDecimal(v.Unscaled(), int(v.Type.Scale))
	case ir.Text, ir.JSON, ir.Labels:
		return v.Text
	case ir.Summary:
		return `\x` + hex.EncodeToString([]byte(v.Text))
	case ir.Date:
		return pgtext.FormatDate(v.Int)
	case ir.Timestamp, ir.TimestampTZ:
		return pgtext.FormatTimestamp(v.Int, v.Type.Kind == ir.TimestampTZ)
	case ir.Interval:
		return pgtext.FormatInterval(vector.Interval{Months: v.Months, Days: v.Days, Micros: v.Int})
	}
	return strconv.FormatInt(v.Int, 10)
}
