package store

import "sync"

type sheet [1 << 15]float64

var sheets sync.Pool

// Scratch is memory for the cells that one request reads, which the next request uses again.
// Allocating and clearing it anew would cost more than most queries' arithmetic. It is for one goroutine.
type Scratch struct {
	held []*sheet
	free []float64
}

// take returns cells that hold anything.
func (s *Scratch) take(n int) []float64 {
	if s == nil || n > len(sheet{}) {
		return make([]float64, n)
	}
	if n > len(s.free) {
		next, ok := sheets.Get().(*sheet)
		if !ok {
			next = new(sheet)
		}
		s.held, s.free = append(s.held, next), next[:]
	}
	cells := s.free[:n:n]
	s.free = s.free[n:]
	return cells
}

// Release ends the life of all that was read into the scratch.
func (s *Scratch) Release() {
	for _, held := range s.held {
		sheets.Put(held)
	}
	*s = Scratch{}
}
