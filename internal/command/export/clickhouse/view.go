package clickhouse

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
	source "github.com/asapd/asapd/internal/source/clickhouse"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
)

// view is a state in ClickHouse. Its Table is the plain view that gives the state's rows.
type view struct {
	chsql.Table
	state         *planfile.State
	store, feeder string       // the aggregating table and the materialized view
	partial       chsql.Select // what they hold, of raw rows. The first key is left for the mark
	order         []string     // of the store
	finished      []string     // the plain view's columns
}

// feeding is the dialect of a materialized view. One that threw would fail the INSERT into its table.
var feeding = chsql.Dialect{Near: true}

func (x *exporter) addView(state *planfile.State) error {
	if state.Kind != coverage.Table {
		return errors.New("it holds PromQL")
	}
	if tablestate.TableOf(state) == "" {
		return errors.New("it does not aggregate one table directly, and a materialized view sees only each insert into one")
	}
	def := state.Spec.Def.(*ir.Aggregate)
	b, err := x.baseOf(def.Input.(*ir.Scan).Table)
	if err != nil {
		return err
	}
	if b.remote != nil && b.remote.Engine != "MergeTree" {
		return fmt.Errorf("its table's engine is %s, and views are written only for a plain MergeTree, whose rows are one server's inserts", b.remote.Engine)
	} else if b.remote != nil {
		if b.remote.Deduplicates {
			return errors.New("its table has a non_replicated_deduplication_window, and a materialized view would count the repeated inserts that this drops")
		}
		if why := b.remote.Unfollowed(tablestate.ColumnsRead(def)[b.schema.Name]); why != "" {
			return errors.New(why)
		}
	}
	name := "asap_" + b.name + "_" + state.ID
	v := &view{Table: chsql.Table{Name: chsql.Name(name)}, state: state, store: chsql.Name(name + "_parts"), feeder: chsql.Name(name + "_feed")}
	if err := v.define(def, b.Table); err != nil {
		return err
	}
	x.views[state.ID], b.views = v, append(b.views, v)
	return nil
}

func (v *view) define(def *ir.Aggregate, from chsql.Table) error {
	scan := def.Input.(*ir.Scan)
	v.partial = chsql.Select{From: from, Columns: []string{""}, Keys: 1 + len(def.Keys)}
	for _, c := range ir.Conjuncts(scan.Where) {
		condition, err := feeding.Expr(c, from.Columns)
		if err != nil {
			return err
		}
		v.partial.Where = append(v.partial.Where, condition.SQL)
	}
	var row []chsql.Term
	for _, c := range scan.Columns {
		row = append(row, from.Columns[c])
	}
	stored := func(text string) string {
		if !slices.Contains(v.partial.Columns[min(v.partial.Keys, len(v.partial.Columns)):], text) {
			v.partial.Columns = append(v.partial.Columns, text)
			return chsql.Name(v.partial.Alias(len(v.partial.Columns) - 1))
		}
		return chsql.Name(v.partial.Alias(slices.Index(v.partial.Columns, text)))
	}
	show := func(t chsql.Term, text, name string) {
		v.finished, v.Columns = append(v.finished, text+" AS "+chsql.Name(name)), append(v.Columns, t.Stored(name))
	}
	pane, _ := tablestate.PaneKey(v.state)
	for i, k := range def.Keys {
		key, err := feeding.GroupKey(k, row)
		if err != nil {
			return err
		}
		column := stored(key.Native())
		if show(key, column, fmt.Sprint("key", i+1)); i == pane {
			v.order = slices.Insert(v.order, 0, column)
		} else {
			v.order = append(v.order, column)
		}
	}
	for i, m := range def.Measures {
		value, err := feeding.StoredMeasure(m, row, func(fn string, args ...string) string {
			return fn + "Merge(" + stored(fn+"State("+strings.Join(args, ", ")+")") + ")"
		})
		if err != nil {
			return err
		}
		show(value, value.Native(), fmt.Sprint("value", i+1))
	}
	return nil
}

// rowsMarked returns the query that aggregates the rows which have one value of the mark.
func (v *view) rowsMarked(mark, value string) string {
	s := v.partial
	s.Columns, s.Where = append([]string{mark}, s.Columns[1:]...), append([]string{mark + " = " + value}, s.Where...)
	return "\n" + s.String()
}

func (v *view) create(out *script, mark string) {
	marked, groupBy := chsql.Name(v.partial.Alias(0)), ""
	if len(v.order) > 0 {
		groupBy = " GROUP BY " + strings.Join(v.order, ", ")
	}
	out.section("State " + v.state.ID + " (" + v.state.Family + "): " + v.state.Definition)
	out.statement("CREATE TABLE", v.store, "ENGINE = AggregatingMergeTree PARTITION BY", marked, "ORDER BY ("+strings.Join(append(slices.Clip(v.order), marked), ", ")+")",
		"SETTINGS allow_nullable_key = 1 EMPTY AS"+v.rowsMarked(mark, "1"))
	out.statement("CREATE MATERIALIZED VIEW", v.feeder, "TO", v.store, "AS"+v.rowsMarked(mark, "1"))
	out.statement("CREATE VIEW", v.Name, "AS\nSELECT", strings.Join(v.finished, ", ")+"\nFROM", v.store+groupBy)
}

func (v *view) backfill(out *script, mark string) {
	out.section("Backfill " + v.state.ID + ". These two statements can be repeated.")
	out.statement("ALTER TABLE", v.store, "DROP PARTITION 0 SETTINGS max_partition_size_to_drop = 0")
	out.statement("INSERT INTO", v.store+v.rowsMarked(mark, "0")+"\n"+source.Settings())
}
