package kernel

import (
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// An arrayFunction computes a result of type t.
type arrayFunction func(t ir.Type, args []ir.Value) ir.Value

func init() {
	for fn, f := range map[*ir.Function]arrayFunction{
		ir.MakeArray: ir.ArrayValue, ir.ArrayItem: arrayItem, ir.ArraySlice: arraySlice, ir.ArrayCat: arrayCat, ir.Cardinality: cardinality,
		ir.InArray: inArray, ir.ArrayContains: arrayContains, ir.ArrayOverlaps: arrayOverlaps, ir.ArrayCompare: arrayCompare,
		ir.ArrayFind: arrayFind, ir.ArrayWithout: arrayWithout, ir.ArrayJoin: arrayJoin, ir.FunctionNamed("string_to_array"): splitText,
	} {
		box := BoxedWithNulls
		if fn.Strict() {
			box = Boxed
		}
		Register(fn, func(c *ir.Call) (Func, error) {
			return box(c, func(args []ir.Value) (ir.Value, error) { return withinSize(f(c.Type(), args)) }), nil
		})
	}
	RegisterCast(ir.Array, ir.Text, buildTextCast)
	RegisterCast(ir.Text, ir.Array, buildTextCast)
	RegisterCast(ir.Array, ir.Array, buildArrayCast)
	registerSQL("quote_ident", Fixed(Map(pgtext.QuoteIdentifier)))
	registerSQL("parse_ident", Fixed(Unary(func(name string) (string, error) {
		parts, err := pgtext.ParseIdentifier(name)
		return textArray(parts), err
	})))
}

// withinSize stops an array that is doubled again and again.
func withinSize(v ir.Value) (ir.Value, error) {
	const most = 64 << 20
	if len(v.Text) > most {
		return ir.Value{}, sqlstate.ProgramLimitExceeded.Errorf("a function of arrays can give at most %d MiB", most>>20)
	}
	return v, nil
}

func textArray(texts []string) string {
	items := make([]*string, len(texts))
	for i := range texts {
		items[i] = &texts[i]
	}
	return pgtext.FormatTextArray(items)
}

func buildArrayCast(c *ir.Call) (Func, error) {
	from, to := c.Args[0].Type().Element.Type(), c.Type().Element.Type()
	program := Compile(ir.NewCast(ir.NewRef(0, from), to))
	return Boxed(c, func(args []ir.Value) (ir.Value, error) {
		items := args[0].Items()
		if len(items) > 0 {
			out, err := program.Run(&vector.Batch{Rows: len(items), Columns: []*vector.Vector{vector.FromValues(from, items...)}})
			if err != nil {
				return ir.Value{}, err
			}
			for i := range items {
				items[i] = out[0].Value(i, to)
			}
		}
		return ir.ArrayValue(c.Type(), items), nil
	}), nil
}

// listed turns a test against a constant array into IN, which is hashed and lets a scan skip rows.
func listed(c *ir.Call) ir.Expr {
	if c.Fn != ir.InArray {
		return c
	}
	array, _ := ir.ConstOf(c.Args[1])
	operands := []ir.Expr{c.Args[0]}
	for _, item := range array.Items() {
		operands = append(operands, ir.NewConst(item))
	}
	if len(operands) == 1 {
		return c
	}
	return ir.Predicate(ir.In, operands...)
}

func cardinality(t ir.Type, args []ir.Value) ir.Value {
	return ir.Value{Type: t, Int: int64(len(args[0].Items()))}
}

func arrayItem(t ir.Type, args []ir.Value) ir.Value {
	items, position := args[0].Items(), args[1].Int
	if position < 1 || position > int64(len(items)) {
		return ir.NullValue(t)
	}
	return items[position-1]
}

func arraySlice(t ir.Type, args []ir.Value) ir.Value {
	items := args[0].Items()
	first, last := max(args[1].Int, 1), min(args[2].Int, int64(len(items)))
	if first > last {
		return ir.ArrayValue(t, nil)
	}
	return ir.ArrayValue(t, items[first-1:last])
}

func arrayCat(t ir.Type, args []ir.Value) ir.Value {
	if args[0].Null && args[1].Null {
		return ir.NullValue(t)
	}
	return ir.ArrayValue(t, append(args[0].Items(), args[1].Items()...))
}

// compareItems puts NULL last, and equal to itself.
func compareItems(a, b ir.Value) int {
	if a.Null || b.Null {
		return vector.Bit(a.Null) - vector.Bit(b.Null)
	}
	return a.Compare(b)
}

// memberOf returns the test for an array's items, of which NULL may be one.
func memberOf(array ir.Value) func(ir.Value) bool {
	items := array.Items()
	slices.SortFunc(items, compareItems)
	return func(v ir.Value) bool {
		_, found := slices.BinarySearchFunc(items, v, compareItems)
		return found
	}
}

func inArray(t ir.Type, args []ir.Value) ir.Value {
	x, items := args[0], args[1].Items()
	switch {
	case !x.Null && slices.ContainsFunc(items, func(item ir.Value) bool { return compareItems(item, x) == 0 }):
		return ir.BoolValue(true)
	case args[1].Null, x.Null && len(items) > 0, slices.ContainsFunc(items, isNull):
		return ir.NullValue(t)
	}
	return ir.BoolValue(false)
}

func arrayContains(_ ir.Type, args []ir.Value) ir.Value {
	has := memberOf(args[0])
	return ir.BoolValue(!slices.ContainsFunc(args[1].Items(), func(v ir.Value) bool { return v.Null || !has(v) }))
}

func arrayOverlaps(_ ir.Type, args []ir.Value) ir.Value {
	has := memberOf(args[0])
	return ir.BoolValue(slices.ContainsFunc(args[1].Items(), func(v ir.Value) bool { return !v.Null && has(v) }))
}

func arrayCompare(t ir.Type, args []ir.Value) ir.Value {
	return ir.Value{Type: t, Int: int64(slices.CompareFunc(args[0].Items(), args[1].Items(), compareItems))}
}

func arrayFind(t ir.Type, args []ir.Value) ir.Value {
	i := slices.IndexFunc(args[0].Items(), memberOf(args[1]))
	return ir.Value{Type: t, Null: i < 0, Int: int64(i + 1)}
}

func arrayWithout(t ir.Type, args []ir.Value) ir.Value {
	return ir.ArrayValue(t, slices.DeleteFunc(args[0].Items(), memberOf(args[1])))
}

func arrayJoin(t ir.Type, args []ir.Value) ir.Value {
	array, separator, forNull := args[0], args[1], args[2]
	if array.Null || separator.Null {
		return ir.NullValue(t)
	}
	var texts []string
	for _, item := range array.Items() {
		if item.Null {
			item = forNull
		}
		if !item.Null {
			texts = append(texts, item.Output(time.UTC))
		}
	}
	return ir.TextValue(strings.Join(texts, separator.Text))
}

// splitText is string_to_array(text, separator, text that stands for NULL).
func splitText(t ir.Type, args []ir.Value) ir.Value {
	text, separator := args[0], args[1]
	var parts []string
	switch {
	case text.Null:
		return ir.NullValue(t)
	case text.Text == "":
	case separator.Null:
		parts = strings.Split(text.Text, "")
	case separator.Text == "":
		parts = []string{text.Text}
	default:
		parts = strings.Split(text.Text, separator.Text)
	}
	items := make([]ir.Value, len(parts))
	for i, part := range parts {
		items[i] = ir.TextValue(part)
		items[i].Null = len(args) > 2 && !args[2].Null && part == args[2].Text
	}
	return ir.ArrayValue(t, items)
}
