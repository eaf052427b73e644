package pass1

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/ir"
)

var update = flag.Bool("update", false, "rewrite the plans in testdata, and docs/rules.md")

func caseFile(rule string) string {
	return filepath.Join("testdata", strings.ToLower(regexp.MustCompile(`(.)([A-Z])`).ReplaceAllString(rule, "${1}_$2"))+".txt")
}

// A case is comments and "key: value" lines, then "----" and the plans, then a blank line.
//
//	sql, promql   the query
//	fires         the rule changes it; for a candidate rule, the plans are those that it offers
//	declines      the rule does not, and the plan is followed by its reasons
//	accuracy      "1%" or "rank 1%"
//
// Every exact plan is also run, and must give the rows or the error of the query as lowered.
func TestCases(t *testing.T) {
	for _, rule := range Rules() {
		path := caseFile(rule.Name)
		data, err := os.ReadFile(path)
		if err != nil {
			t.Error(err)
			continue
		}
		var rewritten []string
		for block := range strings.SplitSeq(strings.TrimSpace(string(data)), "\n\n") {
			head, want, _ := strings.Cut(block+"\n", "----\n")
			t.Run(rule.Name, func(t *testing.T) {
				got := runCase(t, rule, head)
				if rewritten = append(rewritten, head+"----\n"+got); got != want && !*update {
					t.Errorf("%s\nwant\n%s\ngot\n%s", head, want, got)
				}
			})
		}
		if *update {
			if err := os.WriteFile(path, []byte(strings.Join(rewritten, "\n")), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func runCase(t *testing.T, rule Rule, head string) string {
	t.Helper()
	fields := map[string]string{}
	for line := range strings.Lines(head) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		fields[key] = value
	}
	lowered := lower(t, fields["sql"], fields["promql"])
	opts := checked(t, lowered)
	opts.Explain = true
	accuracy := map[string]ir.Guarantee{
		"1%": {Kind: ir.RelativeError, Epsilon: 0.01, Delta: 0.01}, "rank 1%": {Kind: ir.RankError, Epsilon: 0.01, Delta: 0.01},
	}[fields["accuracy"]]
	x := Explore(lowered, accuracy, opts)
	if x.Cut != "" {
		t.Errorf("%s%s", head, x.Cut)
	}
	want := outcomeOf(t, lowered)
	var out strings.Builder
	for _, c := range x.Candidates {
		guarantee := ir.GuaranteeOf(c.Plan)
		if got := outcomeOf(t, c.Plan); guarantee.Kind == ir.Exact || got.err != nil {
			if err := want.differ(got); err != nil {
				t.Errorf("%s%v: %v\n%s", head, c.Rules, err, ir.Format(c.Plan))
			}
		}
		if len(c.Rules) > 0 && !slices.ContainsFunc(c.Rules, func(name string) bool { return name != rule.Name }) {
			fmt.Fprintf(&out, "candidate, %s:\n%s", guarantee, ir.Format(c.Plan))
		}
	}
	fired := out.Len() > 0 || slices.Contains(x.Applied, rule.Name)
	if key := map[bool]string{true: "fires", false: "declines"}[fired]; fields[key] != rule.Name {
		t.Errorf("%sbut %s %s:\n%s%s", head, rule.Name, key, ir.Format(x.Plan), &out)
	}
	if out.Len() == 0 {
		out.WriteString(ir.Format(x.Plan))
	}
	for _, r := range x.Declined {
		if r.Rule == rule.Name {
			fmt.Fprintf(&out, "declined: %s\n", r.Reason)
		}
	}
	return out.String()
}

// checked returns options under which the checker runs after every rule.
func checked(t *testing.T, original ir.Node) Options {
	t.Helper()
	return Options{Fold: kernel.Evaluate, Observe: func(rule string, plan ir.Node) {
		if err := ir.Check(plan); err != nil || !ir.SameTypes(plan.Schema(), original.Schema()) {
			t.Fatalf("%s broke the plan or its types: %v\n%s\nfrom\n%s", rule, err, ir.Format(plan), ir.Format(original))
		}
	}}
}

func TestRulesPageIsCurrent(t *testing.T) {
	const path, heading = "../docs/rules.md", "## Normalization\n"
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	const columns = "\n| rule | what it does |\n|---|---|\n"
	tables := map[bool]string{}
	for _, r := range Rules() {
		tables[r.Candidate] += fmt.Sprintf("| [`%s`](../pass1/%s) | %s |\n", r.Name, filepath.ToSlash(caseFile(r.Name)), r.Summary)
	}
	prose, _, _ := strings.Cut(string(data), heading)
	want := prose + heading + columns + tables[false] + "\n## Candidates\n" + columns + tables[true]
	if *update {
		err = os.WriteFile(path, []byte(want), 0o600)
	} else if want != string(data) {
		t.Errorf("%s is out of date: run go test ./pass1 -update", path)
	}
	if err != nil {
		t.Fatal(err)
	}
}
