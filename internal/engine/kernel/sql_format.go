package kernel

import (
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pgtext"
	"github.com/asapd/asapd/ir"
)

func templateCompiler() func(string) (pgtext.Template, error) {
	return remembering(func(pattern string) (pgtext.Template, error) { return pgtext.CompileTemplate(pattern), nil })
}

func buildParseTime(*ir.Call) (Func, error) {
	compile := templateCompiler()
	return Binary(func(s, pattern string) (int64, error) {
		template, _ := compile(pattern)
		return template.Parse(s)
	}), nil
}

func buildFormatTime(*ir.Call) (Func, error) {
	compile := templateCompiler()
	return Rows(func(args []*vector.Vector, i int) (string, bool, error) {
		template, _ := compile(At[string](args[1], i))
		return template.Format(At[int64](args[0], i)), len(template) > 0, nil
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
		if args[0].Type.Kind == ir.Float64 {
			text, err := pgtext.FormatFloatPicture(args[0].Float, args[1].Text)
			return ir.TextValue(text), err
		}
		text, err := pgtext.FormatPicture(args[0].Unscaled(), int(args[0].Type.Scale), args[1].Text)
		return ir.TextValue(text), err
	}), nil
}
