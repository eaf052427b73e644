package pgwire

import (
	"slices"
	"strconv"
	"strings"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// assignment is a call of set_config('name', value, is_local), whose value is a literal or a parameter.
type assignment struct {
	name  string
	value token
	local bool
}

// assignmentTokens counts a call's tokens, from its name to its closing parenthesis.
const assignmentTokens = 8

// readAssignment reads the call at a position of a query. The query must be one that surely evaluates it, once.
func readAssignment(query []token, at int) (assignment, error) {
	refused := sqlstate.FeatureNotSupported.Errorf("set_config is supported only as in SELECT set_config('name', 'value', false), where the value may be a parameter")
	conditional := slices.ContainsFunc(query[1:], func(t token) bool {
		return slices.Contains([]string{"select", "from", "where", "having", "limit", "case", "coalesce", "and", "or"}, t.word())
	})
	if conditional || at+assignmentTokens > len(query) {
		return assignment{}, refused
	}
	call := query[at : at+assignmentTokens]
	name, value, local := call[2], call[4], call[6].word()
	isParameter := len(value.text) > 1 && value.text[0] == '$' && strings.Trim(value.text[1:], "0123456789") == ""
	punctuated := call[3].text == "," && call[5].text == "," && call[7].text == ")"
	if !punctuated || name.text[0] != '\'' || value.text[0] != '\'' && !isParameter || local != "true" && local != "false" {
		return assignment{}, refused
	}
	return assignment{name: strings.ToLower(name.value()), value: value, local: local == "true"}, nil
}

func (c *session) assign(a assignment, parameters []ir.Value) error {
	value := a.value.value()
	if a.value.text[0] == '$' {
		n, _ := strconv.Atoi(a.value.text[1:]) // lowering has read it
		if n > len(parameters) {
			return sqlstate.UndefinedParameter.Errorf("there is no parameter $%d", n)
		}
		value = c.initial[a.name]
		if !parameters[n-1].Null {
			value = parameters[n-1].Output(c.settings.zone())
		}
	}
	return c.set(a.name, value, a.local)
}
