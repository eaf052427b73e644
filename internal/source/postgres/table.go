package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// Source inspects one table or view. It implements [remote.Source].
type Source struct {
	server *Server
	name   string
}

// Source returns that of a name as the SQL frontend spells it: "t", or "schema.t".
func (s *Server) Source(name string) *Source { return &Source{server: s, name: name} }

// Table implements [remote.Table].
type Table struct {
	server   *Server
	relation *relation
	schema   *ir.Table
	time     int     // the column that blocks and panes are cut by, or -1
	counted  float64 // the rows that its statistics were taken at
	pulse    string  // the server's, before it was inspected

	ledger  *ledger // shared by the inspections of one definition; nil unless its changes are followed
	history *remote.History
	doubted time.Time
	pinned  bool
}

// pulseQuery gives a text that changes whenever a transaction ends anywhere in the server, or another server answers.
const pulseQuery = `SELECT concat_ws(' ', txid_current_snapshot(), pg_last_wal_replay_lsn(), pg_postmaster_start_time())`

func readPulse(ctx context.Context, conn *pgx.Conn) (pulse string, err error) {
	soon, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = conn.QueryRow(soon, pulseQuery).Scan(&pulse)
	return pulse, err
}

// Find implements [remote.Source].
func (s *Source) Find(ctx context.Context, earlier remote.Table, depth remote.Depth) (remote.Table, error) {
	const longest = 10 * time.Minute // a statement timeout is of no use if the server has frozen
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	last, _ := earlier.(*Table)
	var t *Table
	err := s.server.with(ctx, func(conn *pgx.Conn) (err error) {
		t, err = s.inspect(ctx, conn, last)
		if err != nil {
			return err
		}
		if depth == remote.Definition || t.relation.whyHidden() != "" {
			t.ledger = nil
			t.history = nil
			return nil
		}
		return t.follow(ctx, conn, depth)
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// inspect reads the definition, unless nothing can have changed since the inspection before, which may be nil.
func (s *Source) inspect(ctx context.Context, conn *pgx.Conn, last *Table) (*Table, error) {
	pulse, err := readPulse(ctx, conn)
	if err != nil {
		return nil, err
	}
	if err := s.server.refreshOverloads(ctx, conn, pulse); err != nil {
		return nil, err
	}
	if last != nil && last.pulse == pulse && (last.ledger == nil || last.ledger.isSettledAt(pulse)) {
		same := *last
		return &same, nil
	}
	r, err := s.server.describe(ctx, conn, s.name)
	if err != nil {
		return nil, err
	}
	t := &Table{server: s.server, relation: r, time: r.timeColumn(), pulse: pulse, schema: &ir.Table{Name: s.name, Fetched: true}}
	for _, c := range r.columns {
		typ, _ := c.read()
		t.schema.Columns = append(t.schema.Columns, ir.Column{Name: c.Name, Type: typ})
	}
	if t.time >= 0 {
		t.schema.Time = r.columns[t.time].Name
	}
	if last != nil && last.relation.identity() == r.identity() {
		t.ledger = last.ledger
		t.counted = last.counted
		t.schema.Stats = last.schema.Stats
	}
	if rows := t.knownRows(); r.whyHidden() == "" && (t.counted == 0 || rows > 2*t.counted) {
		t.schema.Stats = t.statistics(ctx, conn, rows)
		t.counted = max(t.schema.Stats.Rows, rows, 1)
	}
	return t, ctx.Err()
}

// Server implements [remote.Table].
func (t *Table) Server() string { return "PostgreSQL" }

// Definition implements [remote.Table].
func (t *Table) Definition() *ir.Table { return t.schema }

// OID returns the relation's.
func (t *Table) OID() uint32 { return t.relation.OID }

// Qualified returns the relation's name in SQL.
func (t *Table) Qualified() string { return t.relation.Qualified }

// Unfollowed implements [remote.Table].
func (t *Table) Unfollowed(columns ir.Columns) string {
	if why := t.relation.whyHidden(); why != "" {
		return why
	}
	i := slices.IndexFunc(columns, func(c int) bool { return c < len(t.relation.columns) && t.understands(c) == unknown })
	if i >= 0 {
		return "asapd does not know the type of the column " + t.relation.columns[columns[i]].Name
	}
	return ""
}

func (t *Table) understands(column int) understanding {
	_, how := t.relation.columns[column].read()
	return how
}

// Since implements [remote.Table].
func (t *Table) Since(earlier remote.Table) remote.Times {
	return t.history.Since(earlier.(*Table).history)
}

// Doubted implements [remote.Table].
func (t *Table) Doubted() time.Time { return t.doubted }

// Pinned implements [remote.Table].
func (t *Table) Pinned() remote.Table {
	pinned := *t
	pinned.pinned = true
	return &pinned
}

// Scan implements [table.Table]. It fetches every row: a plan should go through [remote.Push] instead.
func (t *Table) Scan(ctx context.Context) (table.Scan, error) {
	r := t.request(nil)
	for i := range t.schema.Columns {
		r.addColumn(i)
	}
	return r.Scan(ctx)
}
