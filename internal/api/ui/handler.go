package ui

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server/status"
)

type handler struct {
	status func() status.Status
	plan   func() *planner.Plan
	canTry bool

	mu      sync.Mutex // one curve is computed at a time, and once for each plan
	curveOf planfile.Cost
	curve   []planner.Point
}

// Handler serves the page of the plan in force under /asap/. The upstream, which may be nil, is
// where the page asks a query past the states.
func Handler(status func() status.Status, plan func() *planner.Plan, upstream http.Handler) http.Handler {
	h, mux := &handler{status: status, plan: plan, canTry: upstream != nil}, http.NewServeMux()
	mux.HandleFunc("GET /asap/{$}", h.planned(h.page))
	mux.HandleFunc("GET /asap/page/query", h.planned(h.query))
	mux.HandleFunc("GET /asap/page/curve", h.planned(h.costs))
	if upstream != nil {
		mux.Handle("POST /asap/page/upstream/api/v1/query_range", http.StripPrefix("/asap/page/upstream", upstream))
	}
	return mux
}

func (h *handler) planned(serve func(http.ResponseWriter, *http.Request, *planner.Plan) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		p := h.plan()
		if p == nil {
			w.Header().Set("Refresh", "2")
			http.Error(w, "There is no plan yet. This page reloads by itself.\n"+h.status().Trouble, http.StatusServiceUnavailable)
			return
		}
		if err := serve(w, r, p); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}
}

func (h *handler) page(w http.ResponseWriter, _ *http.Request, p *planner.Plan) error {
	d := documentOf(p)
	d.Live, d.CanTry = true, h.canTry
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	return write(w, d)
}

func (h *handler) query(w http.ResponseWriter, r *http.Request, p *planner.Plan) error {
	i := slices.IndexFunc(p.Queries, func(q planfile.Query) bool { return q.Name == r.FormValue("name") })
	if i < 0 {
		http.Error(w, "The plan no longer has this query. Reload the page.", http.StatusNotFound)
		return nil
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(detailOf(p, p.Queries[i]))
}

func (h *handler) costs(w http.ResponseWriter, r *http.Request, p *planner.Plan) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.curve == nil || h.curveOf != p.Cost {
		curve, err := p.Curve(r.Context())
		if err != nil {
			return err
		}
		h.curve, h.curveOf = curve, p.Cost
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(h.curve)
}
