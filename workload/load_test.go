package workload

import (
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func files(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		fsys[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return fsys
}

const fullFile = `upstream: http://127.0.0.1:9090
memory: 1GiB
retention: 2d
accuracy: 1%
confidence: 0.99
staleness: 0
include: [more/, "*.promql"]
tables:
  requests: {path: requests/*.parquet, time: ts}
queries:
  - &first
    name: ratio
    promql: sum(a)
            / sum(b)
    range: 0
    step: 1m
  - {<<: *first, name: again, accuracy: rank 0.5%}
`

func TestWorkloadFileInEveryEncoding(t *testing.T) {
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		s, _ := unicode.UTF16(order, bom).NewEncoder().String(fullFile)
		return s
	}
	ratio := Query{Name: "ratio", File: "d/w", Line: 11, Language: PromQL, Text: "sum(a) / sum(b)", Every: DefaultEvery, Step: time.Minute, named: true}
	again := ratio
	again.Name, again.Line, again.Accuracy = "again", 17, &Accuracy{Rank, 0.005}
	plain := func(name, file string, line int, language Language, text string) Query {
		return Query{Name: name, File: file, Line: line, Language: language, Text: text, Every: DefaultEvery, Range: DefaultRange}
	}
	want := &Workload{
		Upstream: "http://127.0.0.1:9090", Memory: new(int64(1 << 30)), Retention: new(48 * time.Hour),
		Accuracy: &Accuracy{Relative, 0.01}, Confidence: new(0.99), Staleness: new(time.Duration(0)),
		Tables: []Table{{Name: "requests", Path: "d/requests/*.parquet", Time: "ts", File: "d/w", Line: 9}},
		Queries: []Query{
			ratio, again,
			plain("q_1", "d/more/q.txt", 2, SQL, `SELECT ';', $x$;$x$, E'\';' /* ; /* ; */ */ AS ";"`),
			plain("q_2", "d/more/q.txt", 3, SQL, "select 2"),
			plain("q_1_2", "d/q.promql", 3, PromQL, "up"),
		},
		Skipped: []Skipped{{File: "d/more/image", Reason: "not a text file, or UTF-16 without its byte-order mark: save text as UTF-8"}},
	}
	for name, text := range map[string]string{
		"plain": fullFile, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(fullFile, "\n", "\r\n"),
		"UTF-16LE": utf16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": utf16(unicode.BigEndian, unicode.UseBOM),
	} {
		got, err := Load(files("d/w", text, "d/q.promql", "# comment\n\nup\n", "d/more/image", "PNG\x00\x00", "d/more/base", "memory: 1MiB",
			"d/more/q.txt", "-- it's;\n"+want.Queries[2].Text+";;\nselect 2 -- end"), "d/w", "d/q.promql")
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v\nwant %+v", name, got, err, want)
		}
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"memory: 1GiB\nretension: 1h":                         `w:2: unknown key "retension" in the workload file; did you mean "retention"?`,
		"querys:\n- promql: up":                               `w:1: unknown key "querys" in the workload file; did you mean "queries"?`,
		"queries:\n- promql: up\n  evry: 1m":                  `w:3: unknown key "evry" in a query; did you mean "every"?`,
		"queries:\n- promql: up\n  step: 0s":                  `w:3: step: duration "0s" must be above zero`,
		"queries:\n- promql: up\n  sql: select 1":             "w:3: sql: the query already has promql",
		"queries:\n- name: a":                                 "w:2: the query needs one of",
		"queries:\n- promql: {job=\"a\"}":                     "w:2: promql: expected one value",
		"queries:\n- substrait: p.bin":                        "w:2: substrait: p.bin: file does not exist",
		"queries:\n- {name: a, sql: b}\n- {name: a, sql: c}":  `w:3: the name "a" is already used at w:2`,
		"\nmemory: lots":                                      `w:2: memory: "lots" is not a size`,
		"memory: 99999999999TiB":                              "w:1: memory: size",
		"memory: 1\nmemory: 2":                                `w:2: "memory" is already given on line 1`,
		"accuracy: 0.01":                                      `w:1: accuracy: "0.01" is not an accuracy`,
		"accuracy: NaN%":                                      "w:1: accuracy: accuracy",
		"confidence: 99":                                      `w:1: confidence: "99" is not a confidence`,
		"staleness: 15":                                       `w:1: staleness: "15" is not a duration`,
		"upstream: localhost:9090":                            "w:1: upstream: not a URL",
		"tables:\n  t: {time: ts}":                            `w:2: table "t" needs`,
		"memory: 1\nqueries:\n\t- promql: up":                 "w:3: not valid YAML",
		"include:\n- gone":                                    "w:2: include: gone: file does not exist",
		"include: ['*.none']":                                 "w:1: include: *.none: matches no file",
		"include: [loop]":                                     "loop:1: include: w: includes itself: w -> loop -> w",
		"memory: 1\n---\nmemory: 2":                           "w:3: memory: w:1 gives another value",
		"select 1;\nselect 'a":                                "w:2: a quote or comment opens here",
		"memory: 1\n# caf\xe9":                                "w:2: not UTF-8",
		"Some notes about the dashboards (old).":              "w: not a kind of file",
		"{\n \"charts\": [{\"expr\": \"rate(x[5m])\"}]\n}":    "w: not a kind of file",
		"user_id,ms\n1,2":                                     "w: not a kind of file",
		"alerts:\n- name: a\n  steps:\n  - expr: rate(x[5m])": "w: not a kind of file",
		" \n": "w: the file is empty",
	} {
		_, err := Load(files("w", text, "loop", "include: w"), "w")
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestSyntaxErrorsNameTheirCause(t *testing.T) {
	const rules = "groups:\n- name: g\n  rules:\n  - alert: a\n"
	for text, want := range map[string]string{
		"queries:\n- promql: up\n\tstep: 1m":           "w:3: not valid YAML: the line is indented with a tab",
		rules + "\texpr: up":                           "w:5: not valid YAML: the line is indented with a tab",
		"queries:\n- promql: up\n\u00a0\u00a0step: 1m": "w:3: a no-break",
		"memory:\u00a01GiB":                            "w:1: a no-break",
		rules + "\u00a0 \u00a0 expr: up":               "w:5: a no-break",
		"```yaml\nmemory: 1GiB\n```":                   "w:1: a Markdown code fence",
		"memory: 1GiB\n```":                            "w:2: a Markdown code fence",
		"\n```sql\nSELECT 1\n```":                      "w:2: a Markdown code fence",
		"memory: 1\n<<<<<<< HEAD\nretention: 1h":       "w:2: a merge conflict",
		"memory: 1\n// old\nretention: 1h":             "w:2: not valid YAML: a comment starts with #",
		"queries:\n- promql: up{a=\"b: c\"}":           "w:2: not valid YAML: mapping values are not allowed in this context (quote a value",
		"queries:\n- promql: 'up":                      "w:2: not valid YAML: found unexpected end of stream (a quote is not closed",
		"m\x00e\x00":                                   "w: not a text file, or UTF-16 without",

		"// exported\n{\"panels\": []}":               "w:1: not valid JSON: JSON has no comments",
		"{\"title\": \"a\",\n// old\n\"panels\": []}": "w:2: not valid JSON: JSON has no comments",
		"{\n\"annotations\": {\"list\": [":            "w:2: not valid JSON: the file ends too early",
		"{\"panels\": [\n{\"title\": \"a":             "w:2: not valid JSON: the file ends too early",
		"{\"id\": 1,\n“title”: \"a\"":                 "w:2: not valid JSON: its quotes must be plain",
		"{\"a\": 1}\n{\"a\": 2}":                      "w: not a kind of file",
	} {
		_, err := Load(files("w", text), "w")
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestTwoStarsMatchAnyDepth(t *testing.T) {
	w, err := Load(files("d/a.promql", "up", "d/x/y/b.promql", "up", "d/.git/c.promql", "up", "d/d.sql", "SELECT 1"), "d/**/*.promql")
	if err != nil || len(w.Queries) != 2 || w.Queries[0].File != "d/a.promql" || w.Queries[1].File != "d/x/y/b.promql" {
		t.Errorf("got %+v, %v", w, err)
	}
}

func TestATablesEncodingIsChecked(t *testing.T) {
	w, err := Load(files("w", "tables: {a: {path: a, encoding: latin1}, b: {path: b, encoding: UTF-8}}"), "w")
	if err != nil || w.Tables[0].Encoding != "latin1" || w.Tables[1].Encoding != "" {
		t.Errorf("got %+v, %v", w, err)
	}
	if _, err := Load(files("w", "tables: {a: {path: a, encoding: ansi}}"), "w"); err == nil || !strings.Contains(err.Error(), `w:1: encoding: "ansi" is not`) {
		t.Errorf("got %v", err)
	}
}

func TestKindIsToldFromContent(t *testing.T) {
	for text, want := range map[string]Language{
		"sum by (job) (rate(x{a=\"b: c\"}[5m] offset 1h)) or y": PromQL,
		"job:requests:rate5m > 1":                               PromQL,
		`{job="api"}`:                                           PromQL,
		"/* a */ WITH a AS (SELECT 1) TABLE a":                  SQL,
		`{"queries": [{"sql": "select 1"}]}`:                    SQL,
	} {
		w, err := Load(files("f", text), "f")
		if err != nil || len(w.Queries) != 1 || w.Queries[0].Language != want {
			t.Errorf("%q: got %+v, %v, want one %s query", text, w, err, want)
		}
	}
}

func TestAccuracyReadsBackAndRulesStayExact(t *testing.T) {
	for _, text := range []string{"exact", "1%", "7%", "0.07%", "rank 2.5%", "best-effort"} {
		a, err := ParseAccuracy(text)
		if err != nil || a.String() != text {
			t.Errorf("%s: got %v, %v", text, a, err)
		}
		w := Workload{Accuracy: &a}
		if w.AccuracyOf(Query{}) != a || w.AccuracyOf(Query{Exact: true}).Kind != Exact {
			t.Errorf("%s: the workload's accuracy must reach queries but not rules", text)
		}
	}
}
