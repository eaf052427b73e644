// Package labelset holds a series' labels as one canonical string: the JSON object that
// Prometheus's API prints, with sorted names and no empty values. Equal sets are equal strings,
// so a set is a map key, a column value and a piece of a response as it stands.
package labelset

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"
)

// Set is a label set's canonical text.
type Set string

// Empty is the set without labels.
const Empty Set = "{}"

// Builder makes a set from labels that are added in the order of their names.
type Builder struct{ text []byte }

// Add appends a label, unless its value is empty.
func (b *Builder) Add(name, value string) {
	if value == "" {
		return
	}
	const usualSet = 128
	if b.text == nil {
		b.text = make([]byte, 0, usualSet)
	}
	b.text = append(b.text, ',')
	b.text = append(appendQuoted(b.text, name), ':')
	b.text = appendQuoted(b.text, value)
}

// Set returns the labels added so far, and starts over.
func (b *Builder) Set() Set {
	if len(b.text) == 0 {
		return Empty
	}
	text := append(b.text, '}')
	text[0] = '{'
	b.text = text[:0]
	return Set(text)
}

func appendQuoted(out []byte, s string) []byte {
	out = append(out, '"')
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c < ' ':
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}

// FromLabels converts Prometheus's representation.
func FromLabels(l labels.Labels) Set {
	var b Builder
	l.Range(func(l labels.Label) { b.Add(l.Name, l.Value) })
	return b.Set()
}

// FromMap returns the set of a map's labels.
func FromMap(m map[string]string) Set {
	var b Builder
	for _, name := range slices.Sorted(maps.Keys(m)) {
		b.Add(name, m[name])
	}
	return b.Set()
}

// cut reads the string that follows one separator, and returns it and what follows its closing
// quote. Text that is not a set's ends the iteration rather than failing.
func cut(s string) (text, rest string) {
	if len(s) > 2 {
		end := 2 + strings.IndexByte(s[2:], '"')
		if end >= 2 && strings.IndexByte(s[2:end], '\\') < 0 {
			return s[2:end], s[end+1:]
		}
	}
	escaped := false
	for i := 2; i < len(s); i++ {
		switch s[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			if escaped {
				return unescape(s[1 : i+1]), s[i+1:]
			}
			return s[2:i], s[i+1:]
		}
	}
	return "", ""
}

func unescape(quoted string) string {
	var text string
	if json.Unmarshal([]byte(quoted), &text) != nil {
		return ""
	}
	return text
}

func next(s string) (name, value, rest string) {
	name, rest = cut(s)
	value, rest = cut(rest)
	return name, value, rest
}

// All yields the labels, sorted by name.
func (s Set) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for rest := string(s); len(rest) > len(Empty); {
			var name, value string
			if name, value, rest = next(rest); !yield(name, value) {
				return
			}
		}
	}
}

// isPlain reports whether a name is written as it is, and cannot be what follows a closing quote.
func isPlain(name string) bool {
	for i := range len(name) {
		if c := name[i]; c == '"' || c == '\\' || c < ' ' {
			return false
		}
	}
	return name != "" && name[0] != ':' && name[0] != ',' && name[0] != '}'
}

// find returns the position of the separator before a label, or -1. A plain name is searched for
// as text, which is several times quicker than reading the labels before it.
func (s Set) find(name string) int {
	text := string(s)
	if !isPlain(name) {
		for rest := text; len(rest) > len(Empty); {
			found, _, after := next(rest)
			if found == name {
				return len(text) - len(rest)
			}
			rest = after
		}
		return -1
	}
	for from := len(`{"`); from < len(text); {
		i := strings.Index(text[from:], name)
		if i < 0 {
			break
		}
		at := from + i
		if text[at-1] == '"' && (text[at-2] == ',' || at == len(`{"`)) && strings.HasPrefix(text[at+len(name):], `":"`) {
			return at - len(`,"`)
		}
		from = at + 1
	}
	return -1
}

// Get returns a label's value, which is empty if it is missing.
func (s Set) Get(name string) string {
	at := s.find(name)
	if at < 0 {
		return ""
	}
	_, value, _ := next(string(s[at:]))
	return value
}

func (s Set) dropOne(name string) Set {
	at := s.find(name)
	if at < 0 {
		return s
	}
	_, _, rest := next(string(s[at:]))
	switch {
	case at > 0:
		return s[:at] + Set(rest)
	case len(rest) > len("}"):
		return "{" + Set(rest[1:])
	}
	return Empty
}

// Drop returns the set without the named labels.
func (s Set) Drop(names ...string) Set {
	if len(names) == 1 {
		return s.dropOne(names[0])
	}
	b := Builder{text: make([]byte, 0, 512)}
	dropped := false
	for rest := string(s); len(rest) > len(Empty); {
		name, _, after := next(rest)
		if slices.Contains(names, name) {
			dropped = true
		} else {
			b.text = append(append(b.text, ','), rest[1:len(rest)-len(after)]...)
		}
		rest = after
	}
	if !dropped {
		return s
	}
	return b.Set()
}

// With returns the set with one label changed, or removed if the value is empty.
func (s Set) With(name, value string) Set {
	if value == "" {
		return s.dropOne(name)
	}
	const punctuation = len(`,"":""`)
	b := Builder{text: make([]byte, 0, len(s)+len(name)+len(value)+punctuation)}
	for rest := string(s); len(rest) > len(Empty); {
		n, _, after := next(rest)
		if n >= name {
			b.Add(name, value)
			value = ""
		}
		if n != name {
			b.text = append(append(b.text, ','), rest[1:len(rest)-len(after)]...)
		}
		rest = after
	}
	b.Add(name, value)
	return b.Set()
}

// Compare orders sets as Prometheus orders a result's series.
func Compare(a, b Set) int {
	x, y := string(a), string(b)
	if x == y {
		return 0
	}
	for len(x) > len(Empty) && len(y) > len(Empty) {
		var xName, xValue, yName, yValue string
		xName, xValue, x = next(x)
		yName, yValue, y = next(y)
		if c := cmp.Or(strings.Compare(xName, yName), strings.Compare(xValue, yValue)); c != 0 {
			return c
		}
	}
	return cmp.Compare(max(len(x), len(Empty)), max(len(y), len(Empty)))
}

// Labels converts to Prometheus's representation.
func (s Set) Labels() labels.Labels {
	b := labels.NewScratchBuilder(8)
	for name, value := range s.All() {
		b.Add(name, value)
	}
	return b.Labels()
}
