package tables

import (
	"context"

	"github.com/asapd/asapd/internal/memory"
)

// Pool returns the memory that requests draw on.
func (s *Service) Pool() *memory.Pool { return s.config.Pool }

// MakeRoom compacts the appended rows now if they take more than a quarter of the pool, so that appends
// which outrun the maintainer do not pile up.
func (s *Service) MakeRoom(ctx context.Context) {
	allowed := max(s.Pool().Limit(), memory.LeastForWork) / 4
	if s.AppendedBytes() <= allowed {
		return
	}
	all := s.setup.Load().tables
	for _, t := range all {
		if err := t.Compact(ctx, allowed/int64(len(all))); err != nil && ctx.Err() == nil {
			s.log.Error("appended rows stay in memory", "error", err)
		}
	}
	s.catchUp(ctx) // A state that is behind holds on to the rows that it has yet to take in.
}
