// Package report prints plans and results for a terminal.
package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/stage3"
)

// Plain returns a user's text on one line, with nothing in it that a terminal would obey.
func Plain(text string) string {
	var out strings.Builder
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func bytes(n int64) string { return stage3.FormatBytes(float64(n)) }

// Duration returns seconds with three digits.
func Duration(seconds float64) string { return stage3.FormatSeconds(seconds) }

// Times returns a speed-up.
func Times(ratio float64) string {
	if ratio < 10 {
		return fmt.Sprintf("%.1f×", ratio)
	}
	return fmt.Sprintf("%.0f×", ratio)
}

// speedUp claims nothing for a forwarded query, whatever the cost model makes of its two routes.
func speedUp(q planfile.Query) string {
	if q.Source == planfile.FromUpstream || q.Empty {
		return "-"
	}
	return Times(q.SpeedUp)
}

// cheaper rounds the search's gap up, since it is a bound.
func cheaper(gap float64) string {
	if gap <= 0 {
		return "cheaper"
	}
	return fmt.Sprintf("more than %.1f%% cheaper", math.Ceil(1000*gap)/10)
}

func cores(share float64) string { return fmt.Sprintf("%.3g%% of a core", 100*share) }

// Plan prints a plan whole: its dashboards, its queries, its states, and what it skipped. With
// candidates, it also says why each candidate of each query won or lost.
func Plan(out io.Writer, p *planfile.Plan, candidates bool) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	printDashboards(w, p)
	printTotals(w, p)
	fmt.Fprintf(w, "No choice of candidates is %s.\n", cheaper(p.Cost.Gap))
	printRemedies(w, p)
	printQueries(w, p, math.MaxInt16)
	States(w, p.States)
	for _, q := range p.Queries {
		if candidates && len(q.Rewrites) > 0 {
			printRewrites(w, q)
		}
		if candidates && len(q.Candidates) > 0 {
			printCandidates(w, q)
		}
	}
	printMissing(w, p, math.MaxInt)
	printSkipped(w, p, math.MaxInt, math.MaxInt16)
	return w.Flush()
}

func printQueries(w io.Writer, p *planfile.Plan, width int) {
	if len(p.Queries) > 0 {
		fmt.Fprintln(w, "\nQUERY\tSOURCE\tGUARANTEE\tEXPECTED\tSPEED-UP\tSTATES, OR WHY NOT")
	}
	for _, q := range p.Queries {
		if q.Empty {
			q.Reason = "(its metrics do not exist)"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", cut(Plain(q.Name), 60), q.Source, q.Guarantee, Duration(q.Seconds), speedUp(q),
			cut(Plain(strings.Join(q.States, " ")+" "+q.Reason+" "+whyExact(q)), 2*width))
	}
}

// States prints a table of states, with tabs between its columns.
func States(w io.Writer, states []planfile.State) {
	if len(states) > 0 {
		fmt.Fprintln(w, "\nSTATE\tKIND\tFEED\tFAMILY\tSTEP\tKEPT\tROWS\tBYTES\tUPKEEP\tDEFINITION")
	}
	for _, s := range states {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%d\t%s\t%s/s\t%s\n", s.ID, s.Kind, s.Feed, s.Family, strings.TrimPrefix(s.Step.String(), "0s"),
			strings.TrimPrefix(s.Retention.String(), "0s"), s.Rows, bytes(s.Bytes), Duration(s.Upkeep), Plain(s.Definition))
	}
}

func whyExact(q planfile.Query) string {
	if q.WhyExact == "" {
		return ""
	}
	return "(exact, because " + Plain(q.WhyExact) + ")"
}

func printRewrites(w io.Writer, q planfile.Query) {
	fmt.Fprintf(w, "\nRewrites of %s:\n", Plain(q.Name))
	for _, r := range q.Rewrites {
		verdict := "lost"
		if r.ID == q.Candidate {
			verdict = "won"
		}
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n", r.ID, Duration(r.Cost), verdict, cmp.Or(strings.Join(r.Rules, ", "), "as normalized"))
	}
}

func printCandidates(w io.Writer, q planfile.Query) {
	fmt.Fprintf(w, "\nCandidates for %s, which takes %s without states:\n", Plain(q.Name), Duration(q.BaselineSeconds))
	for _, c := range q.Candidates {
		verdict := "lost: " + c.Reason
		if c.Chosen {
			verdict = "chosen"
		}
		fmt.Fprintf(w, "  %s\n      %s, %s by %s, %s; answer %s, upkeep %s/s, %s\n      %s\n", Plain(c.Definition), strings.TrimSpace(c.Feed+" "+c.Kind), c.Family, strings.Join(c.Rules, ", "),
			c.Guarantee, Duration(c.Seconds), Duration(c.Upkeep), bytes(c.Bytes), verdict)
	}
	if q.CandidatesLeftOut > 0 {
		fmt.Fprintf(w, "  and %d more, which are not listed\n", q.CandidatesLeftOut)
	}
}

func cut(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return text
}
