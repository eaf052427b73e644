package coverage

import "github.com/asapd/asapd/ir"

// Comparing a subplan with a definition takes far more than linear time in their sizes. These two
// bounds keep the work on a PromQL query linear in its size. They count operators, matchers and
// keys. A term like sum(rate(m{a="b"}[5m])) and the operator that joins it to the next have about eight.
const (
	// MaxDefinition is the size of the largest subplan that a state holds. A larger one is computed from its parts.
	MaxDefinition = 128
	// MaxQuery is the size of the largest query that states are looked for.
	MaxQuery = 1024
)

// TooLarge is why a query over [MaxQuery] is left as it is.
const TooLarge = "it has more than 1,024 operators, matchers and keys, which is the most that asapd plans"

func ownSize(n ir.Node) int {
	switch n := n.(type) {
	case *ir.Scan:
		return 1 + len(ir.Conjuncts(n.Where))
	case *ir.Aggregate:
		return 1 + len(n.Keys)
	}
	return 1
}

// sizeUpTo returns a plan's size, or any number over a limit if it is larger than that.
func sizeUpTo(root ir.Node, limit int) (size int) {
	seen := map[ir.ID]bool{}
	var visit func(n ir.Node)
	visit = func(n ir.Node) {
		if size > limit || seen[n.ID()] {
			return
		}
		seen[n.ID()] = true
		size += ownSize(n)
		for _, in := range n.Inputs() {
			visit(in)
		}
	}
	visit(root)
	return size
}

// Fits reports whether a subplan is not PromQL, or has at most some size.
func (s *Splitter) Fits(n ir.Node, limit int) bool {
	return !n.Traits().Has(ir.OnGrid) || s.treeSize(n) <= limit || sizeUpTo(n, limit) <= limit
}

// treeSize counts a shared operator once for each consumer. That is too many, but quick to find.
func (s *Splitter) treeSize(n ir.Node) int {
	size, known := s.sizes[n.ID()]
	if known {
		return size
	}
	size = ownSize(n)
	for _, in := range n.Inputs() {
		size = min(size+s.treeSize(in), MaxQuery+1)
	}
	s.sizes[n.ID()] = size
	return size
}

// IsTooLarge reports whether a query is PromQL, and over [MaxQuery].
func IsTooLarge(root ir.Node) bool {
	return root.Traits().Has(ir.OnGrid) && sizeUpTo(root, MaxQuery) > MaxQuery
}
