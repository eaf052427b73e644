package pgwire

import (
	"fmt"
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
		case name == "current_user" || name == "session_user" || name == "user":
			value = c.user
		default:
			continue
		}
		fmt.Fprintf(&out, "%s(SELECT %s::text AS %q)", text[copied:max(copied, tokens[first].at)], literal(value), name)
		copied, i = tokens[last].end(), last
	}
	out.WriteString(text[copied:tokens[len(tokens)-1].end()])
	return out.String(), nil
}
