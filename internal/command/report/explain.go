package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/ir"
)

func tree(w io.Writer, title string, t planner.Tree) {
	if t.Root == nil {
		return
	}
	fmt.Fprintln(w, title)
	for line := range strings.Lines(ir.Format(t.Root)) {
		fmt.Fprintf(w, "  %s%s\n", line[:len(line)-len(strings.TrimLeft(line, " "))], Plain(line))
	}
}

// Explanation prints each stage that an explanation has.
func Explanation(out io.Writer, x *planner.Explanation) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, q := range x.Queries {
		if q.Lowered.Root == nil && q.Normalized.Root == nil && q.Candidates == nil {
			continue
		}
		fmt.Fprintf(w, "== %s: %s\n", Plain(q.Name), Plain(q.Text))
		tree(w, "\nLowered", q.Lowered)
		tree(w, strings.TrimSuffix("\nNormalized by "+strings.Join(q.Applied, ", "), " by "), q.Normalized)
		for _, c := range q.Candidates {
			tree(w, strings.TrimSuffix(fmt.Sprintf("\nCandidate %s, %s, by %s", c.ID, c.Guarantee, strings.Join(c.Rules, ", ")), ", by "), c.Plan)
		}
		if len(q.Declined) > 0 {
			fmt.Fprintln(w, "\nDeclined")
		}
		for _, d := range q.Declined {
			fmt.Fprintf(w, "  %s\t%s\n", d.Rule, Plain(d.Reason))
		}
		if q.Cut != "" {
			fmt.Fprintln(w, "\nThe search was cut:", q.Cut)
		}
		fmt.Fprintln(w)
	}
	if x.States != nil {
		fmt.Fprintf(w, "== Pass 2: %d candidate states\n", len(x.States))
		States(w, x.States)
		fmt.Fprintln(w)
	}
	if x.Plan == nil {
		for _, s := range x.Skipped {
			fmt.Fprintf(w, "Skipped %s: %s\n", Plain(s.File+" "+s.Name), Plain(s.Reason))
		}
		return w.Flush()
	}
	fmt.Fprint(w, "== Stage 3\n\n")
	if err := w.Flush(); err != nil {
		return err
	}
	if err := Plan(out, &x.Plan.Plan, true); err != nil {
		return err
	}
	for _, sent := range x.Sent {
		fmt.Fprintf(w, "\nSent to %s for %s:\n", sent.Server, Plain(sent.For))
		for line := range strings.SplitSeq(sent.Query, "\n") {
			fmt.Fprintln(w, " ", Plain(line))
		}
	}
	return w.Flush()
}
