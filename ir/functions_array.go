package ir

import "slices"

// Arrays count their items from 1. The arrays of one call have one type.
var (
	// MakeArray holds its arguments, of which there may be none.
	MakeArray = define(Function{Name: "array", Nulls: NeverNull, Accepts: func(c *Call) bool {
		return c.typ.Kind == Array && (len(c.Args) == 0 || allOfType(c.Args, c.typ.Element.Type()))
	}})
	// ArrayItem takes (array, position), and is NULL outside the array.
	ArrayItem = define(Function{Name: "array_item", Nulls: NullIfAnyIsOrNot, Accepts: func(c *Call) bool {
		return signature(c.typ.Kind, Array, Int64)(c) && c.Args[0].Type().Element.Type() == c.typ
	}})
	// InArray takes (x, array), and is In with the array's items as the candidates.
	InArray = define(Function{Name: "in_array", Nulls: NullAnyhow, Accepts: func(c *Call) bool {
		return len(c.Args) == 2 && c.typ.Kind == Bool && c.Args[1].Type() == Type{Kind: Array, Element: c.Args[0].Type().Kind}
	}})

	ArraySlice    = ofArrays("array_slice", NullIfAnyIs, gives(Array, Array, Int64, Int64)) // (array, first, last)
	ArrayCat      = ofArrays("array_cat", NullOnlyIfSomeIs, gives(Array, Array, Array))
	ArrayContains = ofArrays("array_contains", NullIfAnyIs, gives(Bool, Array, Array))
	ArrayOverlaps = ofArrays("array_overlaps", NullIfAnyIs, gives(Bool, Array, Array))
	ArrayCompare  = ofArrays("array_compare", NullIfAnyIs, gives(Int32, Array, Array)) // negative, zero or positive
	Cardinality   = ofArrays("cardinality", NullIfAnyIs, gives(Int32, Array))
	// ArrayFind gives the position of the first item that the second array has too, and ArrayWithout drops
	// all such items. For both, NULL is an item like any other.
	ArrayFind    = ofArrays("array_find", NullIfAnyIsOrNot, gives(Int32, Array, Array))
	ArrayWithout = ofArrays("array_without", NullIfAnyIs, gives(Array, Array, Array))
	// ArrayJoin takes (array, separator, text for a NULL item), and skips NULL items if the last is NULL.
	ArrayJoin = ofArrays("array_to_string", NullOnlyIfSomeIs, gives(Text, Array, Text, Text))
)

// The parts of a JSON array or object. Each fails on any other document.
var (
	JSONItems  = overloaded(Function{Name: "json_items", Visibility: Internal, Traits: Raises}, Signature{Result: Array, Element: JSON, Args: []Kind{JSON}})
	JSONKeys   = overloaded(Function{Name: "json_keys", Visibility: Internal, Traits: Raises}, givesTexts(JSON))
	JSONValues = overloaded(Function{Name: "json_values", Visibility: Internal, Traits: Raises}, JSONItems.Signatures()...)
)

func init() {
	pattern := raisesUnless(0, validRegexp, 1, 2)
	overloaded(Function{Name: "string_to_array", Nulls: NullOnlyIfSomeIs}, givesTexts(Text, Text), givesTexts(Text, Text, Text))
	overloaded(Function{Name: "regexp_match", Nulls: NullIfAnyIsOrNot, TraitsFor: pattern}, givesTexts(Text, Text), givesTexts(Text, Text, Text))
	overloaded(Function{Name: "regexp_split_to_array", TraitsFor: pattern}, givesTexts(Text, Text), givesTexts(Text, Text, Text))
	overloaded(Function{Name: "parse_ident", Traits: Raises}, givesTexts(Text))
}

func givesTexts(args ...Kind) Signature { return Signature{Result: Array, Element: Text, Args: args} }

// ofArrays defines a function that takes arrays of any one type.
func ofArrays(name string, nulls Nulls, overload Signature) *Function {
	return define(Function{Name: name, Nulls: nulls, Accepts: func(c *Call) bool {
		differs := func(e Expr) bool { return e.Type().Kind == Array && e.Type() != c.Args[0].Type() }
		return signature(overload.Result, overload.Args...)(c) && !differs(c) && !slices.ContainsFunc(c.Args, differs)
	}})
}
