package pgwire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// expansion is a query as the planner can read it.
type expansion struct {
	source      string
	assignments []assignment // which the session makes when the query runs
}

// expand returns a query's text with the calls that describe the server and the session replaced by
// their values, which the planner knows nothing of.
func (c *session) expand(text string, tokens []token) (expansion, error) {
	if c.away != nil { // only PostgreSQL knows the values
		return expansion{source: textOfTokens(text, tokens)}, nil
	}
	var assignments []assignment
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
		var value, expression string
		switch bare := is(i+1, "(") && is(i+2, ")"); {
		case name == "current_setting" && is(i+1, "("):
			all, err := json.Marshal(c.settings)
			if err != nil {
				return expansion{}, err
			}
			i++
			fmt.Fprintf(&out, "%s%s, ", text[copied:tokens[i].end()], literal(string(all)))
			copied = tokens[i].end()
			continue
		case name == "set_config" && is(i+1, "("):
			a, err := readAssignment(tokens, i)
			if err != nil {
				return expansion{}, err
			}
			assignments = append(assignments, a)
			expression = a.value.text + "::text"
			last += assignmentTokens - 1
		case name == "pg_backend_pid" && bare:
			expression = fmt.Sprint(int32(c.id))
			last += 2
		case name == "current_catalog":
			value = "asapd"
		case name == "version" && bare:
			value, last = "PostgreSQL "+c.settings["server_version"]+" (asapd)", i+2
		case name == "current_database" && bare:
			value, last = "asapd", i+2
		case name == "current_schema":
			if value = "public"; bare {
				last += 2
			}
		case name == "current_user" || name == "session_user" || name == "current_role" || name == "user":
			value = c.user
		default:
			continue
		}
		expression = cmp.Or(expression, literal(value)+"::text")
		fmt.Fprintf(&out, "%s(SELECT %s AS %q)", text[copied:max(copied, tokens[first].at)], expression, name)
		copied, i = tokens[last].end(), last
	}
	out.WriteString(text[copied:tokens[len(tokens)-1].end()])
	return expansion{out.String(), assignments}, nil
}
