package coverage

import (
	"slices"
	"time"

	"github.com/asapd/asapd/internal/logic"
	"github.com/asapd/asapd/ir"
)

const (
	// LongWindow is the widest window that a step state is computed over from raw samples alone.
	LongWindow = 2 * time.Hour
	// minDelay is the least offset for which a head trails the present instead of reaching up to it.
	minDelay = 10 * time.Minute
)

func head(scan ir.Node, newest, oldest time.Duration) *State {
	if newest < minDelay {
		newest = 0
	}
	return &State{Kind: Head, Def: scan, Delay: newest, Retention: max(oldest-newest, 0), Origin: "KeepRawHead"}
}

// HeadFor returns the head that a Sample of a scan needs for the instants from newest to oldest ago.
func HeadFor(n *ir.Sample, newest, oldest, lookback time.Duration) *State {
	before, _ := n.Extent(lookback)
	return head(n.Input, newest+n.Offset, oldest+n.Offset+before)
}

// PanesFor returns the pane state that serves a Sample of a scan back to an age, or nil if its
// window is too short or its function does not merge.
func PanesFor(n *ir.Sample, oldest time.Duration) *State {
	const perWindow = 64 // more panes cost bytes; fewer leave longer edges to read raw
	width := 5 * time.Minute
	for _, w := range []time.Duration{15 * time.Minute, time.Hour} {
		if n.Range >= perWindow*w {
			width = w
		}
	}
	if !n.Fn.Mergeable || n.Range < time.Hour {
		return nil
	}
	return &State{Kind: Panes, Def: n.Input, Step: width, Retention: oldest + max(n.Offset, 0) + n.Range, Origin: "ComposeWindowFromPanes"}
}

// QuantilePanesFor is [PanesFor] for a quantile. A sketch takes as much as about an hour of samples, so its
// panes are wider: the panes and the raw edges together are least where the width grows with the window's root.
func QuantilePanesFor(n *ir.Sample, oldest time.Duration, sketch ir.Sketch) *State {
	const windowPerSquareHour = 6 // hours
	if !n.IsQuantile() || n.Range.Hours() < windowPerSquareHour {
		return nil
	}
	var width time.Duration
	for _, hours := range []float64{1, 2, 4, 6, 12} {
		if n.Range.Hours() >= hours*hours*windowPerSquareHour {
			width = time.Duration(hours) * time.Hour
		}
	}
	retention := oldest + max(n.Offset, 0) + n.Range
	return &State{Kind: Panes, Def: n.Input, Sketch: sketch, Step: width, Retention: retention, Origin: "ComposeWindowFromPanes"}
}

// Edges returns the heads that hold the raw samples at both ends of a window over panes, for the
// instants from newest to oldest ago.
func Edges(n *ir.Sample, panes *State, newest, oldest time.Duration) []*State {
	newest, oldest = newest+n.Offset, oldest+n.Offset
	return []*State{
		head(panes.Def, newest, oldest+panes.Step),
		head(panes.Def, newest+n.Range-panes.Step, oldest+n.Range),
	}
}

// Needs returns the states that keeping a state current reads.
func Needs(s *State, lookback time.Duration) (needs []*State) {
	if s.Kind == Panes {
		return []*State{head(s.Def, 0, s.Step)}
	}
	if s.Kind != Steps || s.Feed == PushDown {
		return nil
	}
	EachSample(s.Def, func(n *ir.Sample, newest, oldest time.Duration) {
		if panes := PanesFor(n, oldest+s.Retention); panes != nil && n.Range > LongWindow {
			panes.Retention += max(0, s.Step-panes.Step) // each state is kept for one of its own steps more
			needs = slices.Concat(needs, []*State{panes}, Needs(panes, lookback), Edges(n, panes, newest, oldest))
		} else {
			needs = append(needs, HeadFor(n, newest, oldest, lookback))
		}
	})
	return needs
}

// EachSample visits the Samples of scans in a plan, with how long before the plan's own instant
// their newest and oldest instants lie.
func EachSample(root ir.Node, visit func(n *ir.Sample, newest, oldest time.Duration)) {
	type place struct {
		node           ir.ID
		newest, oldest time.Duration
	}
	seen := map[place]bool{}
	var walk func(n ir.Node, newest, oldest time.Duration)
	walk = func(n ir.Node, newest, oldest time.Duration) {
		if seen[place{n.ID(), newest, oldest}] {
			return
		}
		seen[place{n.ID(), newest, oldest}] = true
		sample, isSample := n.(*ir.Sample)
		for i, in := range n.Inputs() {
			switch _, isScan := in.(*ir.Scan); {
			case isSample && isScan:
				visit(sample, newest, oldest)
			case isSample && i == 0:
				walk(in, newest+sample.Offset, oldest+sample.Offset+sample.Range)
			default:
				walk(in, newest, oldest)
			}
		}
	}
	walk(root, 0, 0)
}

// Consolidate merges the states that differ only in retention, and drops each head and pane state
// whose samples a wider one holds too. It keeps the order, and changes none of its arguments.
func Consolidate(states []*State) []*State {
	var all []*State
	byKey := map[string]*State{}
	for _, s := range states {
		if same := byKey[s.Key()]; same != nil {
			same.Retention = max(same.Retention, s.Retention)
			continue
		}
		c := *s
		byKey[s.Key()], all = &c, append(all, &c)
	}
	byMetric := map[string][]*State{}
	for _, s := range all {
		if scan, ok := s.Def.(*ir.Scan); ok {
			byMetric[scan.Table.Name] = append(byMetric[scan.Table.Name], s)
		}
	}
	dropped := map[*State]bool{}
	return slices.DeleteFunc(all, func(s *State) bool {
		scan, ok := s.Def.(*ir.Scan)
		dropped[s] = ok && slices.ContainsFunc(byMetric[scan.Table.Name], func(wide *State) bool {
			return wide != s && !dropped[wide] && wide.Kind == s.Kind && wide.Step == s.Step && wide.Sketch == s.Sketch && wide.Delay <= s.Delay &&
				wide.Delay+wide.Retention >= s.Delay+s.Retention && ScanContains(wide.Def, scan)
		})
		return dropped[s]
	})
}

// ScanContains reports whether wide is a scan that has all the rows of another.
func ScanContains(wide ir.Node, scan *ir.Scan) bool {
	w, ok := wide.(*ir.Scan)
	return ok && w.Table.Name == scan.Table.Name && logic.Selection(ir.Conjuncts(w.Where)).Contains(ir.Conjuncts(scan.Where))
}

// CommonScan returns the scan with only the conditions that all of some scans of one metric have.
func CommonScan(scans []*ir.Scan) *ir.Scan {
	common := ir.Conjuncts(scans[0].Where)
	for _, other := range scans[1:] {
		common = slices.DeleteFunc(common, func(c ir.Expr) bool {
			return !slices.ContainsFunc(ir.Conjuncts(other.Where), func(d ir.Expr) bool { return c.ID() == d.ID() })
		})
	}
	wider := *scans[0]
	wider.Where = ir.AllOf(common...)
	return wider.Build()
}
