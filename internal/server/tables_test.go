package server

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/api/access"
	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/api/sqlapi"
	"github.com/asapd/asapd/internal/source/growing"
	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/internal/testkit/promsim"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/workload"
)

var epoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func randomCSV(r *rand.Rand, rows int) string {
	var text strings.Builder
	text.WriteString("ts,k,n\n")
	for range rows {
		fmt.Fprintf(&text, "%s,%s,%d\n", epoch.Add(time.Duration(r.IntN(48*3600))*time.Second).Format(time.RFC3339), []string{"a", "b", ""}[r.IntN(3)], r.IntN(100))
	}
	return text.String()
}

type rig struct {
	*Server
	t   *testing.T
	api *promapi.Server
}

func start(t *testing.T, c Config) rig {
	s, err := New(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	r := rig{s, t, promapi.New(promapi.Config{})}
	sqlapi.Mount(r.api, s.Tables)
	return r
}

func (r rig) step() {
	r.t.Helper()
	if err := r.CatchUp(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) post(path, body string, headers ...string) *httptest.ResponseRecorder {
	request, w := httptest.NewRequest(http.MethodPost, "/asap/api/"+path, strings.NewReader(body)), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	r.api.ServeHTTP(w, request)
	return w
}

func (r rig) ask(text, source string) string {
	r.t.Helper()
	w := r.post("sql", text)
	if w.Code != http.StatusOK || source != "" && w.Header().Get("X-Asap-Source") != source {
		r.t.Errorf("%s: want the source %s, got %d %v %.300s", text, source, w.Code, w.Header(), w.Body)
	}
	return w.Body.String()
}

func write(t *testing.T, path, content string) {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func grow(t *testing.T, path, more string) {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	write(t, path, string(content)+more)
}

func dataDir(t *testing.T) *datadir.Dir {
	dir, err := datadir.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dir.Close() })
	return dir
}

func events(t *testing.T, r *rand.Rand, queries ...string) *workload.Workload {
	w := &workload.Workload{Tables: []workload.Table{{Name: "e", Path: t.TempDir(), Time: "ts"}}}
	write(t, w.Tables[0].Path+"/a.csv", randomCSV(r, 60_000))
	for i, text := range queries {
		w.Queries = append(w.Queries, workload.Query{Name: fmt.Sprint(i), Language: workload.SQL, Text: text, Every: time.Second, Range: time.Hour})
	}
	return w
}

func panel(bucket string, shift time.Duration) string {
	return fmt.Sprintf("SELECT %s AS time, k, count(*), sum(n) - lag(sum(n)) OVER (PARTITION BY k ORDER BY %[1]s) FROM e WHERE ts BETWEEN '%s' AND '%s' GROUP BY 1, 2 ORDER BY 1, 2",
		bucket, epoch.Add(shift).Format(time.RFC3339Nano), epoch.Add(40*time.Hour+shift).Format(time.RFC3339Nano))
}

const hourly = "floor(extract(epoch from ts)/3600)*3600"

func TestStatesFollowTheirTable(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	w := events(t, random, panel(hourly, time.Minute))
	states, scans, folder := start(t, Config{Workload: w, Dir: dataDir(t)}), start(t, Config{Workload: w, Dir: dataDir(t)}), w.Tables[0].Path
	states.step()
	late := func() {
		rows := randomCSV(random, 30)
		for _, r := range []rig{states, scans} {
			if w := r.post("tables/e", rows, "Content-Type", "text/csv"); w.Body.String() != `{"rows":30,"duplicate":false}`+"\n" {
				t.Fatal(w.Body)
			}
		}
	}
	onDisk := func(change func()) func() {
		return func() { change(); states.step(); scans.Tables.Refresh(t.Context()) }
	}
	for i, change := range []func(){
		late, late, onDisk(func() { write(t, folder+"/b.csv", randomCSV(random, 500)) }), late,
		onDisk(func() { grow(t, folder+"/a.csv", "2026-03-01T20:00:00Z,a,5\n2026-03-01T21:00:00Z,a,1") }), onDisk(func() { grow(t, folder+"/a.csv", "7\n") }),
		onDisk(func() { write(t, folder+"/b.csv", randomCSV(random, 400)) }), late, onDisk(func() { _ = os.Remove(folder + "/b.csv") }),
	} {
		change()
		for _, bucket := range []string{hourly, "time_bucket('7200.000s', ts)", "date_trunc('day', ts)"} {
			text := panel(bucket, time.Duration(random.Int64N(int64(5*time.Hour))))
			if got, want := states.ask(text, "state"), scans.ask(text, "scan"); got != want {
				t.Fatalf("change %d: %s\ngot  %.300s\nwant %.300s", i, text, got, want)
			}
		}
	}
	if status := states.Status(); !status.Backfilled || status.Bytes == 0 {
		t.Errorf("%+v", status)
	}
}

func TestAnAnswerSeesOneVersion(t *testing.T) {
	const text = "SELECT sum(s), min(c) > 0 FROM (SELECT " + hourly + ", k, sum(n) s, count(*) c FROM e WHERE ts BETWEEN '2026-03-01 00:00:07' AND '2026-03-02 20:00:07' GROUP BY 1, 2) hours"
	r := start(t, Config{Workload: events(t, rand.New(rand.NewPCG(2, 2)), text), Dir: dataDir(t)})
	r.step()
	want := r.ask(text, "state")
	var appending sync.WaitGroup
	appending.Go(func() {
		for range 300 { // one row in a raw edge and one in a pane, which cancel
			r.post("tables/e", "ts,n\n2026-03-01 00:00:08Z,5\n2026-03-02 00:00:00Z,-5\n", "Content-Type", "text/csv")
		}
	})
	for range 20 {
		if got := r.ask(text, "state"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	appending.Wait()
	if got := r.ask("SELECT count(*) FROM e", ""); !strings.Contains(got, "[60600]") {
		t.Error(got)
	}
}

func TestPanelsAreLearned(t *testing.T) {
	r := start(t, Config{Workload: events(t, rand.New(rand.NewPCG(3, 3))), Learn: true})
	for i := range 3 {
		r.step()
		r.ask(panel(hourly, time.Duration(i+1)*10001*time.Millisecond), "scan")
	}
	later := panel(hourly, 77*time.Minute)
	want := r.ask(later, "scan")
	if r.step(); r.ask(later, "state") != want {
		t.Error("the learned state answers differently")
	}
}

func TestAQuerysAccuracyFollowsItsRange(t *testing.T) {
	const text = "SELECT percentile_cont(0.9) WITHIN GROUP (ORDER BY n) FROM e WHERE ts BETWEEN '2026-03-01 00:%d:07' AND '2026-03-02 20:00:07'"
	w := events(t, rand.New(rand.NewPCG(5, 5)), fmt.Sprintf(text, 10))
	w.Queries[0].Accuracy = &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}
	r := start(t, Config{Workload: w})
	r.step()
	for text, want := range map[string]string{fmt.Sprintf(text, 11): "relative; epsilon=0.01", strings.Replace(fmt.Sprintf(text, 11), "0.9", "0.8", 1): "exact"} {
		if got := r.post("sql", text).Header().Get("X-Asap-Guarantee"); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestAPlanFileIsBuilt(t *testing.T) {
	w := events(t, rand.New(rand.NewPCG(6, 6)), panel(hourly, time.Minute))
	planned := start(t, Config{Workload: w})
	planned.step()
	file, err := json.Marshal(planned.Plan())
	if err != nil {
		t.Fatal(err)
	}
	loaded, text := start(t, Config{Workload: &workload.Workload{Tables: w.Tables}, PlanFile: file}), panel(hourly, time.Second)
	if loaded.step(); loaded.ask(text, "state") != planned.ask(text, "state") {
		t.Error("the loaded plan answers differently")
	}
}

func TestAppendsOutliveTheBudget(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	w := events(t, random, panel(hourly, time.Minute))
	w.Memory = new(int64(1 << 20))
	r, rows := start(t, Config{Workload: w, Dir: dataDir(t)}), 60_000
	r.step()
	for range 10 { // more than the budget, and too little to be compacted
		r.post("tables/e", randomCSV(random, 5000), "Content-Type", "text/csv")
		rows += 5000
	}
	if got := r.ask("SELECT count(*) FROM e", "scan"); !strings.Contains(got, fmt.Sprint("[", rows, "]")) || r.Status().Bytes != 0 {
		t.Errorf("want %d rows and no state, got %s and %+v", rows, got, r.Status())
	}
}

func TestRefusals(t *testing.T) {
	r := start(t, Config{Workload: &workload.Workload{Tables: []workload.Table{{Name: "e", Path: t.TempDir()}}}, Dir: dataDir(t)})
	var bomb bytes.Buffer
	z := gzip.NewWriter(&bomb)
	_, _ = z.Write(make([]byte, growing.MaxAppend+1))
	_ = z.Close()
	for i, c := range []struct {
		got  *httptest.ResponseRecorder
		want int
	}{
		{r.post("sql", "SELECT * FROM e"), 400},
		{r.post("tables/e", `{"n":1}`, "Content-Type", "application/x-ndjson", "Idempotency-Key", "k"), 200},
		{r.post("sql", "SELECT n FROM e"), 200},
		{r.post("sql", "SELECT n/0 FROM e"), 422},
		{r.post("sql", strings.Repeat(" ", 1<<20+1)), 413},
		{r.post("tables/e", `{"n":2}`, "Content-Type", "application/x-ndjson", "Idempotency-Key", "k"), 409},
		{r.post("tables/e", "n\nx\n", "Content-Type", "text/csv"), 400},
		{r.post("tables/e", "n\n1\n"), 415},
		{r.post("tables/other", "n\n1\n", "Content-Type", "text/csv"), 404},
		{r.post("tables/e", bomb.String(), "Content-Type", "text/csv", "Content-Encoding", "gzip"), 413},
	} {
		if c.got.Code != c.want {
			t.Errorf("request %d: got %d %s, want %d", i, c.got.Code, c.got.Body, c.want)
		}
	}
}

func TestAnAppendNeedsADataDirectory(t *testing.T) {
	r := start(t, Config{Workload: &workload.Workload{Tables: []workload.Table{{Name: "e", Path: t.TempDir()}}}})
	if w := r.post("tables/e", "n\n1\n", "Content-Type", "text/csv"); w.Code != http.StatusForbidden || !strings.Contains(w.Body.String(), "--data-dir") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestNoStateAnswersWithoutAFile(t *testing.T) {
	text := panel(hourly, time.Minute)
	w := events(t, rand.New(rand.NewPCG(7, 7)), text)
	r, bad := start(t, Config{Workload: w}), w.Tables[0].Path+"/b.csv"
	r.step()
	want := r.ask(text, "state")
	write(t, bad, "ts,k,n\n2026-03-01T20:00:00Z,a,5\noops\n")
	r.step()
	if got := r.post("sql", text); got.Code == http.StatusOK || !strings.Contains(got.Body.String(), "b.csv, line 3") {
		t.Errorf("got %d %.200s", got.Code, got.Body)
	}
	write(t, bad, "")
	r.step()
	if got := r.ask(text, "state"); got != want {
		t.Errorf("got %.200s, want %.200s", got, want)
	}
}

func TestSQLReadsAPromQLState(t *testing.T) {
	storage, fleet := &promsim.Storage{}, synth.NewFleet(synth.Shape{Services: 3, Pods: 20, Routes: 3, Containers: 1})
	storage.Add(fleet.Series...)
	now := time.Now()
	for at := now.Add(-90 * time.Minute).Truncate(synth.Interval); at.Before(now); at = at.Add(synth.Interval) {
		fleet.Scrape(at.UnixMilli(), storage.Append)
	}
	id := access.Anonymous(&url.URL{Scheme: "http", Host: "upstream.invalid"}, promsim.Transport(promsim.NewServer(storage, time.Now)))
	expr := synth.Panels[0].Query
	w := &workload.Workload{Queries: []workload.Query{{Name: "p", Language: workload.PromQL, Text: expr, Every: time.Second, Range: time.Hour, Step: time.Minute}}}
	upstream := prom.NewClient(id.URL, id.Own)
	r, unplanned := start(t, Config{Upstream: upstream, Workload: w}), start(t, Config{Upstream: upstream})
	unplanned.step()
	if err := r.Backfill(t.Context()); err != nil {
		t.Fatal(err)
	}
	end := now.UTC().Truncate(time.Minute).Add(-5 * time.Minute)
	text := func(expr string) string {
		return fmt.Sprintf("SELECT ts, round(sum(value)::numeric, 6) FROM promql($q$%s$q$, '%s', '%s', '1m') GROUP BY 1 ORDER BY 1",
			expr, end.Add(-30*time.Minute).Format(time.RFC3339), end.Format(time.RFC3339))
	}
	got, raw := r.ask(text(expr), "state"), unplanned.ask(text(expr), "scan")
	if got != raw || strings.Count(got, "[") < 31 {
		t.Errorf("got %s, want %s", got, raw)
	}
}
