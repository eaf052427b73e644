package ir

import "strconv"

// Candidate is one plan for a query.
type Candidate struct {
	ID    string // c0 for the original, c1 for the next, and so on
	Plan  Node
	Rules []string // those that made it from the original, in order; none for the original
}

// OriginalCandidate is the id of the first candidate.
const OriginalCandidate = "c0"

// Memo holds a query's plan and its rewrites, each once, sharing the nodes that they have in common.
type Memo struct {
	limit      int
	cut        bool
	nodes      map[ID]Node
	plans      map[ID]bool
	candidates []Candidate
}

// NewMemo returns a memo that holds the original and has room for limit candidates in all.
func NewMemo(original Node, limit int) *Memo {
	m := &Memo{limit: max(limit, 1), nodes: map[ID]Node{}, plans: map[ID]bool{}}
	m.Add(Candidate{Plan: original})
	return m
}

// Add keeps a candidate, and reports whether it was new and there was room for it.
func (m *Memo) Add(c Candidate) bool {
	if m.plans[c.Plan.ID()] {
		return false
	}
	if len(m.candidates) == m.limit {
		m.cut = true
		return false
	}
	m.plans[c.Plan.ID()] = true
	c.ID = "c" + strconv.Itoa(len(m.candidates))
	c.Plan = m.intern(c.Plan)
	m.candidates = append(m.candidates, c)
	return true
}

// Candidates returns the original, then the rewrites in the order in which they were added.
func (m *Memo) Candidates() []Candidate { return m.candidates }

// Cut reports whether a candidate was refused for lack of room.
func (m *Memo) Cut() bool { return m.cut }

// intern returns the memo's one copy of a node.
func (m *Memo) intern(n Node) Node {
	if known, ok := m.nodes[n.ID()]; ok {
		return known
	}
	inputs, moved := make([]Node, len(n.Inputs())), false
	for i, in := range n.Inputs() {
		inputs[i] = m.intern(in)
		moved = moved || inputs[i] != in
	}
	if moved {
		n = n.WithInputs(inputs...)
	}
	m.nodes[n.ID()] = n
	return n
}
