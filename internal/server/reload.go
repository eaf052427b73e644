package server

import (
	"context"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/workload"
)

// Reload replaces the workload. States that the new plan has too are kept. It is not called concurrently.
func (s *Server) Reload(ctx context.Context, w *workload.Workload) {
	s.reloadFault.Store(nil)
	if err := s.Tables.Reload(ctx, w); err != nil {
		s.Config.Log.Error("the tables stay as they were", "error", err)
		s.ReloadFailed("the tables stay as they were: " + err.Error())
	}
	s.workload.Store(w)
	s.nudge()
}

// ReloadFailed counts a change to the workload that could not be taken up. The status shows it until the next reload.
func (s *Server) ReloadFailed(message string) {
	s.reloadFailures.Add(1)
	s.reloadFault.Store(&message)
}

// warnOfSkipped names each query that a plan skips, and the one before did not.
func (s *Server) warnOfSkipped(before, now *planner.Plan) {
	type place struct{ file, name string }
	known := map[place]bool{}
	for _, skip := range before.Skipped {
		known[place{skip.File, skip.Name}] = true
	}
	for _, skip := range now.Skipped {
		switch {
		case known[place{skip.File, skip.Name}]:
		case skip.Name == "":
			s.Config.Log.Warn("a file is now skipped", "file", skip.File, "reason", skip.Reason)
		default:
			s.Config.Log.Warn("a query is now skipped", "name", skip.Name, "file", skip.File, "reason", skip.Reason)
		}
	}
}
