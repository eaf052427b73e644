package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/asapd/asapd/workload"
)

// template is a query as valid PromQL. In a dashboard's, each matcher's value that has a variable is
// replaced by a placeholder, so that the rewritten query gets it back as it was written.
type template struct {
	text     string
	literals []string // by placeholder, with their quotes
	frozen   bool     // other variables were replaced by their values
}

// literal matches a comment, or a string with the operator of its matcher, if it has one.
var literal = regexp.MustCompile("#[^\n]*|(?:(=~|!~|!=|=)\\s*)?(\"(?:[^\"\\\\]|\\\\.)*\"|'(?:[^'\\\\]|\\\\.)*'|`[^`]*`)")

var openValue = regexp.MustCompile(`^"\$[A-Za-z_]\w*"$`)

// mapValues replaces the value of each matcher, and drops comments.
func mapValues(text string, replace func(value string) string) string {
	return literal.ReplaceAllStringFunc(text, func(part string) string {
		switch m := literal.FindStringSubmatch(part); {
		case m[2] == "":
			return ""
		case m[1] != "":
			return m[1] + replace(m[2])
		}
		return part
	})
}

func valuesOf(text string) (all []string) {
	mapValues(text, func(value string) string { all = append(all, value); return value })
	return all
}

func placeholder(i int) string { return fmt.Sprintf(`"$asapd_%d"`, i) }

func templateOf(q workload.Query) (t template, ok bool) {
	if len(q.Forms) == 0 {
		return template{text: q.Text}, true
	}
	form, written := mostOpen(q.Forms), valuesOf(q.Text)
	values := valuesOf(form)
	if len(values) != len(written) {
		return t, false
	}
	withPlaceholders := func(text string) string {
		i := -1
		return mapValues(text, func(value string) string {
			if i++; !openValue.MatchString(values[i]) {
				return value
			}
			t.literals = appendNew(t.literals, written[i])
			return placeholder(slices.Index(t.literals, written[i]))
		})
	}
	t.text = withPlaceholders(form)
	t.frozen = !slices.Equal(strings.Fields(t.text), strings.Fields(withPlaceholders(q.Text)))
	return t, true
}

// mostOpen returns the form at the usual zoom in which the most variables are still variables.
func mostOpen(forms []workload.Form) (text string) {
	most := -1
	for _, f := range forms {
		open := slices.DeleteFunc(valuesOf(f.Text), func(value string) bool { return !openValue.MatchString(value) })
		if f.Step == forms[0].Step && f.Range == forms[0].Range && len(open) > most {
			text, most = f.Text, len(open)
		}
	}
	return text
}

func (t template) isVariable(m *labels.Matcher) bool {
	return len(t.literals) > 0 && openValue.MatchString(`"`+m.Value+`"`)
}

func (t template) restore(text string) string {
	var pairs []string
	for i, written := range t.literals {
		pairs = append(pairs, placeholder(i), written)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
