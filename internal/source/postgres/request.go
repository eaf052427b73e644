package postgres

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// request is a SELECT of one table. It implements [remote.Request].
type request struct {
	table   *Table
	times   remote.Times // that hold every row which it selects
	where   []string
	columns []string
	schema  ir.Schema
	keys    int // how many of the first columns it groups by
	err     error
}

// request starts one for the rows that meet some conditions. Those that cannot be pushed are left out.
func (t *Table) request(where []ir.Expr) *request {
	r := &request{table: t, times: t.timesOf(where)}
	for _, condition := range where {
		if text, ok := t.spellCondition(condition); ok && !condition.Traits().Has(ir.Raises|ir.Overflows) {
			r.where = append(r.where, "("+text+")")
		}
	}
	return r
}

func (t *Table) spellCondition(condition ir.Expr) (string, bool) {
	if t.time >= 0 && condition.ID() == ir.Predicate(ir.IsNotNull, t.schema.Columns.Ref(t.time)).ID() {
		return t.hasTime(), true
	}
	return t.spell(condition)
}

func (t *Table) timesOf(where []ir.Expr) remote.Times {
	if t.time < 0 {
		return remote.Always()
	}
	return remote.TimesOf(ir.AllOf(where...), t.schema.Columns.Ref(t.time))
}

// add adds a column to the result, and returns a reference to it.
func (r *request) add(sql string, t ir.Type) ir.Expr {
	if t.Kind == ir.Float32 { // so that it is rounded as one
		sql = "(" + sql + ")::float4"
	}
	r.columns = append(r.columns, "("+sql+")::"+sentAs(t))
	r.schema = append(r.schema, ir.Column{Type: t})
	return r.schema.Ref(len(r.schema) - 1)
}

func (r *request) addColumn(i int) ir.Expr {
	if why := r.table.Unfollowed(ir.Columns{i}); r.table.understands(i) == unknown {
		r.err = sqlstate.FeatureNotSupported.Errorf("table %s: %s", r.table.schema.Name, why)
	}
	return r.add(r.table.relation.columns[i].term(), r.table.schema.Columns[i].Type)
}

// Columns implements [remote.Request].
func (r *request) Columns() ir.Schema { return r.schema }

func (r *request) String() string { return r.within(r.times) }

// within returns the query for the rows of some times. Those are spelled out, since PostgreSQL finds
// them in an index, and would not derive them from conditions such as "a <= t AND t <= d AND (t < b OR c <= t)".
func (r *request) within(times remote.Times) string {
	return r.text(append([]string{r.table.timeCondition(times)}, r.where...))
}

func (r *request) text(where []string) string {
	text := "SELECT " + strings.Join(r.columns, ", ") + "\nFROM " + r.table.relation.Qualified
	if len(where) > 0 {
		text += "\nWHERE " + strings.Join(where, " AND ")
	}
	var keys []string
	for i := range r.keys {
		keys = append(keys, strconv.Itoa(i+1))
	}
	if len(keys) > 0 {
		text += "\nGROUP BY " + strings.Join(keys, ", ")
	}
	return text
}

// timeCondition returns the condition that a row's time is among some spans.
func (t *Table) timeCondition(times remote.Times) string {
	if t.time < 0 {
		return "true"
	}
	column := t.relation.columns[t.time].term()
	var choices []string
	for _, span := range times.Spans {
		bounds := []string{t.hasTime()}
		if span.First > -remote.Unbounded {
			bounds = []string{fmt.Sprintf("%s >= '%s'", column, pgtext.FormatTimestamp(span.First))}
		}
		if span.Last < remote.Unbounded {
			bounds = append(bounds, fmt.Sprintf("%s <= '%s'", column, pgtext.FormatTimestamp(span.Last)))
		}
		choices = append(choices, strings.Join(bounds, " AND "))
	}
	if times.Null {
		choices = append(choices, column+" IS NULL")
	}
	if len(choices) == 0 {
		return "false"
	}
	return "(" + strings.Join(choices, " OR ") + ")"
}

// hasTime returns the condition that a row's time is not NULL. Beside an OR of ranges, IS NOT NULL
// makes PostgreSQL 15 leave a default partition out.
func (t *Table) hasTime() string { return t.relation.columns[t.time].term() + " >= '-infinity'" }

// pieceRows is about how many rows one statement reads for a state, so that no snapshot is held for long.
const pieceRows = 500_000

// pieces cuts the whole blocks that some times touch into pieces. Without an index, each would scan the table.
func (t *Table) pieces(times remote.Times) []remote.Times {
	blocks := times.Panes(t.ledger.width)
	if t.time < 0 || !t.relation.columns[t.time].Leads {
		return []remote.Times{blocks}
	}
	counts := t.ledger.rowsByBlock(blocks)
	delete(counts, noTime)
	var pieces []remote.Times
	from, rows := -remote.Unbounded, int64(0)
	for _, block := range slices.Sorted(maps.Keys(counts)) {
		if rows >= pieceRows && block < remote.Unbounded {
			pieces = append(pieces, blocks.Intersect(remote.Between(from, block-1)))
			from, rows = block, 0
		}
		rows += counts[block]
	}
	pieces = append(pieces, blocks.Intersect(remote.Between(from, remote.Unbounded)))
	if blocks.Null {
		pieces = append(pieces, remote.Times{Null: true})
	}
	return pieces
}
