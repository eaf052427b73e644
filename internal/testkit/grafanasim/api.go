package grafanasim

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// API stands in for the part of Grafana's HTTP API that lists and returns dashboards, library panels and
// data sources. It is written from Grafana's documentation.
type API struct {
	Token string
	// PageLimit is the most results that a page of the search has, whatever is asked for.
	PageLimit int

	mu          sync.Mutex
	dashboards  map[string]string
	library     map[string]string
	dataSources string
	faults      map[string]*fault
}

type fault struct{ status, times int }

// NewAPI returns a Grafana with some data sources, as a JSON list, and no dashboards.
func NewAPI(token, dataSources string) *API {
	return &API{
		Token: token, PageLimit: 5000, dataSources: dataSources,
		dashboards: map[string]string{}, library: map[string]string{}, faults: map[string]*fault{},
	}
}

// SaveDashboard creates or replaces a dashboard. An empty one is deleted.
func (a *API) SaveDashboard(uid, dashboard string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.dashboards[uid] = dashboard
	if dashboard == "" {
		delete(a.dashboards, uid)
	}
}

// SaveLibraryPanel creates or replaces a library panel.
func (a *API) SaveLibraryPanel(uid, panel string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.library[uid] = panel
}

// Fail has the next so many requests for a path get a status.
func (a *API) Fail(path string, status, times int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.faults[path] = &fault{status, times}
}

func refuse(w http.ResponseWriter, status int) {
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "0")
	}
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"message": %q}`, http.StatusText(status))
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if r.Header.Get("Authorization") != "Bearer "+a.Token {
		refuse(w, http.StatusUnauthorized)
		return
	}
	if f := a.faults[r.URL.Path]; f != nil && f.times > 0 {
		f.times--
		refuse(w, f.status)
		return
	}
	dashboard := a.dashboards[strings.TrimPrefix(r.URL.Path, "/api/dashboards/uid/")]
	panel := a.library[strings.TrimPrefix(r.URL.Path, "/api/library-elements/")]
	switch {
	case r.URL.Path == "/api/search":
		a.search(w, r)
	case r.URL.Path == "/api/datasources":
		fmt.Fprint(w, a.dataSources)
	case dashboard != "":
		fmt.Fprintf(w, `{"meta": {"type": "db", "canSave": false}, "dashboard": %s}`, dashboard)
	case panel != "":
		fmt.Fprintf(w, `{"result": {"kind": 1, "model": %s, "version": 1}}`, panel)
	default:
		refuse(w, http.StatusNotFound)
	}
}

func (a *API) search(w http.ResponseWriter, r *http.Request) {
	const usualLimit = 1000
	limit, err := strconv.Atoi(r.FormValue("limit"))
	if err != nil {
		limit = usualLimit
	}
	limit = min(limit, a.PageLimit)
	page, _ := strconv.Atoi(r.FormValue("page"))
	uids := slices.Sorted(maps.Keys(a.dashboards))
	uids = uids[min(max(page-1, 0)*limit, len(uids)):]
	hits := []map[string]string{}
	for _, uid := range uids[:min(limit, len(uids))] {
		hits = append(hits, map[string]string{"uid": uid, "type": "dash-db", "url": "/d/" + uid})
	}
	_ = json.NewEncoder(w).Encode(hits) // the caller has gone
}
