package typing

import (
	"cmp"
	"slices"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

var textArray = ir.ArrayOf(text)

func isArray(e ir.Expr) bool { return e.Type().Kind == ir.Array }

// ArrayOf returns the type of arrays of t.
func ArrayOf(t ir.Type) (ir.Type, error) {
	if t.Kind == ir.Array {
		return t, pgtext.ErrArrayShape
	}
	return ir.ArrayOf(t), nil
}

// Array lowers ARRAY[...] of at least one item.
func Array(items ...ir.Expr) (ir.Expr, error) {
	same, err := Common("ARRAY", items...)
	if err != nil {
		return nil, err
	}
	t, err := ArrayOf(same[0].Type())
	if err != nil {
		return nil, err
	}
	return castItems(slices.Clone(items), t) // and not same, in which decimals have one scale
}

// ArrayOfType returns an array of items that convert to its elements.
func ArrayOfType(t ir.Type, items ...ir.Expr) ir.Expr {
	args := make([]ir.Expr, len(items))
	var constants []ir.Value
	for i, e := range items {
		args[i] = convert(e, t.Element.Type())
		if v, ok := ir.ConstOf(args[i]); ok {
			constants = append(constants, v)
		}
	}
	if len(constants) == len(items) {
		return ir.NewConst(ir.ArrayValue(t, constants))
	}
	return ir.NewCall(ir.MakeArray, t, args...)
}

// ListedItems returns the items of an array that is written out, as ARRAY[a, b] or '{a,b}'.
// Those of a literal without a type have none either.
func ListedItems(e ir.Expr) (items []ir.Expr, listed bool, err error) {
	if c := ir.CallOf(e, ir.MakeArray); c != nil {
		return slices.Clone(c.Args), true, nil
	}
	v, constant := ir.ConstOf(e)
	switch {
	case !constant || v.Null || !isArray(e) && !isUnknown(e):
		return nil, false, nil
	case isArray(e):
		for _, item := range v.Items() {
			items = append(items, ir.NewConst(item))
		}
		return items, true, nil
	}
	texts, err := pgtext.ParseTextArray(v.Text)
	for _, text := range texts {
		item := Null
		if text != nil {
			item = Literal(*text)
		}
		items = append(items, item)
	}
	return items, true, err
}

// castItems casts an array that is written out item by item, so that each literal is read as one on its own is.
func castItems(items []ir.Expr, t ir.Type) (ir.Expr, error) {
	for i, item := range items {
		var err error
		items[i], err = Cast(item, t.Element.Type())
		if err != nil {
			return nil, err
		}
	}
	return ArrayOfType(t, items...), nil
}

// AsArray returns the argument of a function that takes any array. One without a type holds texts.
func AsArray(function string, e ir.Expr) (ir.Expr, error) {
	if isUnknown(e) {
		return settle(e, textArray)
	}
	if !isArray(e) {
		return nil, noSuchFunction(function, []ir.Expr{e})
	}
	return e, nil
}

// WithItem converts an array, and a value that is compared with its items or joins them, to one type of element.
func WithItem(array, item ir.Expr) (_, _ ir.Expr, err error) {
	if isUnknown(array) {
		item = Resolve(item)
		array, err = settle(array, ir.ArrayOf(item.Type()))
		if err != nil {
			return nil, nil, err
		}
	}
	if !isArray(array) || isArray(item) {
		return nil, nil, sqlstate.DatatypeMismatch.Errorf("an array and an item are needed, not %s and %s", Name(array.Type()), Name(item.Type()))
	}
	same, err := Comparable("ARRAY", ir.NewRef(0, array.Type().Element.Type()), item)
	if err != nil {
		return nil, nil, err
	}
	t := ir.ArrayOf(same[1].Type())
	item, err = Cast(item, t.Element.Type())
	return convert(array, t), item, err
}

// Subscript lowers array[position].
func Subscript(array, position ir.Expr) (ir.Expr, error) {
	position, err := subscriptOf(position)
	if err != nil {
		return nil, err
	}
	return ir.NewCall(ir.ArrayItem, array.Type().Element.Type(), array, position), nil
}

// Slice lowers array[first:last].
func Slice(array, first, last ir.Expr) (ir.Expr, error) {
	first, firstErr := subscriptOf(first)
	last, lastErr := subscriptOf(last)
	if err := cmp.Or(firstErr, lastErr); err != nil {
		return nil, err
	}
	return ir.NewCall(ir.ArraySlice, array.Type(), array, first, last), nil
}

func subscriptOf(e ir.Expr) (ir.Expr, error) {
	if e.Type().Kind.IsNumeric() {
		return Cast(e, bigint)
	}
	return Coerce("a subscript", e, bigint)
}

// ofTwoArrays lowers a function of two arrays of one type. An Array result has that type too.
func ofTwoArrays(fn *ir.Function, result ir.Kind, l, r ir.Expr) (ir.Expr, error) {
	same, err := Common(fn.Name, l, r)
	if err != nil {
		return nil, err
	}
	if !isArray(same[0]) {
		return nil, noSuchFunction(fn.Name, same)
	}
	if result == ir.Array {
		return ir.NewCall(fn, same[0].Type(), same...), nil
	}
	return ir.NewCall(fn, result.Type(), same...), nil
}

// ofArrayAndItem lowers a function of an array and a value to one of two arrays.
func ofArrayAndItem(fn *ir.Function, result ir.Kind) func([]ir.Expr) (ir.Expr, error) {
	return func(args []ir.Expr) (ir.Expr, error) {
		array, item, err := WithItem(args[0], args[1])
		if err != nil {
			return nil, err
		}
		return ofTwoArrays(fn, result, array, ArrayOfType(array.Type(), item))
	}
}

func arrayPrepend(args []ir.Expr) (ir.Expr, error) {
	array, item, err := WithItem(args[1], args[0])
	if err != nil {
		return nil, err
	}
	return ofTwoArrays(ir.ArrayCat, ir.Array, ArrayOfType(array.Type(), item), array)
}

// arrayOperator returns neither a result nor an error if arrays have no such operator.
func arrayOperator(op string, l, r ir.Expr) (ir.Expr, error) {
	switch {
	case op == "||" && !isArray(r) && !isUnknown(r):
		return Call("array_append", l, r)
	case op == "||" && !isArray(l) && !isUnknown(l):
		return Call("array_prepend", l, r)
	case op == "||":
		return ofTwoArrays(ir.ArrayCat, ir.Array, l, r)
	case op == "@>":
		return ofTwoArrays(ir.ArrayContains, ir.Bool, l, r)
	case op == "<@":
		return ofTwoArrays(ir.ArrayContains, ir.Bool, r, l)
	case op == "&&":
		return ofTwoArrays(ir.ArrayOverlaps, ir.Bool, l, r)
	case comparisons[op] == nil:
		return nil, nil
	}
	order, err := ofTwoArrays(ir.ArrayCompare, ir.Int32, l, r)
	if err != nil {
		return nil, err
	}
	fn, arrays := comparisons[op], order.(*ir.Call).Args
	if fn.Flipped == fn && EqualAsText(arrays[0].Type()) {
		return ir.Predicate(fn, arrays...), nil
	}
	if err := Sortable(arrays[0].Type().Element.Type()); err != nil {
		return nil, err
	}
	if !fn.Strict() { // two NULLs are equal, and one differs from any array
		nulls := func(e ir.Expr) ir.Expr { return ir.NewCast(ir.Predicate(ir.IsNull, e), order.Type()) }
		order = ir.NewCall(ir.Coalesce, order.Type(), order, ir.NewCall(ir.Sub, order.Type(), nulls(arrays[0]), nulls(arrays[1])))
	}
	return ir.Predicate(fn, order, int32Const(0)), nil
}

// EqualAsText reports whether t is anything but an array whose equal values may be written differently,
// as {1.0} and {1.00} are. A plan compares arrays as text.
func EqualAsText(t ir.Type) bool {
	return !t.Element.IsFloat() && t.Element != ir.Numeric && t.Element != ir.Interval
}

func cardinality(args []ir.Expr) (ir.Expr, error) {
	array, err := AsArray("cardinality", args[0])
	if err != nil {
		return nil, err
	}
	return ir.NewCall(ir.Cardinality, ir.Int32.Type(), array), nil
}

// arrayBound lowers the functions of (array, dimension) that are NULL for an empty array. lower is for array_lower.
func arrayBound(lower bool) func([]ir.Expr) (ir.Expr, error) {
	return func(args []ir.Expr) (ir.Expr, error) {
		count, err := cardinality(args)
		if err != nil {
			return nil, err
		}
		first, err := Operator("=", args[1], int32Const(1))
		if err != nil {
			return nil, err
		}
		exists := ir.AllOf(first, ir.Predicate(ir.Gt, count, int32Const(0)))
		if lower {
			count = int32Const(1)
		}
		return Case([]ir.Expr{exists}, []ir.Expr{count, Null})
	}
}

func arrayToString(args []ir.Expr) (ir.Expr, error) {
	array, err := AsArray("array_to_string", args[0])
	if err != nil {
		return nil, err
	}
	if array.Type().Element == ir.TimestampTZ { // the cast takes the session's zone
		array = convert(array, textArray)
	}
	separator, separatorErr := Coerce("array_to_string", args[1], text)
	forNull, forNullErr := Coerce("array_to_string", append(slices.Clip(args), Null)[2], text)
	if err := cmp.Or(separatorErr, forNullErr); err != nil {
		return nil, err
	}
	return ir.NewCall(ir.ArrayJoin, text, array, separator, forNull), nil
}
