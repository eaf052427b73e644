// Package clickhouse writes a plan as a script for ClickHouse: an aggregating table, a materialized view
// and a backfill for each state, and the queries rewritten to read them.
package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/command/export"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// exporter is one export.
type exporter struct {
	export.Input
	bases   []*base
	views   map[string]*view // by their state's id
	omitted []export.Omission
}

// Export is an [export.Target].
func Export(_ context.Context, in export.Input) (export.Output, error) {
	x := &exporter{Input: in, views: map[string]*view{}}
	for i := range in.Plan.States {
		state := &in.Plan.States[i]
		if err := x.addView(state); err != nil {
			x.omitted = append(x.omitted, export.Omission{Kind: "state", Name: state.ID, Reason: err.Error()})
		}
	}
	var queries, out script
	for _, q := range in.Plan.Queries {
		if err := x.rewrite(q, &queries); err != nil {
			x.omitted = append(x.omitted, export.Omission{Kind: "query", Name: q.Name, Reason: err.Error()})
		}
	}
	out.comment("Written by asapd. Run it in the database of the tables, and stop at the first error.")
	out.comment("Inserts may go on meanwhile. Running it again from the top starts afresh.")
	for _, omitted := range x.omitted {
		out.comment("Not exported: " + omitted.String())
	}
	for _, b := range x.bases {
		b.write(&out)
	}
	return export.Output{Text: []byte(out.String() + queries.String()), Omitted: x.omitted}, nil
}

// script is statements, each of which ends at the only semicolon in it.
type script struct{ strings.Builder }

func (s *script) comment(text string) {
	fmt.Fprintln(s, "--", strings.ReplaceAll(strings.Join(strings.Fields(report.Plain(text)), " "), ";", ","))
}

func (s *script) section(text string) {
	fmt.Fprintln(s)
	s.comment(text)
}

func (s *script) statement(parts ...string) { fmt.Fprintln(s, strings.Join(parts, " ")+";") }

// rewrite adds a query that reads the exported states where it can, and the tables where it cannot.
func (x *exporter) rewrite(q planfile.Query, out *script) error {
	i := slices.IndexFunc(x.Workload.Queries, func(asked workload.Query) bool { return asked.Name == q.Name })
	if q.Language == string(workload.PromQL) || i < 0 {
		return errors.New("it is PromQL")
	}
	lowered, err := x.Planner.Lower(x.Workload.Queries[i], cmp.Or(q.Asked, q.Text))
	if err != nil {
		return err
	}
	exported := func(state *planfile.State, _ []coverage.Assumption) bool { return x.views[state.ID] != nil }
	for _, exact := range []bool{false, true} { // where estimates cannot be used, the exact plan may still be written
		route := x.Plan.Router().Route(lowered.Root, coverage.Grid{}, exact, exported)
		var text string
		if text, err = (chsql.Dialect{Throws: true, Near: true}).Query(ir.Query{Root: route.Plan, Names: distinct(lowered.Names)}, x.leaf); err != nil {
			continue
		}
		from := "the table alone"
		if len(route.States) > 0 {
			var ids []string
			for _, state := range route.States {
				ids = append(ids, state.ID)
			}
			from = strings.Join(ids, ", ")
		}
		out.section(fmt.Sprintf("Query %s: from %s (%s)", q.Name, from, route.Guarantee))
		out.statement(text)
		return nil
	}
	return err
}

// distinct numbers the names that are taken, since ClickHouse wants each once.
func distinct(names []string) (out []string) {
	for _, name := range names {
		free := name
		for n := 2; free == "" || slices.Contains(out, free); n++ {
			free = fmt.Sprint(name, "_", n)
		}
		out = append(out, free)
	}
	return out
}

func (x *exporter) leaf(n ir.Node) (chsql.Table, error) {
	if read, ok := n.(*ir.ReadState); ok {
		return x.views[read.State].Table, nil
	}
	b, err := x.baseOf(n.(*ir.Scan).Table)
	if err != nil {
		return chsql.Table{}, err
	}
	return b.Table, nil
}
