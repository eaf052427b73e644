package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/ir"
)

func dotText(lines ...string) string {
	for i, line := range lines {
		lines[i] = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(cut(Plain(line), 120))
	}
	return `"` + strings.Join(lines, `\n`) + `"`
}

// Dot prints an explanation's last stage for Graphviz: the queries and their states, or their plans
// with each shared node drawn once.
func Dot(out io.Writer, x *planner.Explanation) error {
	w := bufio.NewWriter(out)
	fmt.Fprintln(w, "digraph asapd {\n  node [shape=box, fontname=\"monospace\"];")
	states := x.States
	if x.Plan != nil {
		states = x.Plan.States
		for i, q := range x.Plan.Queries {
			fmt.Fprintf(w, "  q%d [label=%s, shape=note];\n", i, dotText(q.Name, q.Source))
			for _, s := range q.States {
				fmt.Fprintf(w, "  q%d -> %s;\n", i, s)
			}
		}
	} else {
		dotPlans(w, x.Queries)
	}
	for _, s := range states {
		fmt.Fprintf(w, "  %s [label=%s];\n", s.ID, dotText(s.Definition, fmt.Sprint(s.Kind, ", ", bytes(s.Bytes))))
		for _, read := range s.Reads {
			fmt.Fprintf(w, "  %s -> %s;\n", s.ID, read)
		}
	}
	fmt.Fprintln(w, "}")
	return w.Flush()
}

func dotPlans(w io.Writer, queries []planner.Explained) {
	drawn, printer, roots := map[ir.ID]bool{}, ir.NewPrinter(), 0
	draw := func(title string, t planner.Tree) {
		if t.Root == nil {
			return
		}
		roots++
		fmt.Fprintf(w, "  q%d [label=%s, shape=note];\n  q%[1]d -> n%[3]s;\n", roots, dotText(title), t.Root.ID())
		ir.Walk(t.Root, func(n ir.Node) {
			if !drawn[n.ID()] {
				drawn[n.ID()] = true
				fmt.Fprintf(w, "  n%s [label=%s];\n", n.ID(), dotText(printer.Line(n)))
				for _, in := range n.Inputs() {
					fmt.Fprintf(w, "  n%s -> n%s;\n", n.ID(), in.ID())
				}
			}
		})
	}
	for _, q := range queries {
		draw(q.Name, q.Lowered)
		draw(q.Name, q.Normalized)
		for _, c := range q.Candidates {
			draw(q.Name+" "+c.ID, c.Plan)
		}
	}
}
