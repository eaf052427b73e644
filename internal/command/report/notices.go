package report

import (
	"fmt"
	"io"
)

// Notice says why something was left out, or failed.
type Notice struct{ Subject, Reason string }

// Notices prints a line for each notice, after a prefix. More than a few with the same reason share one line.
func Notices(out io.Writer, prefix string, notices []Notice) {
	const few = 3
	counts := map[string]int{}
	for _, n := range notices {
		counts[n.Reason]++
	}
	summarized := map[string]bool{}
	for _, n := range notices {
		if summarized[n.Reason] {
			continue
		}
		if counts[n.Reason] > few {
			summarized[n.Reason] = true
			n.Subject += fmt.Sprintf(", and %d more", counts[n.Reason]-1)
		}
		fmt.Fprintln(out, prefix+Plain(n.Subject+": "+n.Reason))
	}
}
