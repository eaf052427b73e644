package tables

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/source/postgres"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// What standing in front of a PostgreSQL adds to answering.

// mostFound is how many names are looked up in PostgreSQL's catalog, and then kept up with.
const mostFound = 1024

// find returns a table of PostgreSQL, which is looked up when it is first named. It is nil past the limit.
func (s *Set) find(ctx context.Context, name string) *remoteTable {
	if r := s.setup.Load().remotes[name]; r != nil {
		return r
	}
	r := openRemote(ctx, workload.Table{Name: name}, s.postgres.Source(name))
	r.inPostgres = true
	s.opening.Lock()
	defer s.opening.Unlock()
	next := *s.setup.Load()
	if next.remotes[name] != nil || len(next.found) >= mostFound || ctx.Err() != nil {
		return next.remotes[name]
	}
	next.remotes = maps.Clone(next.remotes)
	next.remotes[name] = r
	next.found = append(slices.Clone(next.found), name)
	s.setup.Store(&next)
	return r
}

// reachPostgres connects until that has worked once. A wrong DSN then shows in the status, though no query
// has named a table. The caller is stepping.
func (s *Maintainer) reachPostgres(ctx context.Context) {
	const retryAfter = 5 * time.Second
	if s.postgres == nil || s.postgres.Identity().Role != "" || time.Since(s.reached) < retryAfter {
		return
	}
	s.reached = time.Now()
	err := s.postgres.Reach(ctx)
	if s.unreachable.Swap(&err) == nil && err != nil && ctx.Err() == nil {
		s.log.Warn("no state can be built", "error", err)
	}
}

// Postgres returns the server that asapd stands in front of, or nil.
func (s *Service) Postgres() *postgres.Server { return s.postgres }

// HasOwnTables reports whether there is anything to query but PostgreSQL's tables.
func (s *Service) HasOwnTables() bool {
	return s.config.Series != nil || len(s.setup.Load().workload.Tables) > 0
}

// Declined is the error of a query that PostgreSQL should answer. No row of it has been given.
type Declined struct {
	Reason string
	// Lasting says that the same goes for the query over any other time, until [Maintainer.Generation] changes.
	Lasting bool
	// Plannable says that a state could answer it, so that each request should be counted with [Service.Saw].
	Plannable bool
}

func (d *Declined) Error() string { return d.Reason }

// Generation changes whenever a query that was declined may no longer be.
func (s *Maintainer) Generation() uint64 { return s.generation.Load() }

// Candidates returns the OIDs of the known tables that some words of a query may name, and whether
// the query is worth lowering: the plan has a state over one of them, or the service learns.
func (s *Service) Candidates(words []string) (oids []uint32, worth bool) {
	u := s.setup.Load()
	for _, name := range u.found {
		t, _ := u.remotes[name].last.Load().table.(*postgres.Table)
		if t != nil && slices.Contains(words, name[strings.IndexByte(name, '.')+1:]) {
			oids = append(oids, t.OID())
			worth = worth || s.plansStateOver(name)
		}
	}
	return oids, worth || s.config.Learner != nil
}

func (s *Maintainer) plansStateOver(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.planned[name]
}

// postgresTable returns the table of PostgreSQL that a name stands for, or nil.
func (v versions) postgresTable(name string) *postgres.Table {
	if v[name] == nil {
		return nil
	}
	t, _ := v[name].Rows.(*postgres.Table)
	return t
}

// admission is what answering a statement has to heed.
type admission struct {
	forwardable bool // PostgreSQL could answer in asapd's place
	collated    bool // it sorts texts as PostgreSQL does, and not by their bytes
}

// admit returns an error if asapd must not answer a statement.
func (s *Service) admit(st *Statement, v versions) (admission, error) {
	if s.postgres == nil || st.Caller.Postgres == Stranger {
		return admission{}, nil
	}
	theirs, ours := postgres.Reads(st.Root, v.postgresTable)
	switch {
	case ours && st.Caller.Postgres != SignedIn:
		return admission{}, &Declined{Reason: "it names a table that asapd has of its own", Lasting: true}
	case !theirs && ours:
		return admission{}, nil
	}
	likeness := s.postgres.Compare(st.text, st.Root, v.postgresTable)
	switch {
	case ours && likeness.UnlikeAlone() != "":
		return admission{}, sqlstate.FeatureNotSupported.Errorf("PostgreSQL lacks some of the query's tables, and asapd cannot answer as it would, since %s", likeness.UnlikeAlone())
	case likeness.Unlike != "":
		return admission{}, &Declined{Reason: likeness.Unlike, Lasting: true}
	case !theirs:
		return admission{}, &Declined{Reason: "it reads no table", Lasting: true}
	}
	return admission{forwardable: !ours, collated: likeness.Collated}, nil
}

// mostFetched is how many rows of PostgreSQL's an answer that is partly from states may read besides.
const mostFetched = 100_000

// checkRoute declines a route that PostgreSQL would be quicker than.
func (b bound) checkRoute(route *routing.Route) error {
	if len(route.States) == 0 {
		return &Declined{Reason: route.Reason, Lasting: true, Plannable: true}
	}
	if route.Source == planfile.FromState {
		return nil
	}
	rows := 0.0
	b.eachPostgresScan(route.Plan, func(t *postgres.Table, where ir.Expr) { rows += t.RowsRead(where) })
	if rows > mostFetched {
		return &Declined{Reason: route.Reason, Plannable: true}
	}
	return nil
}

// eachPostgresScan visits the scans of PostgreSQL's tables, with the request's parameters in their conditions.
func (b bound) eachPostgresScan(plan ir.Node, visit func(t *postgres.Table, where ir.Expr)) {
	ir.Walk(plan, func(n ir.Node) {
		scan, isScan := n.(*ir.Scan)
		if !isScan || b.versions.postgresTable(scan.Table.Name) == nil {
			return
		}
		where, err := kernel.Bind(ir.AllOf(scan.Where), b.params)
		if err != nil {
			where = ir.True
		}
		visit(b.versions.postgresTable(scan.Table.Name), where)
	})
}

// defaultLateness is how long after its time a row is taken to have arrived, unless the workload says.
const defaultLateness = time.Minute

// excuseAbsence takes away the doubts that are only that PostgreSQL is away, if a query reads no time
// that was unsealed when it was last there.
func (b bound) excuseAbsence(st *Statement, doubts map[string]error, asOf time.Time, w *workload.Workload) error {
	plan, err := b.stages.Choose(st.Root, ir.Guarantee{}, "") // which brings each time range down to its scan
	if err != nil {
		return err
	}
	sealed := asOf.Add(-defaultLateness)
	if w.Lateness != nil {
		sealed = asOf.Add(-*w.Lateness)
	}
	isSealed := true
	b.eachPostgresScan(plan, func(t *postgres.Table, where ir.Expr) { isSealed = isSealed && t.EndsBefore(where, sealed) })
	if !isSealed {
		return &Declined{Reason: "its time range is not sealed"}
	}
	maps.DeleteFunc(doubts, func(_ string, err error) bool {
		return sqlstate.Of(err, "") == remote.Unreachable || errors.Is(err, errDoubted) || errors.Is(err, context.DeadlineExceeded)
	})
	return nil
}
