package ui

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/server/measure"
	"github.com/asapd/asapd/internal/server/status"
)

// Config is the running asapd that a page shows.
type Config struct {
	Status   func() status.Status
	Plan     func() *planner.Plan
	Requests *measure.Log
	Upstream http.Handler // where the page asks PromQL past the states; nil if there is none
}

type handler struct {
	Config

	curveMu sync.Mutex // one curve is computed at a time, and once for each plan
	curveOf planfile.Cost
	curve   []planner.Point

	mu      sync.Mutex
	derived *derived
}

// derived is what is worked out once for each plan.
type derived struct {
	plan       *planner.Plan
	edition    string
	recognized routing.Cache[string, []*planfile.Query] // by a request's text
}

// Handler serves the page of the plan in force under /asap/.
func Handler(c Config) http.Handler {
	h, mux := &handler{Config: c}, http.NewServeMux()
	mux.HandleFunc("GET /asap/{$}", h.planned(h.page))
	mux.HandleFunc("GET /asap/page/health", h.health)
	mux.HandleFunc("GET /asap/page/measured", h.planned(h.measured))
	mux.HandleFunc("GET /asap/page/query", h.planned(h.query))
	mux.HandleFunc("GET /asap/page/curve", h.planned(h.costs))
	if c.Upstream != nil {
		upstream := http.StripPrefix("/asap/page/upstream", c.Upstream)
		mux.Handle("POST /asap/page/upstream/api/v1/query", upstream)
		mux.Handle("POST /asap/page/upstream/api/v1/query_range", upstream)
	}
	return mux
}

func (h *handler) about(p *planner.Plan) *derived {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.derived == nil || h.derived.plan != p {
		h.derived = &derived{plan: p, edition: editionOf(p)}
	}
	return h.derived
}

func (d *derived) recognize(r measure.Request) []*planfile.Query {
	const overhead = 256
	return d.recognized.Get(r.Text, func() ([]*planfile.Query, int64) {
		return d.plan.Router().Recognize(r.Language, r.Text), int64(overhead + len(r.Text))
	})
}

func (h *handler) planned(serve func(http.ResponseWriter, *http.Request, *planner.Plan) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		p := h.Plan()
		if p == nil {
			w.Header().Set("Refresh", "2")
			http.Error(w, "There is no plan yet. This page reloads by itself.\n"+h.Status().Trouble, http.StatusServiceUnavailable)
			return
		}
		if err := serve(w, r, p); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}
}

func (h *handler) page(w http.ResponseWriter, _ *http.Request, p *planner.Plan) error {
	d := documentOf(p)
	d.Live = true
	d.HasUpstream = h.Upstream != nil
	d.Edition = h.about(p).edition
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	return write(w, d)
}

func (h *handler) measured(w http.ResponseWriter, _ *http.Request, p *planner.Plan) error {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(measuredOf(&p.Plan, h.Requests.All(), h.about(p).recognize))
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
	h.curveMu.Lock()
	defer h.curveMu.Unlock()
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
