package kernel

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// A jsonPart finds a part of a document, by the other arguments of row i.
type jsonPart func(document gjson.Result, args []*vector.Vector, i int) gjson.Result

func init() {
	Register(ir.JSONString, Fixed(Map(pgtext.QuoteJSON)))
	Register(ir.JSONGet, ofJSON(jsonGet, asJSON))
	Register(ir.JSONGetText, ofJSON(jsonGet, asText))
	Register(ir.JSONStep, ofJSON(jsonStep, asJSON))
	Register(ir.JSONText, ofJSON(wholeDocument, asText))
	registerSQL("jsonb_typeof", ofJSON(wholeDocument, func(v gjson.Result) (string, bool, error) { return jsonType(v), true, nil }))
	registerSQL("jsonb_array_length", ofJSON(wholeDocument, func(v gjson.Result) (int64, bool, error) {
		if !v.IsArray() {
			return 0, false, sqlstate.InvalidParameterValue.Errorf("cannot get array length of a JSON %s", jsonType(v))
		}
		return int64(len(v.Array())), true, nil
	}))
	Register(ir.JSONItems, jsonParts("array", func(_, value gjson.Result) string { return value.Raw }))
	Register(ir.JSONKeys, jsonParts("object", func(key, _ gjson.Result) string { return key.Str }))
	Register(ir.JSONValues, jsonParts("object", func(_, value gjson.Result) string { return value.Raw }))
	Register(ir.JSONHas, jsonTest(func(document gjson.Result, key string) bool {
		if document.IsObject() {
			return jsonMember(document, key).Exists()
		}
		return slices.ContainsFunc(document.Array(), func(v gjson.Result) bool { return v.Type == gjson.String && v.Str == key })
	}))
	Register(ir.JSONHolds, jsonTest(func(document gjson.Result, other string) bool {
		// At the top alone, an array also contains a bare item.
		part := gjson.Parse(other)
		if document.IsArray() && part.Type != gjson.JSON {
			part = gjson.Parse("[" + other + "]")
		}
		return jsonContains(document, part)
	}))
}

// onDocument builds a function whose first argument is JSON, or text that must be.
func onDocument[R vector.Element](f func(document gjson.Result, args []*vector.Vector, i int) (R, bool, error)) Builder {
	return func(c *ir.Call) (Func, error) {
		unchecked := c.Args[0].Type().Kind == ir.Text
		return Rows(func(args []*vector.Vector, i int) (result R, ok bool, err error) {
			document := At[string](args[0], i)
			if unchecked {
				if err := pgtext.CheckJSON(document); err != nil {
					return result, false, err
				}
			}
			return f(gjson.Parse(document), args, i)
		}), nil
	}
}

func ofJSON[R vector.Element](find jsonPart, convert func(gjson.Result) (R, bool, error)) Builder {
	return onDocument(func(document gjson.Result, args []*vector.Vector, i int) (result R, ok bool, err error) {
		if part := find(document, args, i); part.Exists() {
			return convert(part)
		}
		return result, false, nil
	})
}

func jsonTest(test func(document gjson.Result, operand string) bool) Builder {
	return onDocument(func(document gjson.Result, args []*vector.Vector, i int) (bool, bool, error) {
		return test(document, At[string](args[1], i)), true, nil
	})
}

// jsonParts builds a function that gives an array with one text for each part of a document of that type.
func jsonParts(wanted string, text func(key, value gjson.Result) string) Builder {
	return Fixed(Unary(func(raw string) (string, error) {
		normal, err := pgtext.NormalJSON(raw)
		if err != nil {
			return "", err
		}
		document := gjson.Parse(normal)
		if jsonType(document) != wanted {
			return "", sqlstate.InvalidParameterValue.Errorf("cannot take a JSON %s apart as an %s: %.60s", jsonType(document), wanted, normal)
		}
		var texts []string
		for key, value := range document.ForEach {
			texts = append(texts, text(key, value))
		}
		return textArray(texts), nil
	}))
}

func wholeDocument(document gjson.Result, _ []*vector.Vector, _ int) gjson.Result { return document }

func jsonGet(document gjson.Result, args []*vector.Vector, i int) gjson.Result {
	if args[1].Kind() == vector.Texts {
		return jsonMember(document, At[string](args[1], i))
	}
	return jsonItem(document, At[int64](args[1], i))
}

func jsonStep(document gjson.Result, args []*vector.Vector, i int) gjson.Result {
	step := At[string](args[1], i)
	if index, err := strconv.ParseInt(step, 10, 32); err == nil && document.IsArray() {
		return jsonItem(document, index)
	}
	return jsonMember(document, step)
}

// jsonMember takes the last of a repeated key.
func jsonMember(document gjson.Result, name string) (found gjson.Result) {
	if document.IsObject() {
		for key, value := range document.ForEach {
			if key.Str == name {
				found = value
			}
		}
	}
	return found
}

// jsonItem counts a negative index from the end. A scalar is an array of one, as it is in jsonb.
func jsonItem(document gjson.Result, index int64) gjson.Result {
	items := []gjson.Result{document}
	if document.IsArray() {
		items = document.Array()
	}
	if index < 0 {
		index += int64(len(items))
	}
	if document.IsObject() || index < 0 || index >= int64(len(items)) {
		return gjson.Result{}
	}
	return items[index]
}

func asJSON(v gjson.Result) (string, bool, error) {
	text, err := pgtext.NormalJSON(v.Raw)
	return text, true, err
}

func asText(v gjson.Result) (string, bool, error) {
	switch v.Type {
	case gjson.Null:
		return "", false, nil
	case gjson.String:
		return v.Str, true, nil
	case gjson.Number:
		return pgtext.NormalNumber(v.Raw), true, nil
	default:
		return asJSON(v)
	}
}

func jsonType(v gjson.Result) string {
	switch {
	case v.IsObject():
		return "object"
	case v.IsArray():
		return "array"
	case v.IsBool():
		return "boolean"
	}
	return strings.ToLower(v.Type.String())
}

func jsonContains(whole, part gjson.Result) bool {
	if jsonType(whole) != jsonType(part) {
		return false
	}
	switch {
	case part.IsObject():
		for key, value := range part.ForEach {
			if own := jsonMember(whole, key.Str); !own.Exists() || !jsonContains(own, value) {
				return false
			}
		}
	case part.IsArray():
		items := whole.Array()
		for _, value := range part.Array() {
			if !slices.ContainsFunc(items, func(own gjson.Result) bool { return jsonContains(own, value) }) {
				return false
			}
		}
	case part.Type == gjson.Number:
		return plainNumber(whole.Raw) == plainNumber(part.Raw)
	default:
		return whole.Type == part.Type && whole.Str == part.Str
	}
	return true
}

// plainNumber spells equal JSON numbers alike.
func plainNumber(raw string) string {
	if raw = pgtext.NormalNumber(raw); strings.Contains(raw, ".") {
		return strings.TrimSuffix(strings.TrimRight(raw, "0"), ".")
	}
	return raw
}
