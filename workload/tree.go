package workload

import (
	"iter"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"
)

// tree is a node of a file that another program wrote, in JSON or YAML. Such files hold anything
// anywhere, so asking for what is not there, or is of another type, gives an empty tree.
type tree struct{ node *yaml.Node }

func (t tree) is(kind yaml.Kind) bool { return t.node != nil && t.node.Kind == kind }

func (t tree) fields() iter.Seq2[string, tree] {
	return func(yield func(string, tree) bool) {
		for i := 0; t.is(yaml.MappingNode) && i+1 < len(t.node.Content); i += 2 {
			if !yield(t.node.Content[i].Value, tree{dealias(t.node.Content[i+1])}) {
				return
			}
		}
	}
}

// get follows a path of keys, through YAML's merge keys too.
func (t tree) get(path ...string) tree {
	if len(path) == 0 {
		return t
	}
	var merged []tree
	for key, value := range t.fields() {
		switch key {
		case path[0]:
			return value.get(path[1:]...)
		case "<<":
			merged = append(value.list(), value)
		}
	}
	for _, m := range merged {
		for key, value := range m.fields() {
			if key == path[0] {
				return value.get(path[1:]...)
			}
		}
	}
	return tree{}
}

func (t tree) list() (all []tree) {
	if t.is(yaml.SequenceNode) {
		for _, item := range t.node.Content {
			all = append(all, tree{dealias(item)})
		}
	}
	return all
}

func (t tree) text() string {
	if !t.is(yaml.ScalarNode) || isNull(t.node) {
		return ""
	}
	return t.node.Value
}

func (t tree) isTrue() bool { return t.text() == "true" }

// count returns a whole number above zero and of a sensible size, or else 0.
func (t tree) count() int {
	n, err := strconv.ParseFloat(t.text(), 64)
	if err == nil && n >= 1 && n < 1e9 {
		return int(n)
	}
	return 0
}

// trees parses a file. JSON gets a parser of its own, which is quicker and takes what YAML does
// not: tabs, and escapes such as \/.
func (s *source) trees() (all []tree, err error) {
	if start := strings.TrimSpace(s.text); start != "" && (start[0] == '{' || start[0] == '[') && gjson.Valid(s.text) {
		c := jsonConverter{text: s.text, line: 1}
		return []tree{{c.convert(gjson.Parse(s.text), 0)}}, nil
	}
	roots, err := s.documents()
	if err != nil && (strings.Contains(s.text, "{{-") || strings.Contains(s.text, ".Values.")) {
		return nil, errorAt(s.name, 0, "a Helm template is not YAML; render it first, with helm template")
	}
	for _, root := range roots {
		all = append(all, tree{root})
	}
	return all, err
}

// maxTreeDepth bounds how far into a file queries are looked for.
const maxTreeDepth = 64

type jsonConverter struct {
	text         string
	offset, line int
}

func (c *jsonConverter) convert(value gjson.Result, depth int) *yaml.Node {
	if value.Index > c.offset {
		c.offset, c.line = value.Index, c.line+strings.Count(c.text[c.offset:value.Index], "\n")
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: c.line}
	switch {
	case value.Type == gjson.Null || depth > maxTreeDepth:
		n.Tag = "!!null"
	case value.Type != gjson.JSON:
		n.Value = value.String()
	default:
		if n.Kind = yaml.SequenceNode; value.IsObject() {
			n.Kind = yaml.MappingNode
		}
		value.ForEach(func(key, item gjson.Result) bool {
			if n.Kind == yaml.MappingNode {
				if ignored[key.Str] {
					return true
				}
				n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key.Str})
			}
			n.Content = append(n.Content, c.convert(item, depth+1))
			return true
		})
	}
	return n
}

// ignored are the parts of a dashboard that only say how it looks, and are most of its bytes.
var ignored = map[string]bool{"fieldConfig": true, "vizConfig": true, "transformations": true}
