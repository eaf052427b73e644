package learn

import (
	"cmp"
	"slices"
	"time"

	"github.com/asapd/asapd/frontend/promql"
)

// parses reports whether a query is valid PromQL, and finds its shape.
func (q *learnedQuery) parses() bool {
	if q.shape == "" {
		q.shape, q.values, _ = promql.Template(q.Query, func(int) bool { return true }) // one that does not parse has no shape
	}
	return q.shape != ""
}

// templates returns a query for each set of PromQL queries that differ only in their matchers'
// values, with a variable for each such value. Its states also serve the values that nobody has asked for yet.
func templates(queries []*learnedQuery, now time.Time) (all []*learnedQuery) {
	var shapes []key
	alike := map[key][]*learnedQuery{}
	for _, q := range queries {
		if q.SQL || !q.parses() {
			continue
		}
		shape := key{Query: q.shape, Step: q.Step, Phase: q.Phase}
		if alike[shape] == nil {
			shapes = append(shapes, shape)
		}
		alike[shape] = append(alike[shape], q)
	}
	for _, shape := range shapes {
		if t := templateOf(alike[shape], now); t != nil {
			all = append(all, t)
		}
	}
	return all
}

// templateOf returns nil if the queries do not differ, or have not come often enough.
func templateOf(queries []*learnedQuery, now time.Time) *learnedQuery {
	first := queries[0]
	t, rate := &learnedQuery{key: first.key}, 0.0
	for _, q := range queries {
		t.Count += q.Count
		t.Range = max(t.Range, q.Range)
		t.Every = cmp.Or(t.Every, q.templateEvery)
		rate += q.rate(now)
	}
	differs := false
	text, _, err := promql.Template(first.Query, func(i int) bool {
		open := slices.ContainsFunc(queries, func(q *learnedQuery) bool { return q.values[i] != first.values[i] })
		differs = differs || open
		return open
	})
	if !differs || err != nil || t.Count < enoughRequests {
		return nil
	}
	t.Query = text
	t.Every = pace(rate, t.Every, now.Sub(first.First))
	for _, q := range queries {
		q.templateEvery = t.Every
	}
	return t
}
