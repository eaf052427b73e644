package typing

import (
	"strings"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// toChar takes a time as an interval, and an integer as a numeric, since a double would lose digits.
func toChar(args []ir.Expr) (ir.Expr, error) {
	if args[0].Type().Kind == ir.Time {
		return Call("to_char", sinceMidnight(args[0]), args[1])
	}
	if args[0].Type().Kind.IsInteger() {
		return Call("to_char", convert(args[0], numeric), args[1])
	}
	return nil, nil
}

// format lowers a constant pattern of %s, %I, %L and %% to concat.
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
		case rest == "" || !strings.Contains("sIL", rest[:1]):
			return nil, sqlstate.FeatureNotSupported.Errorf("format supports only %%s, %%I, %%L and %%%%")
		case len(values) == 0:
			return nil, sqlstate.InvalidParameterValue.Errorf("too few arguments for format()")
		default:
			part, err := formatted(rest[0], values[0])
			if err != nil {
				return nil, err
			}
			parts = append(parts, part)
			values = values[1:]
		}
	}
}

func formatted(verb byte, value ir.Expr) (ir.Expr, error) {
	if verb == 's' {
		return value, nil
	}
	value = Resolve(value)
	shown, _ := concatWS([]ir.Expr{Text(""), value}) // any value has a text
	quote, ifNull := "quote_literal", Text("NULL")
	if verb == 'I' {
		quote = "quote_ident"
		ifNull = convert(Raise(sqlstate.NullValueNotAllowed, Text("null values cannot be formatted as an SQL identifier")), text)
	}
	quoted, err := Call(quote, shown)
	if err != nil {
		return nil, err
	}
	return Case([]ir.Expr{ir.Predicate(ir.IsNull, value)}, []ir.Expr{ifNull, quoted})
}

// Raise returns a bigint that fails where it is evaluated, unless its message is NULL.
func Raise(code sqlstate.Code, message ir.Expr) ir.Expr {
	return ir.NewCall(ir.Raise, bigint, Text(string(code)), message)
}
