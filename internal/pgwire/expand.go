package pgwire

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// expand returns a query's text with the calls that describe the server and the session replaced by
// their values, which the planner knows nothing of.
func (c *session) expand(text string, tokens []token) (string, error) {
	var out strings.Builder
	copied := tokens[0].at
	is := func(i int, word string) bool { return i >= 0 && i < len(tokens) && tokens[i].word() == word }
	for i := 0; i < len(tokens); i++ {
		name, first, last := tokens[i].word(), i, i
		if is(i-1, ".") && is(i-2, "pg_catalog") {
			first -= 2
		} else if is(i-1, ".") || is(i-1, "as") {
			continue
		}
		var value string
		switch bare := is(i+1, "(") && is(i+2, ")"); {
		case name == "current_setting" && is(i+1, "(") && is(i+3, ")") && tokens[i+2].text[0] == '\'':
			var err error
			if value, err = c.settings.get(tokens[i+2].value()); err != nil {
				return "", err
			}
			last += 3
		case name == "version" && bare:
			value, last = "PostgreSQL "+c.settings["server_version"]+" (asapd)", i+2
		case name == "current_database" && bare:
			value, last = "asapd", i+2
		case name == "current_schema":
			if value = "public"; bare {
				last += 2
			}
		case name == "current_user" || name == "session_user":
			value = c.user
		default:
			continue
		}
		fmt.Fprintf(&out, "%s(SELECT %s::text AS %q)", text[copied:max(copied, tokens[first].at)], literal(value), name)
		copied, i = tokens[last].end(), last
	}
	out.WriteString(text[copied:tokens[len(tokens)-1].end()])
	if slices.ContainsFunc(tokens, func(t token) bool { return t.word() == "information_schema" }) {
		return withoutArrays(out.String()), nil
	}
	return out.String(), nil
}

// The idioms of Grafana's query builder that need arrays, which asapd's SQL does not have.
var (
	searchPath = regexp.MustCompile(`(?is)SELECT\s+CASE\s+WHEN\s+trim\(s\[i\]\).*?\bas\s+i\s*,\s*string_to_array\(.*?,\s*','\s*\)\s+s\b`)
	nameLength = regexp.MustCompile(`(?i)array_length\(\s*parse_ident\(('(?:[^']|'')*')\)\s*,\s*1\s*\)`)
	namePart   = regexp.MustCompile(`(?i)\(\s*parse_ident\(('(?:[^']|'')*')\)\s*\)\[(\d)\]`)
	quoteIdent = regexp.MustCompile(`(?i)\bquote_ident\(\s*([\w.]+)\s*\)`)
)

// reserved are the words that a name must be quoted to be.
const reserved = "all|analyse|analyze|and|any|array|as|asc|asymmetric|authorization|between|binary|both|case|cast|check|collate|collation|column|" +
	"concurrently|constraint|create|cross|current_(catalog|date|role|schema|time|timestamp|user)|default|deferrable|desc|distinct|do|else|end|except|" +
	"false|fetch|for|foreign|freeze|from|full|grant|group|having|ilike|in|initially|inner|intersect|interval|into|is|isnull|join|lateral|leading|left|" +
	"like|limit|localtime|localtimestamp|natural|not|notnull|null|offset|on|only|or|order|outer|overlaps|placing|position|primary|references|returning|" +
	"right|select|session_user|similar|some|symmetric|table|tablesample|then|time|timestamp|to|trailing|true|union|unique|user|using|values|variadic|" +
	"verbose|when|where|window|with"

func withoutArrays(query string) string {
	query = searchPath.ReplaceAllLiteralString(query, "SELECT 'public'")
	query = nameLength.ReplaceAllStringFunc(query, func(call string) string {
		return fmt.Sprint(len(nameParts(nameLength.FindStringSubmatch(call)[1])))
	})
	query = namePart.ReplaceAllStringFunc(query, func(call string) string {
		match := namePart.FindStringSubmatch(call)
		if parts, i := nameParts(match[1]), int(match[2][0]-'1'); i < len(parts) {
			return literal(parts[i])
		}
		return "NULL::text"
	})
	return quoteIdent.ReplaceAllString(query,
		`(CASE WHEN $1 ~ '^[a-z_][a-z0-9_]*$$' AND $1 !~ '^(`+reserved+`)$$' THEN $1 ELSE '"' || replace($1, '"', '""') || '"' END)`)
}

// nameParts is parse_ident of a string as it is written.
func nameParts(written string) (parts []string) {
	for _, t := range slices.Concat(split(token{text: written}.value())...) {
		if t.text[0] == '"' {
			parts = append(parts, t.value())
		} else if t.text != "." {
			parts = append(parts, t.word())
		}
	}
	return parts
}
