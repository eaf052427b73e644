package clickhouse

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/ir"
)

// columnTerm returns the term that reads a column, and false for one that holds no values.
func columnTerm(name, typeName string) (chsql.Term, bool) {
	switch t := parseType(typeName).plain(); t.name {
	case "BFloat16": // each is a Float32
		return chsql.Column(name, "Float32")
	case "Array", "Map", "Tuple", "Nested", "JSON":
		return chsql.Term{SQL: t.json(chsql.Name(name), 0), Type: ir.Text.Type()}, true
	}
	return chsql.Column(name, typeName)
}

// columnType is a type of ClickHouse, such as Map(String, Array(Int8)).
type columnType struct {
	name      string
	arguments []string
}

// typeToken matches what is in quotes, or else one character.
var typeToken = regexp.MustCompile("(?s)'(?:[^'\\\\]|\\\\.)*'|`(?:[^`\\\\]|\\\\.)*`|.")

func parseType(text string) columnType {
	name, inside, hasArguments := strings.Cut(strings.TrimSpace(text), "(")
	t := columnType{name: name}
	if !hasArguments {
		return t
	}
	var argument strings.Builder
	depth := 0
	for _, token := range typeToken.FindAllString(inside, -1) {
		if depth == 0 && (token == "," || token == ")") {
			if text := strings.TrimSpace(argument.String()); text != "" {
				t.arguments = append(t.arguments, text)
			}
			argument.Reset()
			continue
		}
		switch token {
		case "(":
			depth++
		case ")":
			depth--
		}
		argument.WriteString(token)
	}
	return t
}

// plain returns the type without what only says how its values are stored, or that they may be NULL.
func (t columnType) plain() columnType {
	isWrapper := t.name == "Nullable" || t.name == "LowCardinality" || t.name == "SimpleAggregateFunction"
	if isWrapper && len(t.arguments) > 0 {
		return parseType(t.arguments[len(t.arguments)-1]).plain()
	}
	return t
}

var integerType = regexp.MustCompile(`^U?Int\d+$`)

// json returns the expression that writes a value as JSON, or NULL. ClickHouse's own toJSONString depends on
// settings, which a read-only user may not change: it escapes slashes, makes null of an infinity, and
// writes times in the server's zone. depth keeps the names of nested lambdas apart.
func (t columnType) json(value string, depth int) string {
	key, item := fmt.Sprint("asap_key", depth), fmt.Sprint("asap_item", depth)
	part := func(typeName, value string) string {
		return "ifNull(" + parseType(typeName).plain().json(value, depth+1) + ", 'null')"
	}
	switch {
	case t.name == "Array" && len(t.arguments) == 1:
		return fmt.Sprintf("concat('[', arrayStringConcat(arrayMap(%s -> %s, %s), ','), ']')", item, part(t.arguments[0], item), value)
	case t.name == "Nested":
		return columnType{"Array", []string{"Tuple(" + strings.Join(t.arguments, ", ") + ")"}}.json(value, depth)
	case t.name == "Map" && len(t.arguments) == 2:
		name := fmt.Sprintf(`if(startsWith(%[1]s, '"'), %[1]s, concat('"', %[1]s, '"'))`, part(t.arguments[0], key))
		return fmt.Sprintf("concat('{', arrayStringConcat(arrayMap((%s, %s) -> concat(%s, ':', %s), mapKeys(%[5]s), mapValues(%[5]s)), ','), '}')",
			key, item, name, part(t.arguments[1], item), value)
	case t.name == "Tuple" && len(t.arguments) > 0:
		return tupleJSON(t.arguments, value, part)
	case t.name == "Float32", t.name == "Float64", t.name == "BFloat16":
		return fmt.Sprintf(`multiIf(isNaN(toFloat64(%[1]s)), '"NaN"', toFloat64(%[1]s) = inf, '"Infinity"', toFloat64(%[1]s) = -inf, '"-Infinity"', toString(%[1]s))`, value)
	case t.name == "DateTime", t.name == "DateTime64":
		return fmt.Sprintf(`concat('"', replaceOne(toString(%s, 'UTC'), ' ', 'T'), '+00:00"')`, value)
	case integerType.MatchString(t.name), t.name == "Decimal":
		return "toString(" + value + ")"
	}
	// An escaped backslash is passed whole, so that its second half is not taken for a slash's escape.
	return fmt.Sprintf("replaceRegexpAll(toJSONString(%s), %s, %s)", value, chsql.Text(`(\\\\)|\\(/)`), chsql.Text(`\1\2`))
}

var (
	namedElement = regexp.MustCompile("(?s)^(?:(\\w+)|`((?:[^`\\\\]|\\\\.)*)`)\\s+(.+)$")
	escaped      = regexp.MustCompile(`\\(.)`)
)

// tupleJSON writes a tuple as an object if its elements have names, and otherwise as an array.
func tupleJSON(elements []string, value string, part func(typeName, value string) string) string {
	opening, closing := "'['", "']'"
	var parts []string
	for i, element := range elements {
		label := ""
		if named := namedElement.FindStringSubmatch(element); named != nil {
			opening, closing = "'{'", "'}'"
			label = pgtext.QuoteJSON(named[1]+escaped.ReplaceAllString(named[2], "$1")) + ":"
			element = named[3]
		}
		if i > 0 {
			label = "," + label
		}
		parts = append(parts, chsql.Text(label), part(element, "tupleElement("+value+", "+strconv.Itoa(i+1)+")"))
	}
	return "concat(" + opening + ", " + strings.Join(parts, ", ") + ", " + closing + ")"
}
