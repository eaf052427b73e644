package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// documents parses YAML (or JSON) to nodes, which keep their lines. Empty documents are left out.
func (s *source) documents() ([]*yaml.Node, error) {
	isComment, notJSON := s.jsonFault()
	if isComment {
		return nil, notJSON
	}
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(s.text)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return nil, cmp.Or(notJSON, s.explainYAML(err))
		}
		if strings.ContainsAny(s.text, oddSpaces) {
			if err := s.oddSpace(&doc); err != nil {
				return nil, err
			}
		}
		if len(doc.Content) > 0 && !isNull(doc.Content[0]) {
			roots = append(roots, doc.Content[0])
		}
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func dealias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// items reads a list. One item may stand without brackets.
func items(n *yaml.Node) []*yaml.Node {
	switch n = dealias(n); {
	case isNull(n):
		return nil
	case n.Kind == yaml.SequenceNode:
		return n.Content
	}
	return []*yaml.Node{n}
}

type entry struct{ key, value *yaml.Node }

// entries reads a mapping with its merge keys (<<) resolved, and refuses a key given twice.
func (s *source) entries(n *yaml.Node, what string) ([]entry, error) {
	var all []entry
	have := map[string]bool{}
	visited := map[*yaml.Node]bool{}
	for queue := []*yaml.Node{n}; len(queue) > 0; queue = queue[1:] {
		m := dealias(queue[0])
		if visited[m] || isNull(m) {
			continue
		}
		visited[m] = true
		if m.Kind != yaml.MappingNode {
			return nil, errorAt(s.name, m.Line, "%s must be written as key: value pairs", what)
		}
		lines := map[string]int{}
		for pair := range slices.Chunk(m.Content, 2) {
			key := pair[0]
			if first := lines[key.Value]; first != 0 {
				return nil, errorAt(s.name, key.Line, "%q is already given on line %d", key.Value, first)
			}
			lines[key.Value] = key.Line
			if key.Tag == "!!merge" {
				queue = append(queue, items(pair[1])...)
			} else if !have[key.Value] {
				have[key.Value] = true
				all = append(all, entry{key, dealias(pair[1])})
			}
		}
	}
	return all, nil
}

// fields says what to do with the value of each key that a mapping may have.
type fields map[string]func(value *yaml.Node) error

func (s *source) decode(n *yaml.Node, what string, known fields) error {
	all, err := s.entries(n, what)
	if err != nil {
		return err
	}
	for _, e := range all {
		read := known[e.key.Value]
		if read == nil {
			return s.unknownKey(e.key, what, slices.Sorted(maps.Keys(known)))
		}
		if err := read(e.value); err != nil {
			if placed := (*Error)(nil); errors.As(err, &placed) {
				return err
			}
			return errorAt(s.name, e.value.Line, "%s: %v", e.key.Value, err)
		}
	}
	return nil
}

func (s *source) unknownKey(key *yaml.Node, what string, known []string) error {
	if strings.Contains(key.Value, "@") { // within braces, a comma in a password ends the DSN
		return errorAt(s.name, key.Line, "a key in %s looks like the end of an address; put the address in quotes", what)
	}
	best, _ := nearest(key.Value, known)
	return errorAt(s.name, key.Line, "unknown key %q in %s; did you mean %q?", key.Value, what, best)
}

func nearest(word string, known []string) (best string, distance int) {
	word = strings.ToLower(fmt.Sprintf("%.64s", word))
	for _, k := range known {
		if d := levenshtein.ComputeDistance(word, k); best == "" || d < distance {
			best, distance = k, d
		}
	}
	return best, distance
}

func scalar(n *yaml.Node) (string, error) {
	switch n = dealias(n); {
	case n.Kind != yaml.ScalarNode:
		return "", errors.New("expected one value, not a list or mapping (quote it if it starts with a bracket)")
	case isNull(n) || strings.TrimSpace(n.Value) == "":
		return "", errors.New("the value is missing")
	}
	return strings.TrimSpace(n.Value), nil
}

// into makes a field that parses a scalar and stores it.
func into[T any](dst *T, parse func(string) (T, error)) func(*yaml.Node) error {
	return func(n *yaml.Node) error {
		text, err := scalar(n)
		if err == nil {
			*dst, err = parse(text)
		}
		return err
	}
}

func verbatim(s string) (string, error) { return s, nil }

func optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(s string) (*T, error) {
		v, err := parse(s)
		return &v, err
	}
}
