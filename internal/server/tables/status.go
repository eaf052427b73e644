package tables

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/workload"
)

// Status describes the table states together with the sidecar's.
func (s *Service) Status() timeseries.Status {
	status := timeseries.Status{Backfilled: true, States: []timeseries.StateStatus{}}
	if s.config.Sidecar != nil {
		status = s.config.Sidecar.Status()
	}
	status.Budget = planner.Memory(s.setup.Load().workload)
	s.mu.Lock()
	defer s.mu.Unlock()
	u, v, troubles := s.setup.Load(), s.versions(), []string{status.Trouble, s.fault}
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if err := v[name].Err; err != nil {
			troubles = append(troubles, err.Error())
		} else if r := u.remotes[name]; r != nil && r.last.Load().err != nil {
			troubles = append(troubles, r.last.Load().err.Error())
		}
		for _, path := range v[name].Unfinished {
			troubles = append(troubles, "table "+name+": the last line of "+path+" is not finished, so it is not read yet")
		}
	}
	status.Trouble = strings.Join(slices.DeleteFunc(troubles, func(t string) bool { return t == "" }), "; ")
	if s.plan == nil {
		status.Backfilled = false
		return status
	}
	for _, state := range s.plan.States {
		if state.Kind != coverage.Table {
			continue
		}
		h := s.states[state.ID]
		one := timeseries.StateStatus{ID: state.ID, Bytes: h.Bytes, Series: h.Groups(), Timeline: []timeseries.Stretch{}}
		switch {
		case h.Err != nil:
			one.Fault = h.Err.Error()
		case !v.fits(state.Spec.Def, false):
			one.Fault = "it reads a metric, or a table that has changed or cannot be read"
		case h.at(v):
			one.Filled = 1
		default:
			if one.Fault = u.unfollowed(&state); one.Fault == "" {
				status.Backfilled = false
			}
		}
		status.States, status.Bytes = append(status.States, one), status.Bytes+one.Bytes
	}
	return status
}

// Plan returns the plans for SQL and for PromQL as one record, or nil before both are there.
func (s *Service) Plan() *planner.Plan {
	s.mu.Lock()
	tables := s.plan
	s.mu.Unlock()
	if s.config.Sidecar == nil {
		return tables
	}
	metrics := s.config.Sidecar.Plan()
	if metrics == nil || tables == nil {
		return nil
	}
	both := *metrics
	both.Budget, both.Bytes = planner.Memory(s.setup.Load().workload), metrics.Bytes+tables.Bytes
	both.Queries = append(slices.Clip(metrics.Queries), tables.Queries...)
	both.States = append(slices.Clip(metrics.States), tables.States...)
	both.Skipped = append(slices.Clip(metrics.Skipped), tables.Skipped...)
	both.Cost.Total += tables.Cost.Total
	both.Cost.Baseline += tables.Cost.Baseline
	if both.Cost.LowerBound += tables.Cost.LowerBound; both.Cost.Total > 0 {
		both.Cost.Gap = 1 - both.Cost.LowerBound/both.Cost.Total
	}
	return &both
}

// PromQLPart returns what of a workload is the sidecar's. If there are tables, it has half of the
// budget; table states take whatever it does not use.
func PromQLPart(w *workload.Workload) *workload.Workload {
	part := *w
	part.Tables, part.Queries = nil, slices.DeleteFunc(slices.Clone(w.Queries), func(q workload.Query) bool { return q.Language != workload.PromQL })
	if len(w.Tables) > 0 {
		part.Memory = new(planner.Memory(w) / 2)
	}
	return &part
}

// SplitPlan parts a plan file into the sidecar's and the tables'. What is no plan is left for its loader to refuse.
func SplitPlan(file []byte) (promQL, sql []byte) {
	var whole planner.Plan
	if json.Unmarshal(file, &whole) != nil {
		return file, file
	}
	part := func(p planner.Plan, ofTables bool) []byte {
		p.States = slices.DeleteFunc(slices.Clone(p.States), func(s planner.State) bool { return (s.Kind == coverage.Table) != ofTables })
		p.Queries = slices.DeleteFunc(slices.Clone(p.Queries), func(q planner.Query) bool { return (q.Language != string(workload.PromQL)) != ofTables })
		if p.Bytes = 0; ofTables { // the sidecar's part has them
			p.Skipped, p.Cost = nil, planner.Cost{}
		}
		for _, s := range p.States {
			p.Bytes += s.Bytes
		}
		data, _ := json.Marshal(p) // it has just been read from JSON
		return data
	}
	return part(whole, false), part(whole, true)
}
