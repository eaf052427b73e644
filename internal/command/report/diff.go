package report

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
)

// Diff prints what changes from one plan to another: the totals, then the queries and states that differ.
func Diff(out io.Writer, before, after *planfile.Plan) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	served := func(p *planfile.Plan) string {
		n := len(slices.DeleteFunc(slices.Clone(p.Queries), func(q planfile.Query) bool { return q.Source != planfile.FromState }))
		return fmt.Sprint(n, " of ", len(p.Queries))
	}
	change := func(from, to float64) string {
		if from == 0 {
			return ""
		}
		return fmt.Sprintf("%+.1f%%", 100*(to/from-1))
	}
	fmt.Fprintln(w, "\tBEFORE\tAFTER\tCHANGE")
	fmt.Fprintf(w, "queries from states\t%s\t%s\t\n", served(before), served(after))
	fmt.Fprintf(w, "states\t%d\t%d\t%+d\n", len(before.States), len(after.States), len(after.States)-len(before.States))
	fmt.Fprintf(w, "memory\t%s\t%s\t%s\n", bytes(before.Bytes), bytes(after.Bytes), change(float64(before.Bytes), float64(after.Bytes)))
	fmt.Fprintf(w, "cost\t%s\t%s\t%s\n\n", cores(before.Cost.Total), cores(after.Cost.Total), change(before.Cost.Total, after.Cost.Total))

	how := func(q planfile.Query) string {
		return fmt.Sprintf("%s, %s, %s", q.Source, q.Guarantee, Duration(q.Seconds))
	}
	was := map[string]planfile.Query{}
	for _, q := range before.Queries {
		was[q.Name] = q
	}
	for _, q := range after.Queries {
		old, known := was[q.Name]
		switch delete(was, q.Name); {
		case !known:
			fmt.Fprintf(w, "+ query\t%s\t%s\t%s\n", cut(Plain(q.Name), 60), how(q), Plain(q.Reason))
		case old.Text != q.Text || old.Source != q.Source || old.Guarantee != q.Guarantee || old.Every != q.Every || old.Range != q.Range || old.Step != q.Step:
			fmt.Fprintf(w, "~ query\t%s\t%s; was %s\t%s\n", cut(Plain(q.Name), 60), how(q), how(old), Plain(q.Reason))
		}
	}
	for _, q := range before.Queries {
		if _, gone := was[q.Name]; gone {
			fmt.Fprintf(w, "- query\t%s\twas %s\t\n", cut(Plain(q.Name), 60), how(q))
		}
	}
	for _, s := range after.Skipped {
		if !slices.ContainsFunc(before.Skipped, func(old planfile.Skip) bool { return old.Name == s.Name && old.Text == s.Text }) {
			fmt.Fprintf(w, "! skipped\t%s\t\t%s\n", cut(Plain(s.File+" "+s.Name), 60), Plain(s.Reason))
		}
	}
	if err := w.Flush(); err != nil {
		return err
	}
	onlyIn(w, "+", after.States, before.States)
	onlyIn(w, "-", before.States, after.States)
	return w.Flush()
}

// onlyIn compares states by what they are, since their ids also depend on the upstream's address.
func onlyIn(w io.Writer, mark string, states, others []planfile.State) {
	key := func(s planfile.State) string {
		return fmt.Sprint(s.Kind, s.Feed == coverage.PushDown, s.Family, s.Definition, s.Step, s.Phase, s.Delay, s.Observed)
	}
	known := map[string]bool{}
	for _, s := range others {
		known[key(s)] = true
	}
	for _, s := range states {
		if !known[key(s)] {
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
}
