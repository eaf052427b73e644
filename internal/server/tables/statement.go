package tables

import (
	"context"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/server/measure"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// Caller is what the one who asks has set, and may see. The zero value has the defaults.
type Caller struct {
	Zone     *time.Location
	Accuracy *workload.Accuracy // in place of the workload's
	Now      time.Time          // in place of the time of the request
	Postgres Standing
	// WithoutStates asks for the answer that states are compared with.
	WithoutStates bool
}

// Standing is a caller's, towards the PostgreSQL that asapd stands in front of.
type Standing int

// The standings. All but a stranger have signed in as the role that states are built with.
const (
	// Stranger sees none of its tables.
	Stranger Standing = iota
	// SignedIn sees them beside asapd's own.
	SignedIn
	// Proxied sees only them.
	Proxied
	// Stranded is Proxied while the server is away.
	Stranded
)

// Statement is a query that is ready to be answered, any number of times.
type Statement struct {
	ir.Query
	Parameters []ir.Type // of $1, $2, ...
	Caller     Caller

	text, timeless string
	promQL         map[ir.ID]string // the text of each expression in promql()
}

// For returns the statement for a caller whose settings have changed, all but the zone.
func (st *Statement) For(caller Caller) *Statement {
	other := *st
	other.Caller = caller
	return &other
}

func (st *Statement) request() measure.Request {
	return measure.Request{Language: workload.SQL, Text: st.text}
}

// Prepare lowers a query. types are those of the parameters that the caller has decided.
func (s *Service) Prepare(ctx context.Context, text string, types []ir.Type) (*Statement, error) {
	return s.PrepareFor(ctx, Caller{}, text, types)
}

// PrepareFor is Prepare for a caller with settings of its own.
func (s *Service) PrepareFor(ctx context.Context, caller Caller, text string, types []ir.Type) (*Statement, error) {
	return s.catalog(ctx, s.versions(), caller.Postgres).prepare(caller, text, types)
}

func (c *catalog) prepare(caller Caller, text string, types []ir.Type) (_ *Statement, err error) {
	defer internal(&err)
	st := &Statement{Caller: caller, text: text, timeless: routing.Timeless(text), promQL: map[ir.ID]string{}}
	st.Query, err = sql.Lower(text, sql.Options{Catalog: c, Parameters: types, Zone: caller.Zone, PromQL: func(expr string) (ir.Node, error) {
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
