package workload

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

func isQueryLog(src *source) bool {
	for line := range strings.Lines(src.text[:min(len(src.text), 1<<20)]) { // a rotated log may start in mid-line
		if strings.HasPrefix(line, "{") && strings.Contains(line, `"params"`) && gjson.Get(line, "params.query").Exists() {
			return true
		}
	}
	return false
}

// readQueryLog reads the file of Prometheus's query_log_file. A query stands once for all the lines
// that ask it, with a form for each grid and as often as the log shows.
func readQueryLog(l *loader, src *source) error {
	type variant struct {
		query       int
		step, phase time.Duration
	}
	var (
		queries     []Query
		first, last time.Time
		number      int
		byText      = map[string]int{}
		forms       = map[variant]int{}
		counts      = map[variant]time.Duration{}
	)
	for line := range strings.Lines(src.text) {
		number++
		entry := gjson.Parse(line)
		text := entry.Get("params.query").Str
		if !gjson.Valid(line) || text == "" {
			if strings.TrimSpace(line) != "" {
				l.skip(src.name, errorAt("line", number, "not an entry of the query log").Error())
			}
			continue
		}
		start, end := entry.Get("params.start").Time(), entry.Get("params.end").Time()
		at := cmp.Or(entry.Get("time").Time(), entry.Get("ts").Time(), end)
		if first.IsZero() || at.Before(first) {
			first = at
		}
		if at.After(last) {
			last = at
		}
		i, known := byText[text]
		if !known {
			i, byText[text], queries = len(queries), len(queries), append(queries, src.query(len(queries)+1, number, PromQL, text))
		}
		q, w := &queries[i], variant{query: i, step: time.Duration(entry.Get("params.step").Num * float64(time.Second)).Truncate(time.Millisecond)}
		if group := entry.Get("ruleGroup.name"); group.Exists() {
			q.Exact, q.Group = true, group.Str
		}
		span := max(0, at.Sub(start)).Truncate(time.Minute)
		if w.step > 0 && end.After(start) {
			w.phase, span = time.Duration(start.UnixMilli()%w.step.Milliseconds())*time.Millisecond, max(span, end.Sub(start))
		} else {
			w.step, span = 0, 0
		}
		if counts[w]++; counts[w] == 1 {
			forms[w], q.Forms = len(q.Forms), append(q.Forms, Form{Text: text, Step: w.step, Phase: w.phase})
		}
		q.Forms[forms[w]].Range = max(q.Forms[forms[w]].Range, span)
	}
	for w, count := range counts {
		queries[w.query].Forms[forms[w]].Every = max(last.Sub(first), DefaultEvery) / count
	}
	for _, q := range queries {
		for i, f := range q.Forms {
			if f.Every < q.Forms[0].Every {
				q.Forms[0], q.Forms[i] = f, q.Forms[0]
			}
		}
		q.Every, q.Range, q.Step = q.Forms[0].Every, q.Forms[0].Range, q.Forms[0].Step
		l.out.Queries = append(l.out.Queries, q)
	}
	return nil
}
