// Package postgres writes the exact states of a plan as materialized views of the PostgreSQL whose tables they read.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/asapd/asapd/internal/command/export"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
)

const preamble = `-- Written by asapd. Running it again replaces the views. PostgreSQL does not keep them current:
-- refresh each as often as its readers need, with the statement that stands above it.
BEGIN;
SET LOCAL TimeZone = 'UTC';
SET LOCAL standard_conforming_strings = on;
`

// Export is an [export.Target].
func Export(_ context.Context, in export.Input) (export.Output, error) {
	if in.Database.Postgres == nil {
		return export.Output{}, errors.New("an export to postgres needs --postgres, to find the tables")
	}
	var out export.Output
	var views strings.Builder
	for i := range in.Plan.States {
		state := &in.Plan.States[i]
		left, err := writeView(&views, in, state)
		if err != nil {
			left = []string{err.Error()}
		}
		for _, reason := range left {
			out.Omitted = append(out.Omitted, export.Omission{Kind: "state", Name: state.ID, Reason: reason})
		}
	}
	text := preamble
	for _, omitted := range out.Omitted {
		text += comment("Not exported: " + omitted.String())
	}
	out.Text = []byte(text + views.String() + "\nCOMMIT;\n")
	return out, nil
}

func comment(text string) string {
	return "-- " + strings.Join(strings.Fields(report.Plain(text)), " ") + "\n"
}

// writeView writes a state's keys and its exact measures, and says which measures it leaves out.
func writeView(out *strings.Builder, in export.Input, state *planfile.State) (left []string, _ error) {
	table := in.Database.PostgresTable(tablestate.TableOf(state))
	if table == nil {
		return nil, errors.New("it does not aggregate one table of PostgreSQL")
	}
	def := *state.Spec.Def.(*ir.Aggregate)
	inputs := ir.NewPrinter().Names(def.Input)
	all := def.Measures
	def.Measures = nil
	for _, m := range all {
		if table.Computes(def.Input.(*ir.Scan), m) {
			def.Measures = append(def.Measures, m)
		} else {
			left = append(left, "PostgreSQL has no aggregate that merges as "+ir.FormatMeasure(m, inputs)+" does")
		}
	}
	if len(def.Measures) == 0 && len(all) > 0 {
		return left, nil
	}
	query, err := table.Query(&def)
	if err != nil {
		return nil, err
	}
	name := pgx.Identifier{"asapd_" + state.ID}.Sanitize()
	var keys, columns []string
	fmt.Fprint(out, "\n", comment("For "+strings.Join(state.Consumers, ", ")))
	for i, key := range def.Keys {
		keys = append(keys, fmt.Sprint("key_", i+1))
		fmt.Fprint(out, comment(keys[i]+" is "+ir.FormatExpr(key, inputs)))
	}
	for i, m := range def.Measures {
		columns = append(columns, fmt.Sprint(m.Fn.Name, "_", i+1))
		fmt.Fprint(out, comment(columns[i]+" is "+ir.FormatMeasure(m, inputs)+", and merges by "+m.Fn.RollUp.Name))
	}
	fmt.Fprint(out, comment("REFRESH MATERIALIZED VIEW "+name+";"))
	fmt.Fprintf(out, "DROP MATERIALIZED VIEW IF EXISTS %s;\n", name)
	fmt.Fprintf(out, "CREATE MATERIALIZED VIEW %s (%s) AS\n%s;\n", name, strings.Join(append(keys, columns...), ", "), query)
	if len(keys) > 0 { // which also lets it be refreshed concurrently
		fmt.Fprintf(out, "CREATE UNIQUE INDEX ON %s (%s);\n", name, strings.Join(keys, ", "))
	}
	return left, nil
}
