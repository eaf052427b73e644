package typing

import (
	"maps"
	"slices"
	"strings"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Set is a call of a function that gives rows: one for each position of some arrays.
type Set struct {
	Arrays []ir.Expr
	Names  []string // of the columns, one for each array; empty for one that takes the function's name
	Places bool     // the rows show the positions of the items instead
	AsText bool     // the last array holds JSON, which the rows show as text
}

// Column returns what the rows show for an item of array i, at a position.
func (s Set) Column(i int, item, position ir.Expr) ir.Expr {
	if s.Places {
		length, _ := Call("cardinality", s.Arrays[i]) // which takes any array
		within := ir.Predicate(ir.Le, position, convert(length, bigint))
		return ir.NewCall(ir.Case, length.Type(), within, convert(position, length.Type()), ir.NewConst(ir.NullValue(length.Type())))
	}
	if s.AsText && i == len(s.Arrays)-1 {
		return ir.NewCall(ir.JSONText, text, item)
	}
	return item
}

// jsonSets are the functions that take a document apart. Each is also spelled with json for jsonb.
var jsonSets = map[string]struct {
	parts  []*ir.Function
	names  []string
	asText bool
}{
	"jsonb_array_elements":      {[]*ir.Function{ir.JSONItems}, []string{"value"}, false},
	"jsonb_array_elements_text": {[]*ir.Function{ir.JSONItems}, []string{"value"}, true},
	"jsonb_each":                {[]*ir.Function{ir.JSONKeys, ir.JSONValues}, []string{"key", "value"}, false},
	"jsonb_each_text":           {[]*ir.Function{ir.JSONKeys, ir.JSONValues}, []string{"key", "value"}, true},
	"jsonb_object_keys":         {[]*ir.Function{ir.JSONKeys}, []string{""}, false},
}

// splittingSets give the items of the array that another function makes.
var splittingSets = map[string]string{"string_to_table": "string_to_array", "regexp_split_to_table": "regexp_split_to_array"}

func setNames() []string {
	return slices.Concat([]string{"unnest", "generate_subscripts"}, slices.Sorted(maps.Keys(jsonSets)), slices.Sorted(maps.Keys(splittingSets)))
}

func withJSONB(name string) string { return strings.Replace(name, "json_", "jsonb_", 1) }

// IsSet reports whether [SetCall] knows a function.
func IsSet(name string) bool {
	return name == "unnest" || name == "generate_subscripts" || splittingSets[name] != "" || jsonSets[withJSONB(name)].parts != nil
}

// SetCall resolves a call of a function that gives rows.
func SetCall(name string, args ...ir.Expr) (Set, error) {
	switch {
	case name == "unnest" && len(args) > 0:
		return unnest(args)
	case name == "generate_subscripts":
		return subscripts(args)
	case splittingSets[name] != "":
		array, err := Call(splittingSets[name], args...)
		return Set{Arrays: []ir.Expr{array}, Names: []string{""}}, err
	case len(args) != 1 || !slices.Contains([]ir.Kind{ir.Unknown, ir.JSON, ir.Text, ir.Labels}, args[0].Type().Kind):
		return Set{}, noSuchFunction(name, args)
	}
	document := args[0]
	if document.Type().Kind == ir.Labels {
		document = convert(document, text)
	}
	document, err := Cast(document, ir.JSON.Type())
	if err != nil {
		return Set{}, err
	}
	f := jsonSets[withJSONB(name)]
	set := Set{Names: f.names, AsText: f.asText}
	for _, part := range f.parts {
		set.Arrays = append(set.Arrays, ir.NewCall(part, part.Signatures()[0].Type(), document))
	}
	return set, nil
}

func unnest(args []ir.Expr) (Set, error) {
	set := Set{Names: make([]string, len(args))}
	for _, e := range args {
		if e.Type().Kind == ir.JSON {
			return Set{}, sqlstate.UndefinedFunction.Errorf("function unnest(jsonb) does not exist: use jsonb_array_elements or jsonb_array_elements_text")
		}
		array, err := AsArray("unnest", e)
		if err != nil {
			return Set{}, err
		}
		set.Arrays = append(set.Arrays, array)
	}
	return set, nil
}

func subscripts(args []ir.Expr) (Set, error) {
	if len(args) != 2 {
		return Set{}, noSuchFunction("generate_subscripts", args)
	}
	array, err := AsArray("generate_subscripts", args[0])
	if err != nil {
		return Set{}, err
	}
	isFirst, err := Operator("=", args[1], Int(1))
	if err != nil {
		return Set{}, err
	}
	dimension, _ := ir.ConstOf(args[1])
	if dimension.Int != 1 { // no array has another dimension
		array, err = Case([]ir.Expr{isFirst}, []ir.Expr{array, Null})
	}
	return Set{Arrays: []ir.Expr{array}, Names: []string{""}, Places: true}, err
}
