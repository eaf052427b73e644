package workload

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Choose makes each panel one query that can be run: its variables have the given values, or else those
// that its dashboard was saved with. One that has neither stays open. A name that no dashboard has is an error.
func (w *Workload) Choose(values map[string][]string) error {
	unknown := maps.Clone(values)
	for i := range w.Queries {
		q := &w.Queries[i]
		if q.panel == nil {
			continue
		}
		chosen := *q.panel
		chosen.once = true
		chosen.variables = maps.Clone(chosen.variables)
		for name, given := range values {
			if v, has := chosen.variables[name]; has {
				v.current = given
				chosen.variables[name] = v
				delete(unknown, name)
			}
		}
		q.panel = &chosen
		if err := q.expand(defaultScrapeInterval); err != nil {
			return fmt.Errorf("%s: %w", q.Name, err)
		}
	}
	if len(unknown) > 0 {
		return fmt.Errorf("no dashboard has a variable %s", strings.Join(slices.Sorted(maps.Keys(unknown)), " or "))
	}
	return nil
}

// inMatcher writes a variable's values as Grafana does within a matcher's quotes.
func (v variable) inMatcher(values []string, operator string) string {
	listed := strings.HasSuffix(operator, "~") && (v.hasAll || v.multi || len(values) > 1)
	var written []string
	for _, value := range values {
		if listed {
			value = regexp.QuoteMeta(value)
		}
		written = append(written, strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value))
	}
	if len(written) == 1 {
		return written[0]
	}
	return "(" + strings.Join(written, "|") + ")"
}
