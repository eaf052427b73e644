package grafanasim

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"time"
)

// reference is a use of a variable: $name, ${name}, ${name:format}, [[name]] or [[name:format]].
type reference struct{ text, name, format string }

var referencePattern = regexp.MustCompile(`\$\w+|\$\{\w+(:\w+)?\}|\[\[\w+(:\w+)?\]\]`)

func replaceReferences(text string, replace func(reference) string) string {
	return referencePattern.ReplaceAllStringFunc(text, func(found string) string {
		name, format, _ := strings.Cut(strings.Trim(found, "${}[]"), ":")
		return replace(reference{text: found, name: name, format: format})
	})
}

// binding is what a variable stands for.
type binding struct {
	values   []string
	isRegex  bool   // the variable may have several values, so even one is escaped for a regular expression
	allValue string // if it is not empty, it is written as it is, in place of the values
}

// scope binds variables by name.
type scope map[string]binding

// with returns a copy of the scope in which a variable has one value.
func (s scope) with(name, value string) scope {
	inner := maps.Clone(s)
	inner[name] = binding{values: []string{value}, isRegex: s[name].isRegex}
	return inner
}

// withRange returns a copy of the scope with the variables that tell the length of the time range.
func (s scope) withRange(length time.Duration) scope {
	seconds := int64(length.Round(time.Second).Seconds())
	s = s.with("__range", fmt.Sprint(seconds, "s"))
	s = s.with("__range_s", fmt.Sprint(seconds))
	return s.with("__range_ms", fmt.Sprint(length.Milliseconds()))
}

// withIntervals returns a copy of the scope with the variables that follow the zoom.
func (s scope) withIntervals(interval, rateInterval time.Duration) scope {
	s = s.with("__interval", inOneUnit(interval))
	s = s.with("__interval_ms", fmt.Sprint(interval.Milliseconds()))
	s = s.with("__rate_interval", rateInterval.String())
	return s.with("__rate_interval_ms", fmt.Sprint(rateInterval.Milliseconds()))
}

// interpolate fills in the variables of a text. An unknown one stays, like the $1 of label_replace.
func (s scope) interpolate(text string) string {
	return replaceReferences(text, func(r reference) string {
		bound, known := s[r.name]
		if !known {
			return r.text
		}
		return bound.format(r.format)
	})
}

// interpolateRegex fills in the variables of a regular expression that is not inside a PromQL string.
func (s scope) interpolateRegex(text string) string {
	return s.interpolate(replaceReferences(text, func(r reference) string {
		if _, known := s[r.name]; known && r.format == "" {
			return "${" + r.name + ":regex}"
		}
		return r.text
	}))
}

var escapeForString = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace

func (b binding) format(format string) string {
	if b.allValue != "" {
		return b.allValue
	}
	switch format {
	case "raw", "csv":
		return strings.Join(b.values, ",")
	case "pipe":
		return strings.Join(b.values, "|")
	case "text":
		return strings.Join(b.values, " + ")
	case "singlequote":
		return "'" + strings.Join(b.values, "','") + "'"
	case "doublequote":
		return `"` + strings.Join(b.values, `","`) + `"`
	case "regex":
		return alternatives(b.values)
	}
	if b.isRegex {
		return escapeForString(alternatives(b.values))
	}
	return escapeForString(strings.Join(b.values, ","))
}

// alternatives returns a regular expression that matches just these values.
func alternatives(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = regexp.QuoteMeta(value)
	}
	if len(quoted) > 1 {
		return "(" + strings.Join(quoted, "|") + ")"
	}
	return strings.Join(quoted, "")
}
