package workload

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"
)

// workloadFile reads one workload file into its loader.
type workloadFile struct {
	*loader
	src *source
}

// setting records where a top-level key got its value.
type setting struct {
	file  string
	line  int
	depth int // how many includes down
}

func topLevelKeys() []string {
	return slices.Sorted(maps.Keys(workloadFile{loader: &loader{out: &Workload{}}}.fields(nil)))
}

var unindentedKey = regexp.MustCompile(`(?m)^"?(\w+)"?[ \t]*:(?:[\s` + oddSpaces + `]|$)`)

// isWorkloadFile looks at lines before it parses, so that a file with broken YAML is still known.
func isWorkloadFile(src *source) bool {
	known := topLevelKeys()
	for _, m := range unindentedKey.FindAllStringSubmatch(src.text, -1) {
		if slices.Contains(known, m[1]) {
			return true
		}
	}
	if !strings.Contains(src.text, ":") {
		return false
	}
	keys := rootKeys(src)
	ours := slices.DeleteFunc(slices.Clone(keys), func(k *yaml.Node) bool { return !slices.Contains(known, k.Value) })
	return len(ours) > 0 && 2*len(ours) >= len(keys)
}

func rootKeys(src *source) []*yaml.Node {
	roots, err := src.documents()
	if err != nil || len(roots) == 0 || roots[0].Kind != yaml.MappingNode {
		return nil
	}
	var keys []*yaml.Node
	for pair := range slices.Chunk(roots[0].Content, 2) {
		keys = append(keys, pair[0])
	}
	return keys
}

// explainNearWorkloadFile names the typo in a file whose every key is misspelled.
func explainNearWorkloadFile(src *source) error {
	known := topLevelKeys()
	for _, key := range rootKeys(src) {
		if _, distance := nearest(key.Value, known); distance <= 3 {
			return src.unknownKey(key, "the workload file", known)
		}
	}
	return nil
}

func readWorkloadFile(l *loader, src *source) error {
	roots, err := src.documents()
	if err != nil {
		return err
	}
	f := workloadFile{l, src}
	var includes []*yaml.Node
	for _, root := range roots {
		if err := src.decode(root, "the workload file", f.fields(&includes)); err != nil {
			return err
		}
	}
	// Includes come last so that this file's settings are in place before theirs.
	l.open = append(l.open, src.name)
	defer func() { l.open = l.open[:len(l.open)-1] }()
	for _, n := range includes {
		if err := f.include(n); err != nil {
			return err
		}
	}
	return nil
}

func (f workloadFile) fields(includes *[]*yaml.Node) fields {
	w := f.out
	return fields{
		"upstream":   global(f, "upstream", &w.Upstream, parseUpstream),
		"memory":     global(f, "memory", &w.Memory, optional(ParseSize)),
		"retention":  global(f, "retention", &w.Retention, optional(ParsePositiveDuration)),
		"accuracy":   global(f, "accuracy", &w.Accuracy, optional(ParseAccuracy)),
		"confidence": global(f, "confidence", &w.Confidence, optional(ParseConfidence)),
		"staleness":  global(f, "staleness", &w.Staleness, optional(ParseDuration)),
		"lateness":   global(f, "lateness", &w.Lateness, optional(ParseDuration)),

		"postgres":           global(f, "postgres", &w.Postgres, parsePostgres),
		"grafana":            global(f, "grafana", &w.Grafana, parseUpstream),
		"grafana-token-file": global(f, "grafana-token-file", &w.GrafanaTokenFile, f.parsePath),
		"datasource":         global(f, "datasource", &w.DataSource, verbatim),

		"scrape-interval": global(f, "scrape-interval", &w.ScrapeInterval, optional(ParsePositiveDuration)),
		"replica":         each(&w.Replicas, parseUpstream),
		"identity-header": each(&w.IdentityHeaders, ParseHeaderName),

		"tables":  f.tables,
		"queries": f.queries,
		"include": func(n *yaml.Node) error {
			*includes = append(*includes, items(n)...)
			return nil
		},
	}
}

func (f workloadFile) parsePath(name string) (string, error) {
	return relativeTo(f.src.name, name), nil
}

// global makes a field of the whole workload. An including file overrides those that it includes;
// files side by side must agree, since their order is an accident.
func global[T any](f workloadFile, key string, dst *T, parse func(string) (T, error)) func(*yaml.Node) error {
	return func(n *yaml.Node) error {
		var value T
		if err := into(&value, parse)(n); err != nil {
			return err
		}
		first, given := f.settings[key]
		switch {
		case !given || len(f.open) < first.depth:
			*dst, f.settings[key] = value, setting{f.src.name, n.Line, len(f.open)}
		case len(f.open) == first.depth && !reflect.DeepEqual(*dst, value):
			return fmt.Errorf("%s:%d gives another value", first.file, first.line)
		}
		return nil
	}
}

// each makes a field that takes one value or a list. The values of several files add up.
func each(dst *[]string, parse func(string) (string, error)) func(*yaml.Node) error {
	return func(n *yaml.Node) error {
		for _, item := range items(n) {
			var value string
			if err := into(&value, parse)(item); err != nil {
				return err
			}
			*dst = append(*dst, value)
		}
		return nil
	}
}

// ParseHeaderName checks the name of an HTTP header.
func ParseHeaderName(s string) (string, error) {
	if !httpguts.ValidHeaderFieldName(s) {
		return "", fmt.Errorf("%q is not the name of a header: write it like X-Team", s)
	}
	return s, nil
}

func (f workloadFile) include(n *yaml.Node) error {
	err := f.includeItem(n)
	if fault := (*Error)(nil); err == nil || errors.As(err, &fault) && fault.Line > 0 {
		return err
	}
	return errorAt(f.src.name, n.Line, "include: %v", err)
}

func (f workloadFile) tables(n *yaml.Node) error {
	all, err := f.src.entries(n, "tables")
	if err != nil {
		return err
	}
	for _, e := range all {
		t := Table{Name: e.key.Value, File: f.src.name, Line: e.key.Line}
		if e.value.Kind == yaml.ScalarNode && !isNull(e.value) {
			t.Locate(e.value.Value)
		} else if err := f.src.decode(e.value, "table "+t.Name, fields{
			"path": into(&t.Path, verbatim), "time": into(&t.Time, verbatim), "clickhouse": into(&t.ClickHouse, parseDSN), "table": into(&t.Remote, verbatim),
			"encoding": into(&t.Encoding, ParseEncoding),
		}); err != nil {
			return err
		}
		switch {
		case t.Name == "" || t.Path == "" && t.ClickHouse == "":
			return errorAt(t.File, t.Line, "table %q needs a name and a path, or a clickhouse", t.Name)
		case IsDSN(t.Path):
			return errorAt(t.File, t.Line, "the path of table %q is an address; for ClickHouse write clickhouse: instead", t.Name)
		case t.Path == "" && t.Encoding != "":
			return errorAt(t.File, t.Line, "table %q is in ClickHouse, so it can have no encoding", t.Name)
		case t.Path != "" && (t.ClickHouse != "" || t.Remote != ""):
			return errorAt(t.File, t.Line, "table %q has a path, so it can have neither clickhouse nor table", t.Name)
		}
		if i := slices.IndexFunc(f.out.Tables, func(other Table) bool { return other.Name == t.Name }); i >= 0 {
			return errorAt(t.File, t.Line, "table %q is already declared at %s:%d", t.Name, f.out.Tables[i].File, f.out.Tables[i].Line)
		}
		if t.Path != "" {
			t.Path = relativeTo(t.File, t.Path)
		}
		f.out.Tables = append(f.out.Tables, t)
	}
	return nil
}

func (f workloadFile) queries(n *yaml.Node) error {
	for i, item := range items(n) {
		q := f.src.query(i+1, item.Line, "", "")
		text := func(language Language) func(*yaml.Node) error {
			return func(n *yaml.Node) error {
				if q.Language != "" {
					return fmt.Errorf("the query already has %s; start another with a dash", q.Language)
				}
				q.Language = language
				return into(&q.Text, verbatim)(n)
			}
		}
		err := f.src.decode(item, "a query", fields{
			"name": func(n *yaml.Node) error {
				q.named = true
				return into(&q.Name, parseName)(n)
			},
			"promql": text(PromQL), "sql": text(SQL), "substrait": text(Substrait),
			"every":    into(&q.Every, ParsePositiveDuration),
			"range":    into(&q.Range, ParseDuration),
			"step":     into(&q.Step, ParsePositiveDuration),
			"accuracy": into(&q.Accuracy, optional(ParseAccuracy)),
		})
		if err != nil {
			return err
		}
		if q.Language == "" {
			return errorAt(q.File, q.Line, "the query needs one of promql, sql or substrait")
		}
		if q.Language == Substrait {
			q.Text = relativeTo(q.File, q.Text)
			if q.Plan, err = readBytes(f.fsys, q.Text); err != nil {
				return errorAt(q.File, q.Line, "substrait: %v", err)
			}
			f.read[path.Clean(q.Text)] = true
		}
		f.out.Queries = append(f.out.Queries, q)
	}
	return nil
}

func parseName(s string) (string, error) {
	if strings.ContainsFunc(s, unicode.IsControl) {
		return "", fmt.Errorf("%q holds a line break or another control character", s)
	}
	return s, nil
}
