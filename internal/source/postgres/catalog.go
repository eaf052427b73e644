package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

var (
	//go:embed sql/relation.sql
	relationQuery string
	//go:embed sql/columns.sql
	columnsQuery string
	//go:embed sql/parts.sql
	partsQuery string
	//go:embed sql/overloads.sql
	overloadsQuery string
)

// relation is a table or a view as the catalog describes it.
type relation struct {
	OID       uint32
	Qualified string // its name in SQL
	IsView    bool
	Hidden    string // why it can have no state, if the server or its name is the cause

	columns []column
	parts   []part
}

// part is the relation itself, or one that its rows come from: a partition, a child, or what a view reads.
type part struct {
	OID       uint32
	Qualified string
	Stores    bool   // it holds rows itself
	Readable  bool   // it can be read directly, with the same rows
	Condition string // that the rows of a partition meet
	Packed    bool   // an extension may hold its rows without system columns
	Rows      float64
	Sign      string // changes soon after its rows do; empty if the server counts nothing
	Rule      string // a digest of a view's definition
	Hidden    string // why a relation that reads it can have no state
}

// describe reads the catalog. The name is as the SQL frontend spells it: "t", or "schema.t".
func (s *Server) describe(ctx context.Context, conn *pgx.Conn, name string) (*relation, error) {
	schema, bare, qualified := strings.Cut(name, ".")
	if !qualified {
		schema, bare = "", name
	}
	r := &relation{}
	err := conn.QueryRow(ctx, relationQuery, schema, bare, s.Identity().Schemas).Scan(&r.OID, &r.Qualified, &r.IsView, &r.Hidden)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, sqlstate.UndefinedTable.Errorf("it has no table or view %q", name)
	}
	if err != nil {
		return nil, err
	}
	r.columns, err = collect[column](ctx, conn, columnsQuery, r.OID)
	if err != nil {
		return nil, err
	}
	r.parts, err = collect[part](ctx, conn, partsQuery, r.OID)
	return r, err
}

func collect[T column | part](ctx context.Context, conn *pgx.Conn, query string, oid uint32) ([]T, error) {
	rows, err := conn.Query(ctx, query, oid)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// identity differs between two descriptions if no state of one can serve the other.
func (r *relation) identity() string {
	var rules []string
	for _, p := range r.parts {
		if p.Rule != "" {
			rules = append(rules, p.Rule)
		}
	}
	columns := slices.Clone(r.columns)
	for i := range columns {
		columns[i].Leads = false // an index changes no row
	}
	return fmt.Sprint(r.OID, r.Qualified, columns, r.timeColumn(), rules, r.whyHidden())
}

// whyHidden returns why the relation can have no state, or "".
func (r *relation) whyHidden() string {
	if r.Hidden != "" {
		return r.Hidden
	}
	for _, p := range r.parts {
		if p.Hidden != "" {
			return p.Qualified + " " + p.Hidden
		}
	}
	return ""
}

// usualTimeNames are what the time of a row is often called.
var usualTimeNames = []string{"time", "ts", "timestamp", "start_time", "created_at"}

// timeColumn returns the column that time ranges most likely select on, or -1.
func (r *relation) timeColumn() int {
	best, bestScore := -1, 0
	for i, c := range r.columns {
		if t, _ := c.read(); !t.Kind.IsTimestamp() {
			continue
		}
		score := 1
		if c.Leads {
			score += 2
		}
		if slices.Contains(usualTimeNames, strings.ToLower(c.Name)) {
			score++
		}
		if score > bestScore {
			best, bestScore = i, score
		}
	}
	return best
}

// overloads are the names of the database's own functions and operators that a query over
// built-in types could mean.
type overloads struct {
	names []string
	read  time.Time
	pulse string
}

// overloadsEvery is how often they are listed while anything in the server changes.
const overloadsEvery = 20 * time.Second

func (s *Server) refreshOverloads(ctx context.Context, conn *pgx.Conn, pulse string) error {
	known := s.knownOverloads()
	if known.pulse == pulse || time.Since(known.read) < overloadsEvery {
		return nil
	}
	next := overloads{read: time.Now(), pulse: pulse}
	if err := conn.QueryRow(ctx, overloadsQuery).Scan(&next.names); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.overloads = next
	return nil
}

func (s *Server) knownOverloads() overloads {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.overloads
}
