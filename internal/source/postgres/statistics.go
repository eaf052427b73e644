package postgres

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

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

// statistics estimates from a sample, and from the ends of the time column. They only steer choices,
// so what cannot be had soon is left unknown.
func (t *Table) statistics(ctx context.Context, conn *pgx.Conn, rows float64) ir.Stats {
	const sample, soon = 20_000, 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, soon)
	defer cancel()
	from := t.relation.Qualified
	if rows < sample { // it may never have been analyzed
		_ = conn.QueryRow(ctx, "SELECT count(*)::float8 FROM "+from).Scan(&rows)
	}
	stats := ir.Stats{Rows: rows}
	measures := []string{"count(*)"}
	for _, c := range t.relation.columns {
		measures = append(measures, fmt.Sprintf("count(DISTINCT hashtextextended(%[1]s::text COLLATE \"C\", 0)), count(%[1]s)", c.term()))
	}
	var counts []float64
	query := fmt.Sprintf("SELECT ARRAY[%s]::float8[] FROM (SELECT * FROM %s LIMIT %d) t", strings.Join(measures, ", "), from, sample)
	if conn.QueryRow(ctx, query).Scan(&counts) != nil || counts[0] == 0 {
		return stats
	}
	for i := range t.relation.columns {
		distinct, present := counts[1+2*i], counts[2+2*i]
		share := present / counts[0]
		stats.Columns = append(stats.Columns, ir.ColumnStats{Distinct: distinctAmong(rows*share, present, distinct), Nulls: rows * (1 - share)})
	}
	if t.time >= 0 {
		t.addTimeStatistics(ctx, conn, &stats.Columns[t.time], rows*counts[1+2*t.time]/counts[0])
	}
	return stats
}

func (t *Table) addTimeStatistics(ctx context.Context, conn *pgx.Conn, stats *ir.ColumnStats, distinct float64) {
	stats.Distinct = max(stats.Distinct, distinct) // it goes on having new values
	var first, last time.Time
	query := fmt.Sprintf("SELECT min(%[1]s), max(%[1]s) FROM %s", t.relation.columns[t.time].term(), t.relation.Qualified)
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
