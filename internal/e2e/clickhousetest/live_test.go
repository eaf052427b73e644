//go:build servers

package clickhousetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/api/sqlapi"
	core "github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/testkit/realclickhouse"
	"github.com/asapd/asapd/workload"
)

const events = "(ts Nullable(DateTime64(3, 'UTC')), route LowCardinality(String), ms Float64, n Int32, visitor Nullable(Int64))"

// insert adds rows that are spread over some seconds, from so many hours after the start of March 2026.
func insert(table string, rows, hours, seconds int) string {
	return fmt.Sprintf("INSERT INTO %s SELECT toDateTime64('2026-03-01', 3, 'UTC') + toIntervalHour(%d) + toIntervalMillisecond(intHash32(number) %% %d), "+
		"['/a', '/b', '/c'][1 + number %% 3], 1 + intHash32(number + 1) %% 4000 / 4, number %% 100, nullIf(number %% 41, 0) FROM numbers(%d)", table, hours, 1000*seconds, rows)
}

const timeRange = " WHERE ts BETWEEN '2026-03-01 00:07:11.5' AND '2026-03-02 21:41:03' "

var (
	hourly = "SELECT date_trunc('hour', ts) AS time, route, count(*), sum(n), max(ms) FROM e" + timeRange + "GROUP BY 1, 2 ORDER BY 1, 2"
	totals = "SELECT route, count(*), sum(n) FROM e GROUP BY 1 ORDER BY 1"
	daily  = "SELECT date_trunc('day', ts) AS time, count(*), sum(n) FROM e GROUP BY 1 ORDER BY 1"
)

func workloadOf(tables []workload.Table, queries ...string) *workload.Workload {
	w := &workload.Workload{Tables: tables}
	for i, text := range queries {
		w.Queries = append(w.Queries, workload.Query{Name: fmt.Sprint("q", i), Language: workload.SQL, Text: text, Every: time.Second, Range: time.Hour})
	}
	return w
}

// dump writes a table of ClickHouse to a file, from which the engine reads it without any of the code under test.
func dump(t *testing.T, server *realclickhouse.Server, from string) []workload.Table {
	path := filepath.Join(t.TempDir(), "e.csv")
	rows := server.Run("SELECT concat(toString(ts), 'Z'), route, toDecimalString(ms, 2), n, visitor FROM " + from)
	if err := os.WriteFile(path, []byte("ts,route,ms,n,visitor\n"+strings.NewReplacer("\t", ",", `\N`, "").Replace(rows)), 0o600); err != nil {
		t.Fatal(err)
	}
	return []workload.Table{{Name: "e", Path: path, Time: "ts"}}
}

type service struct {
	*core.Server
	api *promapi.Server
	log bytes.Buffer
}

func serve(t *testing.T, w *workload.Workload) *service {
	s := &service{api: promapi.New(promapi.Config{})}
	s.Server = must(core.New(t.Context(), core.Config{Workload: w, Log: slog.New(slog.NewTextHandler(&s.log, nil))}))
	sqlapi.Mount(s.api, s.Tables)
	return s
}

func (s *service) step(t *testing.T) {
	t.Helper()
	if err := s.CatchUp(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func (s *service) ask(text string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.api.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/asap/api/sql", strings.NewReader(text)))
	return w
}

// agree checks some queries' sources, and their answers against the engine's over a copy of the rows.
func (s *service) agree(t *testing.T, server *realclickhouse.Server, when, source string, queries ...string) {
	t.Helper()
	files := serve(t, workloadOf(dump(t, server, "e")))
	for _, text := range queries {
		want, got := files.ask(text), s.ask(text)
		if got.Code != http.StatusOK || got.Body.String() != want.Body.String() || got.Header().Get("X-Asap-Source") != source {
			t.Errorf("%s: %s\nwant from %s %.300s\ngot %v %.300s\n%s", when, text, source, want.Body, got.Header(), got.Body, &s.log)
		}
	}
}

func TestStatesFollowTheTable(t *testing.T) {
	t.Parallel()
	const rows = 40_000
	server := realclickhouse.Start(t)
	server.Run("CREATE TABLE e "+events+" ENGINE = MergeTree PARTITION BY toDate(ts) ORDER BY ts SETTINGS allow_nullable_key = 1", insert("e", rows, 0, 48*3600))
	s := serve(t, workloadOf([]workload.Table{{Name: "e", ClickHouse: server.DSN, Time: "ts"}}, hourly, daily))
	s.agree(t, server, "before a plan", "scan", hourly)
	s.step(t)
	s.agree(t, server, "at first", "state", hourly, daily)
	sent, received := server.Traffic()
	if t.Logf("%d queries gave %d bytes", len(sent), received); received > rows {
		t.Errorf("%d bytes came for %d rows, which is more than panes and edges:\n%s", received, rows, strings.Join(sent, "\n\n"))
	}

	server.Run(insert("e", 50, 5, 60))
	s.agree(t, server, "after late rows", "state", hourly, daily)
	sent, received = server.Traffic()
	if all := strings.Join(sent, "\n"); received > 10_000 || !strings.Contains(all, "`ts` >= toDateTime64('2026-03-01 05:00:00'") {
		t.Errorf("late rows in one pane took %d bytes:\n%s", received, all)
	}
	server.Run("OPTIMIZE TABLE e FINAL")
	s.agree(t, server, "after a merge", "state", daily)
	if sent, _ = server.Traffic(); strings.Contains(strings.Join(sent, "\n"), "GROUP BY") {
		t.Errorf("a merge changes no row, but took:\n%s", strings.Join(sent, "\n"))
	}
	for _, change := range []string{
		insert("e", 500, 47, 7200),
		"INSERT INTO e VALUES (NULL, '/null', 1, 1, 1), ('1969-12-31 23:59:59.999', '/old', 1, 1, 1)",
		"ALTER TABLE e UPDATE n = n + 1 WHERE route = '/b' SETTINGS mutations_sync = 2",
		"DELETE FROM e WHERE route = '/null' OR ts < '2026-03-01 09:00:00'",
		"ALTER TABLE e DROP PARTITION ('2026-03-02')",
	} {
		server.Run(change)
		s.agree(t, server, change, "state", hourly, daily)
	}

	server.Run("CREATE TABLE other AS e", insert("other", rows/2, 3, 30*3600), "EXCHANGE TABLES e AND other")
	s.agree(t, server, "as another table", "scan", hourly)
	s.step(t)
	s.agree(t, server, "built again", "state", hourly)

	// Each of several writers finds its own rows at once, while parts are merged and the service steps.
	var writers sync.WaitGroup
	for writer := range 3 {
		writers.Go(func() {
			for i := 1; i <= 8; i++ {
				must(server.Try(fmt.Sprintf("INSERT INTO e VALUES ('2026-03-01 %02d:30:00', 'w%d', 1, 1, 1)", 2*i, writer)))
				if got := s.ask(hourly); strings.Count(got.Body.String(), fmt.Sprintf(`"w%d",1,`, writer)) != i || got.Header().Get("X-Asap-Source") != "state" {
					t.Errorf("writer %d does not find its %d rows in a state: %v", writer, i, got.Header())
				}
				s.step(t)
			}
		})
	}
	writers.Wait()

	server.Run("ALTER TABLE e MODIFY SETTING enable_block_number_column = 1, enable_block_offset_column = 1")
	s.agree(t, server, "altered", "scan", hourly)
	s.step(t)
	server.Run("UPDATE e SET n = 5 WHERE route = '/c'")
	s.agree(t, server, "after a lightweight update", "scan", hourly)
	s.step(t)

	server.Away.Store(true)
	got := s.ask(daily)
	if got.Code != http.StatusServiceUnavailable || !strings.Contains(got.Body.String(), "cannot be reached") || !strings.Contains(s.Status().Trouble, "cannot be reached") {
		t.Errorf("without the server: got %d %s, and the trouble %q", got.Code, got.Body, s.Status().Trouble)
	}
	if shown := got.Body.String() + s.log.String() + string(must(json.Marshal(s.Status()))) + string(must(json.Marshal(s.Plan()))); strings.Contains(shown, "s3cr3t") {
		t.Errorf("the password is in %s", shown)
	}
	server.Run(insert("e", 50, 20, 60))
	server.Away.Store(false)
	s.agree(t, server, "when the server is back", "state", hourly, daily)
}

func TestStatesThatCannotFollowDoNotAnswer(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	tables := []workload.Table{{Name: "e", ClickHouse: server.DSN, Time: "ts"}}
	faults := func(s *service) string { return string(must(json.Marshal(s.Status()))) }

	server.Run("CREATE TABLE e "+events+" ENGINE = Memory", insert("e", 30_000, 0, 48*3600))
	s := serve(t, workloadOf(tables, hourly))
	s.step(t)
	if s.agree(t, server, "in memory", "scan", hourly); !strings.Contains(faults(s), "the engine Memory does not tell") {
		t.Errorf("the status does not say why: %s", faults(s))
	}

	server.Run("CREATE OR REPLACE TABLE e (ts DateTime, n Float64) ENGINE = Memory", "INSERT INTO e VALUES (0, 1.5)")
	if got := s.ask("SELECT max(n) > 1.2 FROM e").Body.String(); !strings.Contains(got, "[true]") {
		t.Errorf("at once after a column's type has changed: got %s", got)
	}

	server.Run("CREATE OR REPLACE TABLE e "+events+" ENGINE = MergeTree ORDER BY route", insert("e", 30_000, 0, 48*3600))
	s = serve(t, workloadOf(tables, totals))
	s.step(t)
	s.agree(t, server, "without panes", "state", totals)
	server.Run(insert("e", 10, 0, 60))
	if s.agree(t, server, "without panes, after an insert", "scan", totals); !strings.Contains(faults(s), "until table e rests") {
		t.Errorf("the status does not say why: %s", faults(s))
	}

	// Its merges replace rows, here by ones of another time.
	server.Run("CREATE OR REPLACE TABLE e "+events+" ENGINE = ReplacingMergeTree ORDER BY (ms, n)", "SYSTEM STOP MERGES e", insert("e", 30_000, 0, 24*3600), insert("e", 9_000, 30, 3600))
	s = serve(t, workloadOf(tables, hourly))
	s.step(t)
	s.agree(t, server, "before replacing", "state", hourly)
	server.Run("SYSTEM START MERGES e", "OPTIMIZE TABLE e FINAL")
	s.agree(t, server, "after replacing", "state", hourly)
}

func TestStatesHeedPoliciesAndGrants(t *testing.T) {
	t.Parallel()
	server := realclickhouse.Start(t)
	server.Run("CREATE TABLE e "+events+" ENGINE = MergeTree ORDER BY route", insert("e", 30_000, 0, 48*3600))
	s := serve(t, workloadOf([]workload.Table{{Name: "e", ClickHouse: server.DSN, Time: "ts"}}, hourly))
	s.step(t)
	s.agree(t, server, "at first", "state", hourly)

	server.Restrict("<databases><test><e><filter>route = '/a'</filter></e></test></databases>")
	s.agree(t, server, "under a row policy", "scan", hourly)
	s.step(t)
	if got := s.ask(hourly).Body.String(); strings.Contains(got, "/b") || !strings.Contains(got, "/a") {
		t.Errorf("under a row policy: got %.300s", got)
	}

	server.Restrict("")
	for s.ask(hourly).Header().Get("X-Asap-Source") != "state" { // at the next look
		s.step(t)
	}
	s.agree(t, server, "without the policy", "state", hourly)

	server.Restrict("<grants><query>GRANT INSERT ON test.e</query><query>GRANT SELECT ON system.*</query></grants>")
	if got := s.ask(hourly); got.Code == http.StatusOK || !strings.Contains(got.Body.String(), "privileges") {
		t.Errorf("without SELECT: got %d %.300s", got.Code, got.Body)
	}
}
