package ui

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/zeebo/xxh3"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/server/status"
)

// health is what every view asks for every few seconds: the status, with only the faulty states.
type health struct {
	status.Status
	StateCount int     `json:"state_count"`
	Filled     float64 `json:"filled"` // the share of their past that the states have
	Edition    string  `json:"edition"`
}

// editionOf changes when a page that shows the plan would be out of date.
func editionOf(p *planner.Plan) string {
	hash := xxh3.New()
	for _, q := range p.Queries {
		fmt.Fprintln(hash, q.Name, q.Text, q.Source, q.States)
	}
	fmt.Fprintln(hash, p.Skipped)
	return fmt.Sprintf("%016x", hash.Sum64())
}

func (h *handler) health(w http.ResponseWriter, _ *http.Request) {
	now := health{Status: h.Status()}
	all := now.States
	now.States = []status.State{}
	now.StateCount = len(all)
	for _, state := range all {
		now.Filled += state.Filled / float64(len(all))
		if state.Fault != "" {
			now.States = append(now.States, status.State{ID: state.ID, Fault: state.Fault})
		}
	}
	if p := h.Plan(); p != nil {
		now.Edition = h.about(p).edition
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(now) // the caller has gone
}
