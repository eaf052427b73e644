package planner

import (
	"cmp"

	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// Forwarder is a catalog with a server behind it, which answers the SQL that no state does.
type Forwarder interface {
	// Forwards reports whether the server could answer a lowered query, and if asapd may not, why.
	// A sidecar may answer more than a single run does.
	Forwards(text string, plan ir.Node, sidecar bool) (forwards bool, why string)
}

// forwarder returns the server that would answer a query in some language, or nil.
func (s *Planner) forwarder(language workload.Language) Forwarder {
	if language != workload.SQL {
		return nil
	}
	f, _ := s.Catalog.(Forwarder)
	return f
}

// WhyForwarded returns why a query is left to the server behind the catalog, or "". It takes what came of lowering the query.
func (s *Planner) WhyForwarded(language workload.Language, text string, lowered ir.Node, err error) string {
	f := s.forwarder(language)
	if f == nil {
		return ""
	}
	if err != nil {
		return err.Error()
	}
	_, why := f.Forwards(text, lowered, !s.Batch)
	return why
}

// forwardedEntry records a query that no state may answer.
func forwardedEntry(q workload.Query, form workload.Form, why string) planfile.Query {
	e := planfile.Query{
		Name: q.Name, Language: string(q.Language), Text: q.Text, File: q.File, Line: q.Line, Group: q.Group, Panel: q.Panel, States: []string{},
		Every: model.Duration(form.Every), Range: model.Duration(form.Range), Accuracy: planfile.BoundOf(ir.Guarantee{}),
		Source: planfile.FromUpstream, Guarantee: ir.Guarantee{}.String(), Reason: why, SpeedUp: 1,
	}
	if form.Text != q.Text {
		e.Asked = form.Text
	}
	return e
}

// markForwarded gives the queries that would be scanned to the server that has their tables. A batch runs them here.
func (j *job) markForwarded() {
	for _, a := range j.forms {
		q := &j.plan.Queries[a.query]
		f := j.forwarder(workload.Language(q.Language))
		if f == nil || j.Batch || !a.Reported || q.Source != planfile.FromScan {
			continue
		}
		if forwards, _ := f.Forwards(cmp.Or(q.Asked, q.Text), a.lowered, true); forwards {
			q.Source = planfile.FromUpstream
		}
	}
}
