package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// variable is a dashboard's variable.
type variable struct {
	kind       string   // query, custom, interval, constant, textbox, ...
	current    []string // as it was saved
	options    []string
	hasAll     bool
	multi      bool
	allValue   string // what "All" stands for, if not the list of every value
	autoPoints int
	autoLeast  time.Duration
	regex      string // that narrows its options
}

const allValues = "$__all"

func (v variable) isAll() bool {
	return v.hasAll && (len(v.current) == 0 || v.current[0] == allValues || v.current[0] == "All")
}

// picks reports whether the variable chooses among a label's values.
func (v variable) picks() bool { return v.kind != "constant" && v.kind != "interval" }

func (d *dashboard) readVariable(t tree) {
	whole, kind := t, t.get("type").text()
	if spec := t.get("spec"); spec.node != nil {
		kind, t = strings.ToLower(strings.TrimSuffix(t.get("kind").text(), "Variable")), spec
	}
	name := t.get("name").text()
	if kind == "datasource" {
		d.sources[name] = cmp.Or(t.get("query").text(), t.get("pluginId").text())
	}
	v := variable{kind: kind, hasAll: t.get("includeAll").isTrue(), allValue: t.get("allValue").text(), autoLeast: duration(t.get("auto_min").text())}
	v.autoPoints = t.get("auto_count").count()
	v.multi = t.get("multi").isTrue()
	v.regex = t.get("regex").text()
	for _, value := range append(t.get("current", "value").list(), t.get("current", "value")) {
		if value.text() != "" {
			v.current = append(v.current, value.text())
		}
	}
	switch kind {
	case "query":
		d.readVariableQuery(cmp.Or(t.get("query").text(), t.get("query", "query").text(), t.get("query", "spec", "query").text(), t.get("definition").text()))
	case "constant", "textbox", "text":
		v.options = []string{t.get("query").text()}
	case "adhoc":
		d.readFilters(t, cmp.Or(t.get("datasource"), whole.get("datasource")))
	case "custom", "interval":
		for _, option := range customOption.FindAllString(t.get("query").text(), -1) {
			option = strings.ReplaceAll(option, `\,`, ",")
			_, value, _ := strings.Cut(option, " : ")
			v.options = append(v.options, strings.TrimSpace(cmp.Or(value, option)))
		}
	}
	for _, option := range t.get("options").list() {
		if value := option.get("value").text(); value != allValues && !slices.Contains(v.options, value) {
			v.options = append(v.options, value)
		}
	}
	v.options = slices.DeleteFunc(v.options, func(option string) bool { return option == "" })
	d.variables[name] = v
}

// customOption matches up to a comma that has no backslash before it.
var customOption = regexp.MustCompile(`(?:\\,|[^,])+`)

var labelValuesOf = regexp.MustCompile(`^\s*label_values\(\s*([a-zA-Z_:][\w:]*)\s*(?:\{.*\})?\s*,\s*([a-zA-Z_]\w*)\s*\)`)

func (d *dashboard) readVariableQuery(text string) {
	m := labelValuesOf.FindStringSubmatch(text)
	if m == nil {
		return
	}
	source := LabelOfMetric{Metric: m[1], Label: m[2]}
	if !slices.Contains(d.out.Variables, source) {
		d.out.Variables = append(d.out.Variables, source)
	}
}

// reference matches $name, ${name}, ${name:format}, ${name.path}, [[name]] and [[name:format]].
var reference = regexp.MustCompile(`\$(\w+)|\$\{(\w+)(?:\.[^:}]*)?(?::([^}]*))?\}|\[\[(\w+)(?::(\w+))?\]\]`)

func nameAndFormat(match []string) (name, format string) {
	return cmp.Or(match[1], match[2], match[4]), cmp.Or(match[3], match[5])
}

type choice uint8

const (
	chooseAsSaved choice = iota
	chooseSome
	chooseAll
)

// scope gives variables their values for one form of a query.
type scope struct {
	variables map[string]variable
	zoom
	choice   choice
	concrete bool              // a variable that has values is never left open
	chosen   map[string]string // values in place of the saved ones
	parts    [][]int           // where promqlPart matches the query, if that is known
	// spelled are the variables whose values have become part of the query's text.
	spelled []string
}

func seconds(d time.Duration) string { return strconv.FormatInt(int64(d/time.Second), 10) }

func (s *scope) builtIn(name string) (string, bool) {
	switch name {
	case "__interval":
		return inOneUnit(s.step), true
	case "__interval_ms":
		return strconv.FormatInt(s.step.Milliseconds(), 10), true
	case "__rate_interval":
		return model.Duration(s.rate).String(), true
	case "__rate_interval_ms":
		return strconv.FormatInt(s.rate.Milliseconds(), 10), true
	case "__range":
		return seconds(s.span) + "s", true
	case "__range_s":
		return seconds(s.span), true
	case "__range_ms":
		return strconv.FormatInt(s.span.Milliseconds(), 10), true
	}
	return "", false
}

// values returns what a variable stands for where it cannot be a parameter.
func (s *scope) values(name string) []string {
	if value, ok := s.builtIn(name); ok {
		return []string{value}
	}
	v := s.variables[name]
	values := v.current
	switch {
	case s.chosen[name] != "":
		values = []string{s.chosen[name]}
	case v.isAll() && v.allValue != "":
		values = []string{v.allValue}
	case v.isAll():
		values = v.options
	case len(values) == 0:
		values = v.options[:min(1, len(v.options))]
	}
	if len(values) == 1 && (strings.HasPrefix(values[0], "$__auto") || v.kind == "interval" && values[0] == "auto") {
		const points = 30
		return []string{model.Duration(max(v.autoLeast, GrafanaStep(s.span, cmp.Or(v.autoPoints, points)))).String()}
	}
	return values
}

func (s *scope) spell(name string) {
	if !slices.Contains(s.spelled, name) {
		s.spelled = append(s.spelled, name)
	}
}

func mayHaveVariables(text string) bool {
	return strings.Contains(text, "$") || strings.Contains(text, "[[")
}

// substitute puts values in the place of variables, which may in turn hold variables.
func (s *scope) substitute(text string) (_ string, err error) {
	for range 3 {
		if !mayHaveVariables(text) || len(text) > 1<<20 {
			break
		}
		text = reference.ReplaceAllStringFunc(text, func(ref string) string {
			name, format := nameAndFormat(reference.FindStringSubmatch(ref))
			values := s.values(name)
			s.spell(name)
			if _, known := s.variables[name]; len(values) == 0 && (!known || s.variables[name].kind != "textbox") {
				err = cmp.Or(err, fmt.Errorf("the variable %s has no value in the dashboard, and is not in a matcher", name))
				return ref
			}
			return strings.Join(values, map[bool]string{true: "|", false: ","}[format == "pipe" || format == "regex"])
		})
	}
	return text, err
}

// promqlPart matches a comment, or a string with the matcher that it is the value of, if any.
var promqlPart = regexp.MustCompile("#[^\n]*|(?:(\\w+|\"[^\"]*\")\\s*(=~|!~|!=|=)\\s*)?(\"(?:[^\"\\\\]|\\\\.)*\"|'(?:[^'\\\\]|\\\\.)*'|`[^`]*`)")

// promql expands a query. A variable in a matcher stays one, as Query.Forms describes.
func (s *scope) promql(text string) (_ string, err error) {
	if !mayHaveVariables(text) {
		return text, nil
	}
	var out strings.Builder
	plain := func(part string) {
		part, endsFailure := s.promqlEnds(out.String(), part)
		part, failure := s.substitute(part)
		out.WriteString(part)
		err = cmp.Or(err, endsFailure, failure)
	}
	done := 0
	if s.parts == nil {
		s.parts = promqlPart.FindAllStringSubmatchIndex(text, -1)
	}
	for _, m := range s.parts {
		if m[6] < 0 { // a comment
			plain(text[done:m[0]])
		} else if plain(text[done:m[6]]); m[4] < 0 {
			literal, _ := s.substitute(text[m[6]:m[7]]) // $1 is label_replace's own
			out.WriteString(literal)
		} else {
			out.WriteString(s.matcherValue(text[m[2]:m[3]], text[m[4]:m[5]], text[m[6]:m[7]]))
		}
		done = m[1]
	}
	plain(text[done:])
	return out.String(), err
}

func (s *scope) matcherValue(label, operator, literal string) string {
	open, every := false, false
	literal = reference.ReplaceAllStringFunc(literal, func(ref string) string {
		name, _ := nameAndFormat(reference.FindStringSubmatch(ref))
		v, values := s.variables[name], s.values(name)
		all := v.hasAll && operator == "=~" && (s.choice == chooseAll || s.choice == chooseAsSaved && v.isAll())
		switch _, builtIn := s.builtIn(name); {
		case all && v.allValue != "" && !strings.Contains(v.allValue, "$"):
			return v.allValue
		case len(values) > 0 && (builtIn || !v.picks() || label == "__name__") && !strings.Contains(values[0], "$"):
			s.spell(name)
			return strings.Join(values, "|")
		case all && s.concrete:
			return ".*"
		case all:
			every = true
		case s.concrete && len(values) > 0 && !strings.Contains(values[0], "$"):
			return v.inMatcher(values, operator)
		default:
			open = true
		}
		return "${" + name + "}"
	})
	if every && !open {
		return `"` + allValues + `"`
	}
	if open { // whatever surrounds the variable, the matcher picks some of the label's values
		name, _ := nameAndFormat(reference.FindStringSubmatch(literal))
		return `"$` + strings.TrimLeft(name, "0123456789") + map[bool]string{true: "v"}[strings.Trim(name, "0123456789") == ""] + `"`
	}
	return literal
}
