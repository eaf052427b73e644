package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
)

// Diff prints the totals of two plans, the settings that differ, and then the queries and states that do.
func Diff(out io.Writer, d *planfile.Diff) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	printChangedTotals(w, d)
	if d.Before.Guessed || d.After.Guessed {
		fmt.Fprintln(w, "Memory and cost are guesses, since a plan was made with no upstream to count series in. Give --upstream for real figures.")
	}
	if len(d.Settings) > 0 {
		fmt.Fprintln(w, "Settings differ, which may be the cause of what follows:")
	}
	for _, s := range d.Settings {
		fmt.Fprintf(w, "~ setting\t%s\t%s; was %s\t\n", Plain(s.Name), Plain(s.After), Plain(s.Before))
	}
	for _, q := range d.Queries {
		printChangedQuery(w, q)
	}
	for _, s := range d.Skipped {
		fmt.Fprintf(w, "! skipped\t%s\t\t%s\n", cut(Plain(s.File+" "+s.Name), 60), Plain(s.Reason))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	printChangedStates(w, "+", d.AddedStates)
	printChangedStates(w, "-", d.RemovedStates)
	return w.Flush()
}

func printChangedTotals(w io.Writer, d *planfile.Diff) {
	before, after := d.Before, d.After
	change := func(from, to float64) string {
		if from == 0 {
			return ""
		}
		return fmt.Sprintf("%+.1f%%", 100*(to/from-1))
	}
	fmt.Fprintln(w, "\tBEFORE\tAFTER\tCHANGE")
	fmt.Fprintf(w, "queries from states\t%d of %d\t%d of %d\t\n", before.Served, before.Queries, after.Served, after.Queries)
	fmt.Fprintf(w, "states\t%d\t%d\t%+d\n", before.States, after.States, after.States-before.States)
	fmt.Fprintf(w, "memory\t%s\t%s\t%s\n", bytes(before.Bytes), bytes(after.Bytes), change(float64(before.Bytes), float64(after.Bytes)))
	fmt.Fprintf(w, "cost\t%s\t%s\t%s\n\n", cores(before.Cost), cores(after.Cost), change(before.Cost, after.Cost))
}

func printChangedQuery(w io.Writer, q planfile.QueryChange) {
	how := func(q *planfile.Query) string {
		if q.Empty {
			return "no metric " + Plain(strings.Join(q.Missing, " or "))
		}
		return fmt.Sprintf("%s, %s, %s", q.Source, q.Guarantee, Duration(q.Seconds))
	}
	name := cut(Plain(q.Name), 60)
	switch {
	case q.Before == nil:
		fmt.Fprintf(w, "+ query\t%s\t%s\t%s\n", name, how(q.After), Plain(q.After.Reason))
	case q.After == nil:
		fmt.Fprintf(w, "- query\t%s\twas %s\t\n", name, how(q.Before))
	default:
		fmt.Fprintf(w, "~ query\t%s\t%s; was %s\t%s\n", name, how(q.After), how(q.Before), Plain(q.After.Reason))
	}
}

func printChangedStates(w io.Writer, mark string, states []planfile.State) {
	for _, s := range states {
		kind := string(s.Kind)
		if s.Step != 0 {
			kind += " of " + s.Step.String()
		}
		if s.Feed == coverage.PushDown {
			kind += ", pushed down"
		}
		fmt.Fprintf(w, "%s state\t%s\t%s\t%s\n", mark, kind, bytes(s.Bytes), Plain(s.Definition))
	}
}
