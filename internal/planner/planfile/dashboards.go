package planfile

import (
	"cmp"
	"slices"
)

// Dashboard is what a plan does for the queries that are asked together: those of a dashboard, a rule group or a file.
type Dashboard struct {
	Title string `json:"title"`
	// Panels counts those that have data, and Served those of them whose queries all come from states.
	Panels int `json:"panels"`
	Served int `json:"served"`
	// Seconds is the expected wait for all of its answers, and BaselineSeconds that without any state.
	Seconds         float64 `json:"seconds"`
	BaselineSeconds float64 `json:"baseline_seconds"`
	// Bytes is the memory of the states that it reads, which it may share with others.
	Bytes int64 `json:"bytes"`
	// Slowest is the query that it waits for longest, or nil if none has data.
	Slowest *Query `json:"-"`
}

// atOnce is how many requests a browser has under way to one server.
const atOnce = 6

// Dashboards returns one for each group of the plan's queries, in their order.
func (p *Plan) Dashboards() []Dashboard {
	var titles []string
	groups := map[string][]*Query{}
	for i := range p.Queries {
		q := &p.Queries[i]
		title := cmp.Or(q.Group, q.File, "queries")
		if groups[title] == nil {
			titles = append(titles, title)
		}
		groups[title] = append(groups[title], q)
	}
	states := map[string]*State{}
	for i := range p.States {
		states[p.States[i].ID] = &p.States[i]
	}
	var all []Dashboard
	for _, title := range titles {
		all = append(all, dashboardOf(title, groups[title], states))
	}
	return all
}

func dashboardOf(title string, queries []*Query, states map[string]*State) Dashboard {
	d := Dashboard{Title: title}
	served := map[string]bool{}
	var read []string
	var sum, baselineSum float64
	for _, q := range queries {
		if q.Empty {
			continue
		}
		panel := cmp.Or(q.Panel, q.Name)
		others, known := served[panel]
		served[panel] = q.Source == FromState && (others || !known)
		read = append(read, q.States...)
		if d.Slowest == nil || q.Seconds > d.Slowest.Seconds {
			d.Slowest = q
		}
		sum += q.Seconds
		baselineSum += q.BaselineSeconds
		d.Seconds = max(d.Seconds, q.Seconds, sum/atOnce)
		d.BaselineSeconds = max(d.BaselineSeconds, q.BaselineSeconds, baselineSum/atOnce)
	}
	for _, whole := range served {
		d.Panels++
		if whole {
			d.Served++
		}
	}
	for _, id := range read {
		if states[id] != nil {
			read = append(read, states[id].Reads...)
		}
	}
	slices.Sort(read)
	for _, id := range slices.Compact(read) {
		if states[id] != nil {
			d.Bytes += states[id].Bytes
		}
	}
	return d
}

// Served returns how many of the queries that have data come from states, wholly and in part, and how many have data.
func (p *Plan) Served() (wholly, partly, withData int) {
	for _, q := range p.Queries {
		if q.Empty {
			continue
		}
		withData++
		switch q.Source {
		case FromState:
			wholly++
		case FromBoth:
			partly++
		}
	}
	return wholly, partly, withData
}
