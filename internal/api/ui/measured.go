package ui

import (
	"cmp"
	"slices"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server/measure"
	"github.com/asapd/asapd/workload"
)

// measured is what real requests have taken since the start.
type measured struct {
	Total      times            `json:"total"`
	Dashboards []dashboard      `json:"dashboards"`
	Queries    map[string]times `json:"queries"` // by name
	// Unknown has the requests that are of no query of the plan, those that were waited for longest.
	Unknown []times `json:"unknown"`
}

// times adds up some requests.
type times struct {
	Requests int     `json:"requests"`
	Served   int     `json:"served"`
	With     float64 `json:"with"`    // the seconds of all of them
	Without  float64 `json:"without"` // likewise, without states
	// Untimed counts those whose time without states is not known. They are taken to have gained nothing.
	Untimed int     `json:"untimed"`
	Last    request `json:"last"`
}

type request struct {
	Language workload.Language `json:"language"`
	Text     string            `json:"text"`
	Range    float64           `json:"range"`
	Step     float64           `json:"step"`
	Source   string            `json:"source"`
	Reason   string            `json:"reason"`
}

func (sum times) plus(t measure.Times) times {
	without, known := t.Without()
	sum.Requests += t.Requests
	sum.Served += t.Served
	sum.With += t.With.Seconds()
	sum.Without += without.Seconds()
	if !known {
		sum.Untimed += t.Requests
	}
	sum.Last = request{t.Language, t.Text, t.Range.Seconds(), t.Step.Seconds(), t.Source, t.Reason}
	return sum
}

// measuredOf adds up requests by the queries that they are of. A dashboard's wait is worked out as the plan's is.
func measuredOf(p *planfile.Plan, all []measure.Times, recognize func(measure.Request) []*planfile.Query) measured {
	m := measured{Queries: map[string]times{}, Unknown: []times{}}
	for _, t := range all {
		m.Total = m.Total.plus(t)
		queries := recognize(t.Request)
		for _, q := range queries {
			m.Queries[q.Name] = m.Queries[q.Name].plus(t)
		}
		if len(queries) == 0 {
			m.Unknown = append(m.Unknown, times{}.plus(t))
		}
	}
	const mostUnknown = 20
	slices.SortFunc(m.Unknown, func(a, b times) int { return cmp.Compare(b.With, a.With) })
	m.Unknown = m.Unknown[:min(len(m.Unknown), mostUnknown)]
	var asked planfile.Plan
	for _, q := range p.Queries {
		t, wasAsked := m.Queries[q.Name]
		if !wasAsked {
			continue
		}
		q.Empty = false
		q.Source = t.Last.Source
		q.Seconds = t.With / float64(t.Requests)
		q.BaselineSeconds = t.Without / float64(t.Requests)
		asked.Queries = append(asked.Queries, q)
	}
	m.Dashboards = dashboardsOf(&asked)
	return m
}
