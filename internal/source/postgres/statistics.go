package postgres

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/asapd/asapd/internal/engine/keys"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// knownRows returns the table's size as far as it is known without reading it, or 0.
func (t *Table) knownRows() (rows float64) {
	if t.ledger != nil {
		return float64(t.ledger.rowsIn(remote.Always()))
	}
	for _, p := range t.relation.parts {
		if p.Stores && !t.relation.IsView {
			rows += max(p.Rows, 0)
		}
	}
	return rows
}

// The most that a sample has.
const sampleRows, sampleBytes = 16_000, 4 << 20

// statistics estimates from a sample, and from the ends of the time column. They only steer choices,
// so what cannot be had soon is left unknown.
func (t *Table) statistics(ctx context.Context, conn *pgx.Conn, rows float64) ir.Stats {
	const soon = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, soon)
	defer cancel()
	if rows < sampleRows { // it may never have been analyzed
		_ = conn.QueryRow(ctx, "SELECT count(*)::float8 FROM "+t.relation.Qualified).Scan(&rows)
	}
	stats := ir.Stats{Rows: rows}
	sample := t.sample(ctx, conn, rows)
	if sample.Rows == 0 {
		return stats
	}
	for _, values := range sample.Columns {
		seen := keys.NewTable([]vector.Kind{values.Kind()})
		present := 0.0
		for row := range sample.Rows {
			seen.Insert([]*vector.Vector{values.Slice(row, row+1)}, 1)
			present += float64(vector.Bit(!values.IsNull(row)))
		}
		share := present / float64(sample.Rows)
		distinct := distinctAmong(rows*share, present, min(float64(seen.Len()), present))
		stats.Columns = append(stats.Columns, ir.ColumnStats{Distinct: distinct, Nulls: rows * (1 - share), Sample: values})
	}
	if t.time >= 0 {
		t.addTimeStatistics(ctx, conn, &stats.Columns[t.time], rows-stats.Columns[t.time].Nulls)
	}
	return stats
}

// sample returns some rows from all over a table, or the first of a view. A column of an unknown type has only NULLs.
func (t *Table) sample(ctx context.Context, conn *pgx.Conn, rows float64) *vector.Batch {
	r := t.request(nil)
	for i, c := range t.schema.Columns {
		if t.understands(i) == unknown {
			r.add("NULL", c.Type)
		} else {
			r.addColumn(i)
		}
	}
	from := t.relation.Qualified
	if !t.relation.IsView && !t.hashesContents() && rows > sampleRows {
		from += fmt.Sprintf(" TABLESAMPLE SYSTEM (%f) REPEATABLE (0)", 100*sampleRows/rows)
	}
	if t.time >= 0 {
		from += " WHERE isfinite(" + t.relation.columns[t.time].term() + ") IS NOT FALSE"
	}
	sample := &vector.Batch{}
	room := int64(sampleBytes)
	query := fmt.Sprintf("SELECT %s FROM %s LIMIT %d", strings.Join(r.columns, ", "), from, sampleRows)
	_ = copyRows(ctx, conn, query, r.schema, func(b *vector.Batch) error { // what has come until it fails will do
		if room > 0 {
			room -= sample.Append(b)
		}
		return nil
	})
	return sample
}

func (t *Table) addTimeStatistics(ctx context.Context, conn *pgx.Conn, stats *ir.ColumnStats, distinct float64) {
	stats.Distinct = max(stats.Distinct, distinct) // it goes on having new values
	var first, last time.Time
	query := fmt.Sprintf("SELECT min(%[1]s), max(%[1]s) FROM %[2]s WHERE %[1]s > '-infinity' AND %[1]s < 'infinity'", t.relation.columns[t.time].term(), t.relation.Qualified)
	if conn.QueryRow(ctx, query).Scan(&first, &last) == nil {
		typ := t.schema.Columns[t.time].Type
		stats.Min = &ir.Value{Type: typ, Int: first.UnixMicro()}
		stats.Max = &ir.Value{Type: typ, Int: last.UnixMicro()}
	}
}

// distinctAmong returns how many equally likely values a column of some rows has, given how many a sample showed.
func distinctAmong(rows, sampled, seen float64) float64 {
	values := seen
	for values < rows && -values*math.Expm1(-sampled/values) < seen-0.5 {
		values *= 1.1
	}
	return min(values, max(rows, seen))
}
