package planfile

import "cmp"

// Dashboard is what a plan does for the queries that are asked together: those of a dashboard, a rule group or a file.
type Dashboard struct {
	Title string `json:"title"`
	// Panels counts those that have data or a skipped query, and Served those whose queries all come from states.
	Panels int `json:"panels"`
	Served int `json:"served"`
	// Skipped counts its queries that could not be planned. The waits leave them out.
	Skipped int `json:"skipped"`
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
	skips := map[string][]Skip{}
	for _, s := range p.Skipped {
		if s.Panel == "" {
			continue
		}
		if groups[s.Group] == nil && skips[s.Group] == nil {
			titles = append(titles, s.Group)
		}
		skips[s.Group] = append(skips[s.Group], s)
	}
	states := map[string]*State{}
	for i := range p.States {
		states[p.States[i].ID] = &p.States[i]
	}
	var all []Dashboard
	for _, title := range titles {
		all = append(all, dashboardOf(title, groups[title], skips[title], states))
	}
	return all
}

func dashboardOf(title string, queries []*Query, skips []Skip, states map[string]*State) Dashboard {
	d := Dashboard{Title: title, Skipped: len(skips)}
	served := map[string]bool{}
	for _, s := range skips {
		served[s.Panel] = false
	}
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
	d.Bytes = bytesOf(read, states)
	return d
}

// bytesOf returns the memory of some states and of all that feed them, each counted once.
func bytesOf(ids []string, states map[string]*State) (bytes int64) {
	counted := map[string]bool{}
	for len(ids) > 0 {
		state := states[ids[0]]
		ids = ids[1:]
		if state == nil || counted[state.ID] {
			continue
		}
		counted[state.ID] = true
		bytes += state.Bytes
		ids = append(ids, state.Reads...)
	}
	return bytes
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
