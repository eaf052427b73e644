package clickhouse

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/ir"
)

// timeColumn returns the column that panes are cut by, or -1.
func (t *Table) timeColumn() int {
	if timeline, ok := coverage.TimelineOf(ir.ScanAll(t.Schema)); ok {
		return timeline.Pane(time.Second).Columns()[0]
	}
	return -1
}

// statistics estimates from a sample, and from the ends of the time column. They only steer choices,
// so what cannot be had soon is left unknown.
func (t *Table) statistics(ctx context.Context, rows float64) ir.Stats {
	const sample, soon = 100_000, 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, soon)
	defer cancel()
	if rows == 0 {
		_ = t.source.each(ctx, "SELECT toFloat64(count()) FROM "+t.From.Name, func() {}, &rows)
	}
	stats, some := ir.Stats{Rows: rows}, chsql.Select{From: t.From, Tail: fmt.Sprint("\nLIMIT ", sample)}
	measures := []string{"count()"}
	for i, c := range t.From.Columns {
		name := chsql.Name(some.Alias(i))
		some.Columns, measures = append(some.Columns, c.SQL), append(measures, "uniq("+name+")", "count("+name+")")
	}
	var counts []uint64
	if t.source.each(ctx, "SELECT ["+strings.Join(measures, ", ")+"] FROM ("+some.String()+")", func() {}, &counts) != nil || len(counts) != len(measures) || counts[0] == 0 {
		return stats
	}
	seen := float64(counts[0])
	for i := range t.From.Columns {
		c := ir.ColumnStats{Distinct: float64(counts[1+2*i]), Nulls: rows * (1 - float64(counts[2+2*i])/seen)}
		if c.Distinct > seen/2 || i == t.timeColumn() { // such a column goes on having new values
			c.Distinct *= max(rows/seen, 1)
		}
		stats.Columns = append(stats.Columns, c)
	}
	if i := t.timeColumn(); i >= 0 {
		column := t.Schema.Columns[i]
		first, last := ir.Value{Type: column.Type}, ir.Value{Type: column.Type}
		end := func(fn string) string { // of the bare column, which ClickHouse may know from its parts
			return "ifNull(toUnixTimestamp64Micro(toDateTime64(" + fn + "(" + chsql.Name(column.Name) + "), 6)), toInt64(0))"
		}
		_ = t.source.each(ctx, "SELECT "+end("min")+", "+end("max")+" FROM "+t.From.Name, func() { stats.Columns[i].Min, stats.Columns[i].Max = &first, &last }, &first.Int, &last.Int)
	}
	return stats
}
