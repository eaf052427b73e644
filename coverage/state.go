package coverage

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/ir"
)

// Kind says how a state holds time.
type Kind string

// The kinds of state.
const (
	Steps Kind = "steps" // a PromQL vector at the instants of a grid
	Panes Kind = "panes" // each series of a metric's scan, summarized in buckets of time
	Head  Kind = "head"  // the raw samples of a metric's scan, over a stretch that moves with the present
	Table Kind = "table" // the rows of a SQL aggregate
)

// State is a definition, with its selection inside it, and the times that it is kept for.
type State struct {
	ID   string
	Kind Kind
	Def  ir.Node

	Step, Phase time.Duration // the instants, or the panes' ends, are Phase past each multiple of Step
	Retention   time.Duration // how far back from its newest time it reaches
	Delay       time.Duration // how far a head's newest time is behind the present

	// Sketch is what a pane state holds of each pane, for quantiles. Without one it holds runs.
	Sketch ir.Sketch

	// Observed names raw labels that are no keys, but whose values are recorded. A matcher that
	// accepts all of those, as a dashboard's "All" does, selects nothing away.
	Observed []string

	// ForRanges marks a head that is held to answer ranges from. It is fed only while it is asked, and feeds no state.
	ForRanges bool

	Feed   Feed     // it is pulled unless this says otherwise
	Origin string   // the rule of Pass 2 that proposed it
	Rules  []string // the rules of Pass 1 that led to it
}

// Key identifies a state whatever its retention.
func (s *State) Key() string {
	number := func(d time.Duration) string { return strconv.FormatInt(int64(d), 10) }
	kind := string(s.Kind)
	if s.Sketch.Family != "" {
		kind += fmt.Sprint(s.Sketch)
	}
	return kind + " " + s.Def.ID().String() + " " + number(s.Step) + " " + number(s.Phase) + " " + number(s.Delay) + " " + strings.Join(s.Observed, ",")
}

// Read returns the node that reads the state.
func (s *State) Read() ir.Node {
	return ir.ReadState{State: s.ID, Columns: s.Def.Schema(), Gridded: s.Kind != Table}.Build()
}

// Grid is the instants that a request asks for, wherever in time they lie.
type Grid struct {
	// Step is 0 for one instant. Phase is then that instant's time, or negative if it may be any.
	Step, Phase time.Duration
	Range       time.Duration // how far back from the present the instants reach
	Instant     bool          // the request is for one instant, though this may be a subquery's grid
}

// Unforeseen returns a grid over a range that no step state holds, for the steps that nobody planned for.
func Unforeseen(span time.Duration) Grid {
	const usualPoints = 720
	return Grid{Step: span / usualPoints, Phase: -1, Range: span}
}

// Holds reports whether a step state's instants include those of a grid.
func (s *State) Holds(g Grid) bool {
	return g.Step%s.Step == 0 && g.Phase >= 0 && (g.Phase-s.Phase)%s.Step == 0 && g.Range <= s.Retention
}

// Below returns the grid on which an input of a node is evaluated when the node is on g.
func (g Grid) Below(n ir.Node, input int) Grid {
	if s, ok := n.(*ir.Sample); ok && s.Step > 0 && input == 0 {
		return Grid{Step: s.Step, Range: g.Range + s.Range + max(s.Offset, 0), Instant: g.Instant}
	}
	return g
}

// Storable reports whether a PromQL subplan has the same value at an instant whichever request
// asks for it, and reads raw samples, so that a step state can hold it.
func Storable(n ir.Node) bool {
	reads, pinned := false, false
	ir.Walk(n, func(n ir.Node) {
		switch n := n.(type) {
		case *ir.Scan:
			reads = true
		case *ir.Sample:
			pinned = pinned || n.Anchor != ir.Unanchored
		case *ir.Opaque, *ir.Sort: // an order among series is not stored
			pinned = true
		}
	})
	return reads && !pinned && n.Traits().Has(ir.OnGrid) && !n.Traits().Has(ir.Parametric|ir.Volatile)
}

// Reduces reports whether a vector costs more to compute than to read: it aggregates, joins or
// reads windows. A plain selector's cells would only be a larger copy of its samples.
func Reduces(n ir.Node) (does bool) {
	ir.Walk(n, func(n ir.Node) {
		switch n := n.(type) {
		case *ir.Aggregate, *ir.Join, *ir.Limit:
			does = true
		case *ir.Sample:
			does = does || n.Range > 0
		}
	})
	return does
}

// LabelOf returns the one label that a scan's condition reads, if it reads nothing else.
func LabelOf(condition ir.Expr) (name string, ok bool) {
	if c, isCall := condition.(*ir.Call); isCall { // most are a label and constants
		if c.Fn == ir.Not {
			return LabelOf(c.Args[0])
		}
		if len(c.Args) > 1 && len(ir.ColumnsOf(c.Args[1:]...)) == 0 {
			if label := ir.CallOf(c.Args[0], ir.LabelOf); label != nil && label.Args[0].ID() == ir.LabelsColumn.ID() {
				v, _ := ir.ConstOf(label.Args[1])
				return v.Text, v.Text != ""
			}
		}
	}
	ir.Contains(condition, func(e ir.Expr) bool {
		if c := ir.CallOf(e, ir.LabelOf); c != nil {
			name = ir.LabelNames(c)[0]
		}
		return name != ""
	})
	_, ok = ir.InTermsOf(condition, []ir.Expr{ir.Label(ir.LabelsColumn, name)})
	return name, ok && name != ""
}

// WithoutMatchers returns a plan whose metric scans have lost the conditions that drop accepts.
func WithoutMatchers(n ir.Node, drop func(scan *ir.Scan, label string, condition ir.Expr) bool) ir.Node {
	return ir.Transform(n, func(n ir.Node) ir.Node {
		scan, ok := n.(*ir.Scan)
		if !ok || !scan.Table.Metric || scan.Where == nil {
			return n
		}
		all := ir.Conjuncts(scan.Where)
		kept := slices.DeleteFunc(all, func(c ir.Expr) bool {
			label, ok := LabelOf(c)
			return ok && drop(scan, label, c)
		})
		if len(kept) == len(all) {
			return n
		}
		wider := *scan
		wider.Where = ir.AllOf(kept...)
		return wider.Build()
	})
}
