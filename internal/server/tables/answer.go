package tables

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
)

// Statement is a query that is ready to be answered, any number of times.
type Statement struct {
	ir.Query
	Parameters []ir.Type // of $1, $2, ...

	text   string
	zone   *time.Location
	promQL map[ir.ID]string // the text of each expression in promql()
}

// Prepare lowers a query. types are those of the parameters that the caller has decided.
func (s *Service) Prepare(ctx context.Context, text string, types []ir.Type) (*Statement, error) {
	return s.PrepareIn(ctx, time.UTC, text, types)
}

// PrepareIn is Prepare for a session with a time zone of its own.
func (s *Service) PrepareIn(ctx context.Context, zone *time.Location, text string, types []ir.Type) (*Statement, error) {
	return s.catalog(ctx, s.versions()).prepare(zone, text, types)
}

func (c *catalog) prepare(zone *time.Location, text string, types []ir.Type) (_ *Statement, err error) {
	defer internal(&err)
	st := &Statement{text: text, zone: zone, promQL: map[ir.ID]string{}}
	st.Query, err = sql.Lower(text, sql.Options{Catalog: c, Parameters: types, Zone: zone, PromQL: func(expr string) (ir.Node, error) {
		syntax := c.Profile.Syntax
		syntax.FloatsOnly = true
		lowered, err := promql.Lower(expr, syntax)
		if err == nil && !lowered.Scalar {
			st.promQL[lowered.Root.ID()] = expr
		}
		return lowered.Root, err
	}})
	if err != nil {
		return nil, err
	}
	st.Parameters = sql.Parameters(st.Root)
	return st, nil
}

// internal keeps a fault in one query from ending the process. It must be deferred.
func internal(err *error) {
	if p := recover(); p != nil {
		*err = sqlstate.InternalError.Errorf("internal error: %v", p)
	}
}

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
	begun := false
	noting := func(a timeseries.Answer, b *vector.Batch) error {
		begun = true
		return yield(a, b)
	}
	a, err := s.answer(ctx, st, values, noting)
	var fault *files.Error
	if errors.As(err, &fault) && !begun { // the file may have changed since it was last looked at
		s.Refresh(ctx)
		a, err = s.answer(ctx, st, values, noting)
	}
	if err == nil && s.config.Learner != nil && readsTable(st.Root) {
		s.config.Learner.SawSQL(st.text, time.Now())
	}
	return a, err
}

func readsTable(root ir.Node) (reads bool) {
	ir.Walk(root, func(n ir.Node) {
		scan, ok := n.(*ir.Scan)
		reads = reads || ok && !scan.Table.Metric && pgcatalog.Columns(scan.Table.Name) == nil
	})
	return reads
}

func (s *Service) answer(ctx context.Context, st *Statement, values []ir.Value, yield func(timeseries.Answer, *vector.Batch) error) (_ timeseries.Answer, err error) {
	defer internal(&err)
	asOf := time.Now()
	doubts := s.followFor(ctx, st.Root, asOf)
	now := s.catchUp(ctx).without(doubts)
	db := bound{s.catalog(ctx, now.versions), map[string]ir.Value{ir.ParamNow: ir.TimeValue(asOf)}}
	db.Pool = s.config.Pool
	for i, v := range values {
		db.params[strconv.Itoa(i+1)] = v
	}
	if !now.fits(st.Root, true) || readsUntyped(st.Root) {
		again, err := db.prepare(st.zone, st.text, st.Parameters)
		if err != nil {
			return timeseries.Answer{}, err
		}
		if !slices.EqualFunc(again.Root.Schema(), st.Root.Schema(), func(a, b ir.Column) bool { return a.Type == b.Type }) {
			return timeseries.Answer{}, sqlstate.FeatureNotSupported.Errorf("cached plan must not change result type")
		}
		st = again
	}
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
	routed := func(route *routing.Route) { a = describe(route, asOf, shared, scans) }
	rows := func(b *vector.Batch) error { return yield(a, b) }
	if now.plan != nil {
		answerer := tablestate.Answerer{Planner: now.plan.Planner(), Plan: now.plan, States: now.states, Database: db, Routed: routed}
		_, err = answerer.Answer(ctx, root, rows)
	} else {
		routed(&routing.Route{Source: planfile.FromScan, Reason: "there is no plan yet"})
		err = db.scan(ctx, root, rows)
	}
	if err != nil {
		return timeseries.Answer{}, err
	}
	return a, nil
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
func (b bound) scan(ctx context.Context, root ir.Node, yield func(*vector.Batch) error) error {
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
		route = now.plan.Router().Route(st.Root, coverage.Grid{}, false, func(state *planfile.State, _ []coverage.Assumption) bool {
			return now.states[state.ID].Rows != nil
		})
	}
	db := s.catalog(ctx, now.versions)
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
