package typing

import (
	"strings"

	"github.com/asapd/asapd/internal/sqlstate"
	"github.com/asapd/asapd/ir"
)

// formatNumeric gives to_char a decimal wherever PostgreSQL has no float, since the two round differently.
func formatNumeric(args []ir.Expr) (ir.Expr, error) {
	const places = 16
	switch t := args[0].Type(); {
	case t.Kind.IsInteger():
		return Call("to_char", asDecimal(args[0], 0), args[1])
	case t == Inexact:
		return Call("to_char", convert(args[0], ir.DecimalType(ir.MaxPrecision, places)), args[1])
	}
	return nil, nil
}

// format lowers a constant pattern of %s and %% to concat.
func format(args []ir.Expr) (ir.Expr, error) {
	pattern, constant := ir.ConstOf(Resolve(args[0]))
	if !constant || pattern.Null || pattern.Type != text {
		return nil, sqlstate.FeatureNotSupported.Errorf("a pattern of format that is not a quoted literal is not supported")
	}
	var parts []ir.Expr
	for rest, values := pattern.Text, args[1:]; ; rest = rest[1:] {
		before, after, found := strings.Cut(rest, "%")
		parts, rest = append(parts, Text(before)), after
		switch {
		case !found:
			return Call("concat", parts...)
		case strings.HasPrefix(rest, "%"):
			parts = append(parts, Text("%"))
		case !strings.HasPrefix(rest, "s"):
			return nil, sqlstate.FeatureNotSupported.Errorf("format supports only %%s and %%%%")
		case len(values) == 0:
			return nil, sqlstate.InvalidParameterValue.Errorf("too few arguments for format()")
		default:
			parts, values = append(parts, values[0]), values[1:]
		}
	}
}
