package kernel

import (
	"time"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/ir"
)

func templateCompiler() func(string) (pgtext.Template, error) {
	return remembering(func(pattern string) (pgtext.Template, error) { return pgtext.CompileTemplate(pattern), nil })
}

func buildParseTime(*ir.Call) (Func, error) {
	compile := templateCompiler()
	return zonedRows(2, func(args []*vector.Vector, i int, zone *time.Location) (int64, bool, error) {
		template, _ := compile(At[string](args[1], i))
		ts, err := template.Parse(At[string](args[0], i), zone)
		return ts, true, err
	}), nil
}

// noZone is UTC without its name, which a plain timestamp does not show.
var noZone = time.FixedZone("", 0)

func buildFormatTime(c *ir.Call) (Func, error) {
	compile := templateCompiler()
	plain := c.Args[0].Type().Kind == ir.Timestamp
	return zonedRows(2, func(args []*vector.Vector, i int, zone *time.Location) (string, bool, error) {
		template, _ := compile(At[string](args[1], i))
		if plain {
			zone = noZone
		}
		return template.Format(At[int64](args[0], i), zone), len(template) > 0, nil
	}), nil
}

func buildFormatInterval(*ir.Call) (Func, error) {
	compile := templateCompiler()
	return Rows(func(args []*vector.Vector, i int) (string, bool, error) {
		template, _ := compile(At[string](args[1], i))
		text, err := template.FormatInterval(At[vector.Interval](args[0], i))
		return text, len(template) > 0, err
	}), nil
}

func buildFormatNumber(c *ir.Call) (Func, error) {
	return Boxed(c, func(args []ir.Value) (ir.Value, error) {
		x := args[0].Number()
		if args[0].Type.Kind == ir.Float64 || !x.IsFinite() {
			text, err := pgtext.FormatFloatPicture(args[0].Float, args[1].Text)
			return ir.TextValue(text), err
		}
		text, err := pgtext.FormatPicture(x.Unscaled(), x.Scale(), args[1].Text)
		return ir.TextValue(text), err
	}), nil
}
