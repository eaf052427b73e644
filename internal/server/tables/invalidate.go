package tables

import (
	"context"
	"fmt"
	"maps"
)

// Invalidate drops the states over a table. They are built again, and queries scan meanwhile.
func (s *Maintainer) Invalidate(ctx context.Context, name string) error {
	u := s.setup.Load()
	if _, open := u.declaration(name); !open {
		return fmt.Errorf("%w: %q", ErrNoTable, name)
	}
	s.stepping.Lock() // a state that is being built may have read the old rows
	defer s.stepping.Unlock()
	if r := u.remotes[name]; r != nil {
		select {
		case r.turn <- struct{}{}:
			defer func() { <-r.turn }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.Refresh(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.states, func(_ string, h held) bool { return h.marks[name] != nil })
	return s.removeStored(func(string) bool { return true }) // the other tables' states are soon written again
}
