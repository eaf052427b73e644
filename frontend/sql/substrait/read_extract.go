package substrait

import (
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

// sameUnits are the components of extract that SQL has under some name.
var sameUnits = map[string]string{
	"YEAR": "year", "ISO_YEAR": "isoyear", "QUARTER": "quarter", "MONTH": "month", "DAY": "day", "DAY_OF_YEAR": "doy",
	"MONDAY_DAY_OF_WEEK": "isodow", "ISO_WEEK": "week", "HOUR": "hour", "MINUTE": "minute",
}

// extract takes a component, for some components whether to count from ONE or ZERO, a time, and for an instant a zone.
func extract(args []ir.Expr, _ call) ir.Expr {
	component, isEnum := enumOf(args[0])
	if !isEnum {
		malformed("extract does not start with a component")
	}
	args = args[1:]
	indexing, _ := enumOf(args[0])
	if len(args) > 1 && (indexing == "ONE" || indexing == "ZERO") {
		args = args[1:]
	}
	moment, local := args[0], args[0]
	if len(args) > 1 {
		local = sqlCall("timezone", args[1], moment)
	}
	value := componentOf(component, moment, local)
	if indexing == "ZERO" {
		return operate(value, "-", typing.Int(1))
	}
	return value
}

// componentOf counts from one. local is the moment on the clocks of the zone.
func componentOf(component string, moment, local ir.Expr) ir.Expr {
	whole := func(unit string, from ir.Expr) ir.Expr {
		return castTo(bigint, sqlCall("floor", sqlCall("extract", typing.Text(unit), from)))
	}
	switch component {
	case "SUNDAY_DAY_OF_WEEK":
		return operate(whole("dow", local), "+", typing.Int(1))
	case "SECOND":
		return whole("second", local)
	case "MILLISECOND":
		return operate(whole("millisecond", local), "%", typing.Int(1000))
	case "MICROSECOND":
		return operate(whole("microsecond", local), "%", typing.Int(1000))
	case "SUBSECOND":
		return operate(whole("microsecond", local), "%", typing.Int(1_000_000))
	case "UNIX_TIME":
		return whole("epoch", moment)
	case "TIMEZONE_OFFSET":
		return operate(whole("epoch", local), "-", whole("epoch", moment))
	}
	if sameUnits[component] == "" {
		unsupported("the component %s of extract", component)
	}
	return whole(sameUnits[component], local)
}
