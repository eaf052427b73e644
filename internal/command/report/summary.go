package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/asapd/asapd/internal/planner/planfile"
)

// fewLines is the most that a list of the summary has.
const fewLines = 10

// Summary prints what a plan does for each dashboard, and what it costs. The queries are listed only if they are few.
func Summary(out io.Writer, p *planfile.Plan) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	printDashboards(w, p)
	printTotals(w, p)
	printRemedies(w, p)
	if len(p.Queries) <= 2*fewLines {
		printQueries(w, p, reasonWidth)
	}
	printMissing(w, p, fewLines)
	printSkipped(w, p, fewLines, reasonWidth)
	fmt.Fprintln(w, "\n--details lists every query and state, and asapd explain --panel NAME tells how one was planned.")
	return w.Flush()
}

// The widths at which the summary cuts names and reasons.
const titleWidth, nameWidth, reasonWidth = 56, 32, 80

func printDashboards(w io.Writer, p *planfile.Plan) {
	dashboards := p.Dashboards()
	if len(dashboards) == 0 {
		return
	}
	fmt.Fprintln(w, "DASHBOARD\tWAIT NOW\tWITH ASAPD\tPANELS SERVED\tMEMORY\tSLOWEST PANEL")
	for _, d := range dashboards {
		title := cut(Plain(d.Title), titleWidth)
		if d.Slowest == nil && d.Skipped > 0 {
			fmt.Fprintf(w, "%s\t-\t-\t0 of %d\t-\tskipped queries: %d\n", title, d.Panels, d.Skipped)
			continue
		}
		if d.Slowest == nil {
			fmt.Fprintf(w, "%s\t-\t-\t-\t-\tnone of its metrics exists\n", title)
			continue
		}
		slowest := cut(Plain(strings.TrimPrefix(d.Slowest.Name, d.Title+" / ")), nameWidth)
		if d.Slowest.Source != planfile.FromState {
			slowest += " (" + d.Slowest.Source + ")"
		}
		if d.Skipped > 0 {
			slowest += fmt.Sprintf("; skipped queries: %d", d.Skipped)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%d of %d\t%s\t%s\n", title, Duration(d.BaselineSeconds), Duration(d.Seconds), d.Served, d.Panels, bytes(d.Bytes), slowest)
	}
	fmt.Fprintln(w)
}

func printTotals(w io.Writer, p *planfile.Plan) {
	wholly, partly, withData := p.Served()
	fmt.Fprintf(w, "%d of %d queries are answered from states, and %d in part.", wholly, withData, partly)
	if empty := len(p.Queries) - withData; empty > 0 {
		fmt.Fprintf(w, " Not counted, since their metrics do not exist: %d.", empty)
	}
	fmt.Fprintf(w, "\nStates: %d, which take %s of the budget of %s.\n", len(p.States), bytes(p.Bytes), bytes(p.Budget))
	if withData > 0 {
		printCosts(w, p)
	} else if len(p.Queries) > 0 {
		fmt.Fprintln(w, "No query has data, so no gain can be estimated.")
	}
	for _, note := range p.Notes {
		fmt.Fprintln(w, Plain(note))
	}
}

func printCosts(w io.Writer, p *planfile.Plan) {
	if p.Load.UpstreamBefore > 0 {
		fmt.Fprintf(w, "With all of it open, the upstream's load goes from %s to %s. asapd's own is %s.\n",
			cores(p.Load.UpstreamBefore), cores(p.Load.Upstream), cores(p.Load.Here))
	} else {
		fmt.Fprintf(w, "The workload costs %s, and %s without states.\n", cores(p.Cost.Total), cores(p.Cost.Baseline))
	}
	if g := p.AtOnePercent; g.IsWorthAsking() {
		fmt.Fprintf(w, "At 1%% accuracy, %d queries would cost %s instead of %s, with %s of states instead of %s.\n",
			g.Queries, cores(g.Cost), cores(g.ExactCost), bytes(g.Bytes), bytes(g.ExactBytes))
	} else if p.Accuracy.Kind == "exact" {
		fmt.Fprintln(w, "An accuracy of 1% would buy nothing.")
	}
}

// printRemedies counts the queries that states do not wholly answer by the kind of reason, the most frequent first.
func printRemedies(w io.Writer, p *planfile.Plan) {
	counts := map[planfile.Remedy]int{}
	for _, q := range p.Queries {
		if q.Source != planfile.FromState && !q.Empty {
			counts[p.RemedyFor(&q)]++
		}
	}
	for _, s := range p.Skipped {
		counts[s.Remedy()]++
	}
	mostFirst := func(a, b planfile.Remedy) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a.Title, b.Title)) }
	if len(counts) > 0 {
		fmt.Fprintln(w, "\nNOT SERVED\tWHY, AND WHAT WOULD CHANGE THAT")
	}
	for _, remedy := range slices.SortedFunc(maps.Keys(counts), mostFirst) {
		fmt.Fprintf(w, "%d\t%s.\n\t%s\n", counts[remedy], remedy.Title, remedy.Advice)
	}
}

// printMissing lists the metrics that do not exist, those that the most panels read first.
func printMissing(w io.Writer, p *planfile.Plan, most int) {
	panels := map[string][]string{}
	for _, q := range p.Queries {
		panel := cmp.Or(q.Panel, q.Name)
		for _, metric := range q.Missing {
			if !slices.Contains(panels[metric], panel) {
				panels[metric] = append(panels[metric], panel)
			}
		}
	}
	metrics := slices.SortedFunc(maps.Keys(panels), func(a, b string) int { return cmp.Or(len(panels[b])-len(panels[a]), cmp.Compare(a, b)) })
	if len(metrics) > 0 {
		fmt.Fprintln(w, "\nMISSING METRIC\tREAD BY")
	}
	for _, metric := range metrics[:min(len(metrics), most)] {
		readers := Plain(strings.Join(panels[metric], "; "))
		if most == fewLines && len(panels[metric]) > 1 {
			readers = fmt.Sprintf("%s, and %d more", cut(Plain(panels[metric][0]), reasonWidth-fewLines), len(panels[metric])-1)
		}
		fmt.Fprintf(w, "%s\t%s\n", cut(Plain(metric), 60), readers)
	}
	printRest(w, len(metrics)-most)
}

func printSkipped(w io.Writer, p *planfile.Plan, most, width int) {
	if len(p.Skipped) > 0 {
		fmt.Fprintln(w, "\nSKIPPED\tWHY")
	}
	for _, s := range p.Skipped[:min(len(p.Skipped), most)] {
		name := s.File + " " + s.Name
		if most == fewLines {
			name = cmp.Or(s.Name, s.File)
		}
		fmt.Fprintf(w, "%s\t%s\n", cut(Plain(name), min(width*3/4, 100)), cut(Plain(s.Reason), width))
	}
	printRest(w, len(p.Skipped)-most)
}

func printRest(w io.Writer, n int) {
	if n > 0 {
		fmt.Fprintf(w, "and %d more\n", n)
	}
}
