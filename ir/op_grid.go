package ir

import "time"

// Anchor says what PromQL's @ pins a sample's instant to.
type Anchor uint8

// The anchors.
const (
	Unanchored Anchor = iota
	AtTime            // Sample.At
	AtStart           // the request's first instant
	AtEnd             // the request's last instant
)

// Sample gives, for each series of its input and each instant t of the grid, a function of the
// samples in the window that ends at t - Offset. Input and result have [VectorSchema].
type Sample struct {
	nodeFacts
	// Input is a metric's raw samples: a Scan, perhaps under Filters on its labels. For a subquery it
	// is any vector, evaluated on the multiples of Step.
	Input  Node
	Fn     *SampleFunction
	Range  time.Duration // 0 for an Instant function, which uses the upstream's lookback
	Offset time.Duration
	Anchor Anchor
	At     int64         // milliseconds since 1970
	Step   time.Duration // a subquery's; 0 over raw samples

	Arg     float64 // the function's scalar
	ArgFrom Node    // replaces Arg where that is computed: a scalar on this node's grid

	// Sketch is set where a quantile is estimated from panes of that sketch.
	Sketch Sketch
}

// Build seals the node.
func (n Sample) Build() *Sample {
	d := newDigest("sample").text(n.Fn.Name + n.Fn.Modifier).int(int64(n.Range)).int(int64(n.Offset)).int(int64(n.Anchor)).int(n.At).int(int64(n.Step)).float(n.Arg)
	if n.Sketch.Family != "" {
		d = d.text(string(n.Sketch.Family)).float(n.Sketch.Epsilon).float(n.Sketch.Delta)
	}
	inputs := []Node{n.Input}
	if n.ArgFrom != nil {
		inputs = append(inputs, n.ArgFrom)
	}
	n.nodeFacts = seal(d, VectorSchema, OnGrid, inputs...)
	return &n
}

// IsQuantile reports whether the node is a fixed quantile of raw samples, which a sketch can estimate.
func (n *Sample) IsQuantile() bool {
	return n.Fn.Name == "quantile_over_time" && n.Fn.Modifier == "" && n.Step == 0 && n.ArgFrom == nil && n.Arg >= 0 && n.Arg <= 1
}

// WithSketch returns the node as an estimate from a sketch.
func (n *Sample) WithSketch(s Sketch) *Sample {
	c := *n
	c.Sketch = s
	return c.Build()
}

// Extent returns how far before and after t - Offset the samples lie that an instant t may read.
func (n *Sample) Extent(lookback time.Duration) (before, after time.Duration) {
	if before = n.Range; n.Fn.Instant || n.Fn.Modifier != "" {
		before += lookback
	}
	if n.Fn.Modifier == Smoothed {
		after = lookback
	}
	return before, after
}

// Labels returns the result's labels as an expression over the input. The result's t and value
// are not the input's, so only a predicate on labels alone may cross a Sample.
func (n *Sample) Labels() Expr {
	if n.Fn.KeepsName {
		return LabelsColumn
	}
	return DropLabels(LabelsColumn, MetricName)
}

// WithInputs implements [Node].
func (n *Sample) WithInputs(inputs ...Node) Node {
	c := *n
	c.Input = inputs[0]
	if len(inputs) > 1 {
		c.ArgFrom = inputs[1]
	}
	return c.Build()
}

// MapExprs implements [Node].
func (n *Sample) MapExprs(func(Expr) Expr) Node { return n }

// Instants is the scalar 0: a row of [VectorSchema], without labels, at each instant of the grid.
type Instants struct{ nodeFacts }

// Build seals the node.
func (n Instants) Build() *Instants {
	n.nodeFacts = seal(newDigest("instants"), VectorSchema, OnGrid)
	return &n
}

// WithInputs implements [Node].
func (n *Instants) WithInputs(...Node) Node { return n }

// MapExprs implements [Node].
func (n *Instants) MapExprs(func(Expr) Expr) Node { return n }

// Opaque is PromQL that only the upstream can evaluate. It gives [VectorSchema] on the grid.
type Opaque struct {
	nodeFacts
	Text   string
	Reason string // why it was not lowered
}

// Build seals the node.
func (n Opaque) Build() *Opaque {
	n.nodeFacts = seal(newDigest("opaque").text(n.Text), VectorSchema, OnGrid|Raises)
	return &n
}

// WithInputs implements [Node].
func (n *Opaque) WithInputs(...Node) Node { return n }

// MapExprs implements [Node].
func (n *Opaque) MapExprs(func(Expr) Expr) Node { return n }

// WithGrid evaluates a PromQL relation on a grid of its own, and so turns it into plain rows.
// It is SQL's promql(expr, start, end, step).
type WithGrid struct {
	nodeFacts
	Input      Node
	Start, End Expr // timestamptz; they read no column
	Step       Expr // an interval; likewise
}

// Build seals the node.
func (n WithGrid) Build() *WithGrid {
	n.nodeFacts = seal(newDigest("grid").expr(n.Start).expr(n.End).expr(n.Step), n.Input.Schema(), TraitsOf(n.Start, n.End, n.Step), n.Input)
	n.traits &^= OnGrid
	return &n
}

// WithInputs implements [Node].
func (n *WithGrid) WithInputs(inputs ...Node) Node {
	c := *n
	c.Input = inputs[0]
	return c.Build()
}

// MapExprs implements [Node].
func (n *WithGrid) MapExprs(f func(Expr) Expr) Node {
	c := *n
	c.Start, c.End, c.Step = f(c.Start), f(c.End), f(c.Step)
	return c.Build()
}
