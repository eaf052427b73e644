package rules

import (
	"bytes"
	"errors"
	"strings"
	"unicode"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"github.com/asapd/asapd/internal/command/export"
)

const preface = `# Recording rules from asapd. The comment at the end is YAML, with the queries rewritten to read them.
# At its group's evaluation times, a rewritten query gives the original's values, except as it says.
# A rule has no values from before it was loaded, and never sees a sample that arrives after it ran.
# The names avoid only those in the workload: check that no other rule of yours records one of them.
`

// oneLine returns a scalar that a comment can hold, whatever line breaks its text has.
func oneLine(text string) yaml.Node {
	n := yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(text, "\uFFFD")}
	if strings.ContainsFunc(n.Value, func(r rune) bool { return !unicode.IsPrint(r) }) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

type (
	ruleFile struct {
		Groups []ruleGroup `yaml:"groups"`
	}
	ruleGroup struct {
		Name     string      `yaml:"name"`
		Interval string      `yaml:"interval"`
		Rules    []ruleEntry `yaml:"rules"`
	}
	ruleEntry struct {
		Record string `yaml:"record"`
		Expr   string `yaml:"expr"`
	}

	appendix struct {
		Queries []queryEntry   `yaml:"queries"`
		Omitted []omittedEntry `yaml:"not_exported,omitempty"`
	}
	queryEntry struct {
		Name      yaml.Node `yaml:"name"`
		Original  yaml.Node `yaml:"original"`
		Rewritten yaml.Node `yaml:"rewritten"`
		Group     string    `yaml:"group"`
		Differs   []string  `yaml:"differs"`
	}
	omittedEntry struct {
		Kind   string    `yaml:"kind"`
		Name   yaml.Node `yaml:"name"`
		Reason yaml.Node `yaml:"reason"`
	}
)

func (g *group) name() string { return "asapd " + g.rules[0].name }

// file returns a rule file. Prometheus allows no keys of ours in it, so the queries are a comment.
func file(groups []*group, queries []rewritten, omitted []export.Omission) ([]byte, error) {
	var rules ruleFile
	for _, g := range groups {
		out := ruleGroup{Name: g.name(), Interval: model.Duration(g.interval).String()}
		for _, r := range g.rules {
			out.Rules = append(out.Rules, ruleEntry{r.name, r.expr})
		}
		rules.Groups = append(rules.Groups, out)
	}
	var rest appendix
	for _, q := range queries {
		rest.Queries = append(rest.Queries, queryEntry{oneLine(q.name), oneLine(q.original), oneLine(q.text), q.rules[0].group.name(), q.differences()})
	}
	for _, o := range omitted {
		rest.Omitted = append(rest.Omitted, omittedEntry{o.Kind, oneLine(o.Name), oneLine(o.Reason)})
	}
	out, comment := bytes.NewBufferString(preface), new(bytes.Buffer)
	err := errors.Join(encode(out, rules), encode(comment, rest))
	out.WriteString("\n")
	for line := range bytes.Lines(comment.Bytes()) {
		out.WriteString("# " + string(line))
	}
	return out.Bytes(), err
}

func encode[T ruleFile | appendix](out *bytes.Buffer, document T) error {
	e := yaml.NewEncoder(out)
	e.SetIndent(2)
	return errors.Join(e.Encode(document), e.Close())
}
