package tables

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/server/measure"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
)

// bound is a catalog with one request's parameters and time.
type bound struct {
	*catalog
	params map[string]ir.Value
}

func (b bound) Env() engine.Env {
	env := b.catalog.Env()
	maps.Copy(env.Params, b.params) // in place, since the environment's delegate reads the same map
	return env
}

func (b bound) Run(ctx context.Context, plan ir.Node, yield func(*vector.Batch) error) error {
	return database.RunIn(ctx, plan, b.Env(), yield)
}

// Answer hands a statement's rows to yield, and returns where they came from and what they promise.
func (s *Service) Answer(ctx context.Context, st *Statement, values []ir.Value, yield func(*vector.Batch) error) (timeseries.Answer, error) {
	return s.Stream(ctx, st, values, func(_ timeseries.Answer, b *vector.Batch) error { return yield(b) })
}

// Stream is Answer for a caller who has to say where the rows come from before it sends them.
func (s *Service) Stream(ctx context.Context, st *Statement, values []ir.Value, yield func(timeseries.Answer, *vector.Batch) error) (timeseries.Answer, error) {
	began := time.Now()
	begun := false
	noting := func(a timeseries.Answer, b *vector.Batch) error {
		begun = true
		return yield(a, b)
	}
	from := fromStates
	if s.config.Shadow || st.Caller.WithoutStates || s.audits.distrusts(st) {
		from = fromTables
	}
	a, err := s.answer(ctx, st, values, from, noting)
	var fault *files.Error
	if errors.As(err, &fault) && !begun { // the file may have changed since it was last looked at
		s.Refresh(ctx)
		a, err = s.answer(ctx, st, values, from, noting)
	}
	var declined *Declined
	plannable := err == nil && readsTable(st.Root) || errors.As(err, &declined) && declined.Plannable
	if st.Caller.WithoutStates {
		if err == nil {
			s.config.Requests.RecordReference(st.request(), time.Since(began))
		}
		return a, err
	}
	if plannable && s.config.Shadow {
		s.config.Requests.AwaitRehearsal(st.request())
	} else if plannable && err == nil {
		s.config.Requests.Record(st.request(), measure.Answer{Source: a.Source, Reason: a.Reason, Took: time.Since(began)})
	}
	if plannable {
		s.Saw(st.text)
	}
	if err == nil {
		s.CountAnswer(a.Source, time.Since(began))
	}
	if plannable && (s.config.Shadow || err == nil && a.Source != planfile.FromScan) {
		s.audits.offer(st, values)
	}
	return a, err
}

// Saw counts a request for a query that a state could answer.
func (s *Service) Saw(text string) { s.config.Learner.SawSQL(text, time.Now()) }

// origin is what a request may be answered from.
type origin int

const (
	fromStates origin = iota // where they cover it
	fromTables
)

func readsTable(root ir.Node) (reads bool) {
	ir.Walk(root, func(n ir.Node) {
		scan, ok := n.(*ir.Scan)
		reads = reads || ok && !scan.Table.Metric && pgcatalog.Columns(scan.Table.Name) == nil
	})
	return reads
}

func (s *Service) answer(
	ctx context.Context, st *Statement, values []ir.Value, from origin, yield func(timeseries.Answer, *vector.Batch) error,
) (_ timeseries.Answer, err error) {
	defer internal(&err)
	began := time.Now()
	doubts, asOf := s.followFor(ctx, st.Root, began)
	now := s.catchUp(ctx)
	db := bound{s.catalog(ctx, now.versions, st.Caller.Postgres), map[string]ir.Value{ir.ParamNow: ir.TimeValue(cmp.Or(st.Caller.Now, began))}}
	db.Pool = s.config.Pool
	for i, v := range values {
		db.params[strconv.Itoa(i+1)] = v
	}
	st, err = db.refresh(st)
	if err != nil {
		return timeseries.Answer{}, err
	}
	admitted, err := s.admit(st, now.versions)
	if err == nil && admitted.forwardable && st.Caller.Postgres == Stranded {
		err = db.excuseAbsence(st, doubts, asOf, s.setup.Load().workload)
	}
	if err != nil {
		return timeseries.Answer{}, err
	}
	now = now.without(doubts)
	root, shared := s.readSeries(ctx, st, db)
	scans := false
	ir.Walk(root, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok && pgcatalog.Columns(scan.Table.Name) != nil {
			_, err = db.Table(scan.Table.Name) // which fills it
		} else if ok && !strings.HasPrefix(scan.Table.Name, sharedPrefix) {
			scans = true
		}
	})
	if err != nil {
		return timeseries.Answer{}, err
	}
	var a timeseries.Answer
	routed := func(route *routing.Route) error {
		a = describe(route, asOf, shared, scans)
		if admitted.forwardable {
			return db.checkRoute(route)
		}
		return nil
	}
	rows := func(b *vector.Batch) error { return yield(a, b) }
	if now.plan != nil && from == fromStates {
		answerer := tablestate.Answerer{Planner: now.plan.Planner(), Plan: now.plan, States: now.states, Database: db, Routed: routed}
		if admitted.collated {
			answerer.Rewrite = s.postgres.Collate
		}
		answerer.Accuracy = s.accuracyFor(st.Caller)
		_, err = answerer.Answer(ctx, root, rows)
	} else {
		err = db.scan(ctx, root, s.whyNoStates(from, st.Caller), routed, rows)
	}
	if err != nil {
		return timeseries.Answer{}, err
	}
	return a, nil
}

// accuracyFor returns the accuracy that a caller asks for in place of the workload's, or nil.
func (s *Service) accuracyFor(caller Caller) *ir.Guarantee {
	if caller.Accuracy == nil {
		return nil
	}
	return new(planner.Accuracy(*caller.Accuracy, s.setup.Load().workload.Confidence))
}

func (s *Service) whyNoStates(from origin, caller Caller) string {
	switch {
	case from == fromStates:
		return "there is no plan yet"
	case caller.WithoutStates:
		return "it was asked without states"
	case s.config.Shadow:
		return "asapd is in shadow mode"
	}
	return "its states differed from its tables in an audit"
}

// refresh lowers a statement again if its tables have changed their columns.
func (b bound) refresh(st *Statement) (*Statement, error) {
	if b.versions.fits(st.Root, true) && !readsUntyped(st.Root) {
		return st, nil
	}
	again, err := b.prepare(st.Caller, st.text, st.Parameters)
	if err != nil {
		return nil, err
	}
	if !ir.SameTypes(again.Root.Schema(), st.Root.Schema()) {
		return nil, sqlstate.FeatureNotSupported.Errorf("cached plan must not change result type")
	}
	return again, nil
}

// readsUntyped reports whether a plan was lowered while one of its tables had only a header.
func readsUntyped(root ir.Node) bool {
	found := false
	ir.Walk(root, func(n ir.Node) {
		scan, isScan := n.(*ir.Scan)
		found = found || isScan && scan.Table.Untyped
	})
	return found
}

// scan answers exactly, from the tables alone.
func (b bound) scan(ctx context.Context, root ir.Node, why string, routed func(*routing.Route) error, yield func(*vector.Batch) error) error {
	if err := routed(&routing.Route{Source: planfile.FromScan, Reason: why}); err != nil {
		return err
	}
	exact, err := b.stages.Choose(root, ir.Guarantee{}, "")
	if err != nil {
		return err
	}
	return b.Run(ctx, exact, yield)
}

// describe says where an answer comes from. shared is its part from PromQL states, and scans says that it reads tables too.
func describe(route *routing.Route, asOf time.Time, shared timeseries.Answer, scans bool) timeseries.Answer {
	a := timeseries.Answer{Source: route.Source, Reason: route.Reason, Guarantee: route.Guarantee, AsOf: asOf}
	if shared.Source == "" {
		return a
	}
	a.AsOf = shared.AsOf
	a.Source = shared.Source
	a.Reason = shared.Reason
	if scans {
		a.Source = planfile.FromBoth
		a.Reason = "only a part of it is read from PromQL states"
	}
	return a
}

// sharedPrefix starts the name of a table that stands for a call of promql(). SQL cannot spell it.
const sharedPrefix = "\x00promql "

// readSeries replaces each call of promql() that the PromQL states answer exactly by its rows. The
// answer that it returns describes them together, and is empty if there are none.
func (s *Service) readSeries(ctx context.Context, st *Statement, db bound) (root ir.Node, all timeseries.Answer) {
	if s.config.Series == nil || len(st.promQL) == 0 {
		return st.Root, all
	}
	root = ir.Transform(st.Root, func(n ir.Node) ir.Node {
		call, ok := n.(*ir.WithGrid)
		if !ok || st.promQL[call.Input.ID()] == "" {
			return n
		}
		grid, end, err := database.Instants(call, db.params)
		if err != nil || grid.End() < grid.Start {
			return n // the engine says what is wrong, or finds no rows
		}
		a := s.config.Series.Answer(ctx, timeseries.Request{Query: st.promQL[call.Input.ID()], Grid: grid, End: end})
		if a.Source == planfile.FromUpstream || a.Guarantee.Kind != ir.Exact {
			return n
		}
		if all.Source != planfile.FromBoth {
			all = timeseries.Answer{Source: a.Source, Reason: a.Reason, AsOf: a.AsOf}
		}
		t := &ir.Table{Name: fmt.Sprint(sharedPrefix, n.ID()), Columns: n.Schema()}
		db.Add(t, database.Unfold(a.Vector.Relation(), n.Schema()))
		return ir.ScanAll(t)
	})
	return root, all
}

// Explain returns how a statement would be answered now, as lines of text.
func (s *Service) Explain(ctx context.Context, st *Statement) (lines []string, err error) {
	defer internal(&err)
	now := s.catchUp(ctx)
	route := &routing.Route{Source: planfile.FromScan, Reason: "there is no plan yet"}
	if now.plan != nil {
		accuracy := cmp.Or(s.accuracyFor(st.Caller), new(now.plan.Router().AccuracyOf(st.Root)))
		route = now.plan.Router().RouteWithin(st.Root, coverage.Grid{}, *accuracy, func(state *planfile.State, _ []coverage.Assumption) bool {
			return now.states[state.ID].Rows != nil
		})
	}
	db := s.catalog(ctx, now.versions, st.Caller.Postgres)
	if len(route.States) == 0 {
		if route.Plan, err = db.stages.Choose(st.Root, ir.Guarantee{}, ""); err != nil {
			return nil, err
		}
	}
	lines = append(strings.Split(strings.TrimRight(ir.Format(route.Plan), "\n"), "\n"), "Source: "+route.Source, "Guarantee: "+route.Guarantee.String())
	if route.Reason != "" {
		lines = append(lines, "Reason: "+route.Reason)
	}
	for _, state := range route.States {
		lines = append(lines, "State "+state.ID+": "+state.Definition)
	}
	for _, sent := range remote.Queries(route.Plan, db.Env()) {
		lines = append(lines, sent.Server+": "+strings.ReplaceAll(sent.Query, "\n", " "))
	}
	return lines, nil
}
