package grafana

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/testkit/grafanasim"
	"github.com/asapd/asapd/workload"
)

const (
	token       = "glsa_s3cret"
	dataSources = `[
		{"uid": "p1", "name": "Prometheus", "type": "prometheus", "isDefault": true,
		 "jsonData": {"timeInterval": "30s", "customQueryParameters": "dedup=true&max_source_resolution=auto"}},
		{"uid": "p2", "name": "Staging", "type": "prometheus", "jsonData": {}},
		{"uid": "x", "name": "Other", "type": "other", "jsonData": {"timeInterval": 5}}]`
)

func panel(source, expr string) string {
	return fmt.Sprintf(`{"datasource": %s, "targets": [{"expr": %q}]}`, source, expr)
}

func dashboard(panels ...string) string { return `{"panels": [` + strings.Join(panels, ",") + `]}` }

func clientOf(t *testing.T, handler http.Handler) *Client {
	t.Helper()
	server := httptest.NewServer(http.StripPrefix("/grafana", handler))
	t.Cleanup(server.Close)
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte("\ufeff"+token+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := NewClient(server.URL+"/grafana/", file)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func read(t *testing.T, c *Client, last *Snapshot) *Snapshot {
	t.Helper()
	snapshot, err := c.Read(t.Context(), last)
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

// expect checks the queries that a snapshot gives for a data source, and that its notes say something.
func expect(t *testing.T, s *Snapshot, dataSource, queries, says string) *workload.Workload {
	t.Helper()
	w := &workload.Workload{DataSource: dataSource}
	notes, err := s.AddTo(w)
	var texts []string
	for _, q := range w.Queries {
		texts = append(texts, q.Text)
	}
	slices.Sort(texts)
	if got := strings.Join(texts, " "); err != nil || got != queries || !strings.Contains(strings.Join(notes, "\n"), says) {
		t.Errorf("for %q: got %q, %q, %v; want %q and a note of %q", dataSource, got, notes, err, queries, says)
	}
	return w
}

func TestPagesLibraryPanelsAndDataSources(t *testing.T) {
	api := grafanasim.NewAPI(token, dataSources)
	api.PageLimit = 2
	api.SaveDashboard("1", dashboard(panel(`{"uid": "p1"}`, "a"), panel(`"Prometheus"`, "b"), panel(`null`, "c")))
	api.SaveDashboard("2", dashboard(panel(`{"type": "prometheus", "uid": "p2"}`, "staging")))
	api.SaveDashboard("3", dashboard(`{"type": "row", "panels": [{"libraryPanel": {"uid": "l1"}}]}`))
	api.SaveDashboard("4", `{"elements": {"p": {"kind": "LibraryPanel", "spec": {"libraryPanel": {"uid": "l2"}}}}}`)
	api.SaveDashboard("5", `{"title": "empty"}`)
	api.SaveLibraryPanel("l1", panel(`"p1"`, "d"))
	api.SaveLibraryPanel("l2", panel(`"p1"`, "e"))
	client := clientOf(t, api)
	snapshot := read(t, client, nil)

	w := expect(t, snapshot, "Prometheus", "a b c d e", `"max_source_resolution", which may change answers`)
	if *w.ScrapeInterval != 30*time.Second || w.Parameters.Encode() != "dedup=true" || len(w.Skipped) != 1 || w.Skipped[0].Text != "staging" {
		t.Errorf("got %v, %v, %+v", w.ScrapeInterval, w.Parameters, w.Skipped)
	}
	if w := expect(t, snapshot, "p2", "staging", ""); *w.ScrapeInterval != 15*time.Second {
		t.Errorf("an unset scrape interval is %v", w.ScrapeInterval)
	}
	expect(t, snapshot, "", "a b c d e staging", "choose one with --datasource")
	if _, err := snapshot.AddTo(&workload.Workload{DataSource: "Promethus"}); err == nil || !strings.Contains(err.Error(), `"Prometheus" (uid "p1")`) {
		t.Errorf("a misspelled data source gave %v", err)
	}
	if strings.Contains(string(snapshot.Encode()), "=auto") {
		t.Error("the value of an unknown parameter is stored")
	}
	stored, err := Decode(snapshot.Encode())
	if err != nil || !stored.Equal(read(t, client, stored)) {
		t.Errorf("nothing changed, but the snapshot did: %v", err)
	}
	expect(t, stored, "p1", "a b c d e", "")
}

func TestWhatCannotBeReadStays(t *testing.T) {
	api := grafanasim.NewAPI(token, dataSources)
	api.SaveDashboard("1", dashboard(panel(`"p1"`, "a"), `{"libraryPanel": {"uid": "l"}}`))
	api.SaveDashboard("2", dashboard(panel(`"p2"`, "staging")))
	api.SaveLibraryPanel("l", panel(`"p1"`, "b"))
	client := clientOf(t, api)
	whole := read(t, client, nil)
	for _, c := range []struct {
		path                      string
		status, times             int
		last                      *Snapshot
		dataSource, queries, says string
	}{
		{"/api/search", 429, 2, nil, "p1", "a b", ""},
		{"/api/dashboards/uid/1", 500, 1, whole, "p1", "a b", "stays as it was last read"},
		{"/api/dashboards/uid/1", 404, 1, whole, "p1", "", "has been deleted"},
		{"/api/dashboards/uid/1", 403, 1, nil, "p1", "", "may not read"},
		{"/api/library-elements/l", 502, 1, whole, "p1", "a b", "stays as it was last read"},
		{"/api/library-elements/l", 403, 1, nil, "p1", "a", "is skipped"},
		{"/api/datasources", 403, 1, whole, "Prometheus", "a b", "data sources stay"},
		{"/api/datasources", 403, 1, nil, "p1", "a b", "datasources:read"},
		{"/api/datasources", 403, 1, nil, "Prometheus", "a b staging", "give --datasource the uid"},
	} {
		api.Fail(c.path, c.status, c.times)
		expect(t, read(t, client, c.last), c.dataSource, c.queries, c.says)
	}
	api.Fail("/api/dashboards/uid/2", 429, mostAttempts)
	if _, err := client.Read(t.Context(), whole); err == nil || IsRefusal(err) || !strings.Contains(err.Error(), "429") {
		t.Errorf("a lasting 429 gave %v", err)
	}
	api.SaveDashboard("2", "")
	if w := expect(t, read(t, client, whole), "", "a b", ""); len(w.Skipped) > 0 {
		t.Errorf("a deleted dashboard left %+v", w.Skipped)
	}
}

func TestADeletionBetweenPagesHidesNoOtherDashboard(t *testing.T) {
	api := grafanasim.NewAPI(token, dataSources)
	api.PageLimit = 1
	for _, name := range []string{"a", "b", "c"} {
		api.SaveDashboard(name, dashboard(panel(`null`, name)))
	}
	var deletes atomic.Bool
	client := clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if deletes.Load() && r.FormValue("page") == "2" {
			api.SaveDashboard("a", "")
		}
		api.ServeHTTP(w, r)
	}))
	whole := read(t, client, nil)
	deletes.Store(true)
	expect(t, read(t, client, whole), "p1", "b c", `"a" is skipped`)
}

func TestTheTokenGoesNowhereElse(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another server was asked") }))
	defer other.Close()
	for says, handler := range map[string]http.HandlerFunc{
		"is not given the token": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, other.URL+"/?"+token, http.StatusFound)
		},
		"--grafana-token-file": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.Header.Get("Authorization"), http.StatusUnauthorized)
		},
		"login page": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>"+token) },
	} {
		_, err := clientOf(t, handler).Read(t.Context(), nil)
		if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), token) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestABrokenRouteDeletesNoDashboards(t *testing.T) {
	api := grafanasim.NewAPI(token, dataSources)
	names := []string{"a", "b"}
	for _, name := range names {
		api.SaveDashboard(name, dashboard(panel(`null`, name)))
	}
	client := clientOf(t, api)
	whole := read(t, client, nil)
	for _, name := range names {
		api.Fail("/api/dashboards/uid/"+name, http.StatusNotFound, 1)
	}
	if _, err := client.Read(t.Context(), whole); err == nil || !strings.Contains(err.Error(), "lists 2 dashboards") {
		t.Errorf("a 404 for each listed dashboard gave %v", err)
	}
	for _, name := range names {
		api.SaveDashboard(name, "")
	}
	expect(t, read(t, client, whole), "p1", "", "")
}

func TestAnEmptyListOfDataSourcesIsNamed(t *testing.T) {
	snapshot := read(t, clientOf(t, grafanasim.NewAPI(token, "[]")), nil)
	_, err := snapshot.AddTo(&workload.Workload{DataSource: "Prometheus"})
	if err == nil || !strings.Contains(err.Error(), "shows the token no data source") {
		t.Errorf("got %v", err)
	}
}
