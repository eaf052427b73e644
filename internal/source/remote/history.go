package remote

import "sync/atomic"

// History is one link in the chain of a table's changes. Only the link before holds it, so links go
// once no inspection is that old.
type History struct {
	times Times // what differs from the link before
	next  atomic.Pointer[History]
}

// Then returns the link that follows some changes. A nil history, or a change of everything, starts a new chain.
func (h *History) Then(changed Times) *History {
	switch {
	case h == nil || changed.All:
		return &History{}
	case changed.IsEmpty():
		return h
	}
	next := &History{times: changed}
	h.next.Store(next)
	return next
}

// Since returns the times that have changed from an earlier link to this one.
func (h *History) Since(earlier *History) (changed Times) {
	if h == nil || earlier == nil {
		return Times{All: true}
	}
	for link := earlier; link != h; {
		link = link.next.Load()
		if link == nil {
			return Times{All: true}
		}
		changed.Add(link.times)
	}
	return changed
}
