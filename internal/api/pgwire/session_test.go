package pgwire

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/asapd/asapd/workload"
)

// The rows of e are a second apart from 2026-03-01 00:00Z, so 18,000 of them are before midnight in New York.
const afterMidnight = "SELECT count(*), min(ts) FROM e WHERE ts >= '2026-03-01'"

func TestStartupSettingsTakeEffectOrAreRefused(t *testing.T) {
	url := plain(serve(t, &Server{}))
	for _, parameters := range []string{
		"timezone=America/New_York", "TimeZone=us/eastern&DateStyle=ISO&client_encoding='utf-8'&extra_float_digits=3",
		"options=-c%20timezone%3DAmerica/New_York%20--work-mem%3D4MB", "options=-cTimeZone%3DAsia/Tokyo&timezone=-5",
	} {
		expect(t, connect(t, url+"&"+parameters), afterMidnight, "22000|2026-03-01 00:00:00-05")
	}
	for parameters, want := range map[string]string{
		"timezone=Mars/Olympus": "22023", "DateStyle=German": "0A000", "options=-c%20datestyle%3DISO,DMY": "0A000", "client_encoding=LATIN1": "0A000",
		"options=-c%20search_path%3Dother": "0A000", "options=-e": "42601", "timzone=UTC": "42704", "extra_float_digits=0": "0A000",
	} {
		if _, err := pgconn.Connect(t.Context(), url+"&"+parameters); codeOf(err) != want {
			t.Errorf("%s: got %v, want %s", parameters, err, want)
		}
	}
}

func TestSetFollowsTransactions(t *testing.T) {
	conn := connect(t, plain(serve(t, &Server{})))
	for _, c := range [][2]string{
		{"SET TIME ZONE 'America/New_York'; " + afterMidnight, "22000|2026-03-01 00:00:00-05"},
		{"BEGIN; SET timezone = 'Asia/Tokyo'; ROLLBACK; SHOW timezone", "America/New_York"},
		{"BEGIN; SET LOCAL timezone = 'Asia/Tokyo'; SHOW timezone; COMMIT; SHOW timezone", "Asia/Tokyo\nAmerica/New_York"},
		{"SET timezone = 'Asia/Tokyo'; SELECT 1/0", "22012"}, {"SHOW timezone", "America/New_York"},
		{"SET TIME ZONE 5; SHOW timezone", "<+05>-05"}, {"SET TIME ZONE INTERVAL '-5:30' HOUR TO MINUTE; SHOW timezone", "<-05:30>+05:30"},
		{"SET TIME ZONE '+05:30'; SELECT min(ts) FROM e", "2026-02-28 18:30:00-05:30"},
		{"SET TIME ZONE 'MET'; SELECT '2026-07-01'::timestamptz, ('2026-07-01Z'::timestamptz + n * interval '1s')::timestamp FROM e WHERE n = 0",
			"2026-07-01 00:00:00+02|2026-07-01 02:00:00"},
		{"SET TIME ZONE 'PST'", "22023"}, {"SET transform_null_equals = on", "0A000"}, {"SET ROLE other", "0A000"},
		{"SET default_transaction_isolation = 'serializable'", "0A000"}, {"SET app.user_id = 7; SET jit = off; SHOW app.user_id", "7"},
		{"SET TIME ZONE LOCAL; " + afterMidnight, "40000|2026-03-01 00:00:00+00"}, {"SET timezone TO 'asia/tokyo'", ""},
	} {
		expect(t, conn, c[0], c[1])
	}
	if told := conn.ParameterStatus("TimeZone"); told != "Asia/Tokyo" {
		t.Errorf("the client believes that the zone is %s", told)
	}
}

func TestPreparedStatementFollowsTheZone(t *testing.T) {
	conn := connect(t, plain(serve(t, &Server{})))
	_, err := conn.Prepare(t.Context(), "s", "SELECT count(*), min(ts::date) FROM e WHERE ts < $1", nil)
	must(t, err)
	expect(t, conn, "SET timezone = 'America/New_York'", "")
	result := conn.ExecPrepared(t.Context(), "s", [][]byte{[]byte("2026-03-01")}, nil, nil).Read()
	if got := fmt.Sprintf("%s", result.Rows); got != "[[18000 2026-02-28]]" {
		t.Errorf("got %s, %v", got, result.Err)
	}
}

func TestQueryStopsWhenItsClientHasGone(t *testing.T) {
	s := &Server{}
	conn := connect(t, plain(serve(t, s)))
	conn.Frontend().Send(&pgproto3.Query{String: "SELECT count(*) FROM e a, e b, e c WHERE a.n + b.n < c.n"})
	must(t, conn.Frontend().Flush())
	must(t, conn.Conn().Close())
	sessions := func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.sessions)
	}
	for deadline := time.Now().Add(20 * time.Second); sessions() > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the query still runs")
		}
	}
}

func TestExplainAnalyzeRunsTheQuery(t *testing.T) {
	conn := connect(t, plain(serve(t, &Server{})))
	for options, runs := range map[string]bool{"ANALYZE": true, "ANALYZE VERBOSE": true, "(COSTS off, ANALYZE, FORMAT text)": true, "(ANALYZE false)": false} {
		results, err := conn.Exec(t.Context(), "EXPLAIN "+options+" (SELECT n FROM e WHERE n < 7)").ReadAll()
		must(t, err)
		if plan := fmt.Sprintf("%s", results[0].Rows); strings.Contains(plan, "Actual Rows: 7") != runs || !strings.Contains(plan, "Scan") {
			t.Errorf("%s: %s", options, plan)
		}
	}
	expect(t, conn, "EXPLAIN ANALYZE SELECT 1/(n-n) FROM e", "22012")
	expect(t, conn, "EXPLAIN (FORMAT JSON) SELECT 1", "0A000")
}

func TestAPreparedQuerySeesTheRowsBelowAHeader(t *testing.T) {
	path := t.TempDir() + "/e.csv"
	must(t, os.WriteFile(path, []byte("k,n\n"), 0o600))
	server := &Server{}
	conn := connect(t, plain(serveWorkload(t, server, &workload.Workload{Tables: []workload.Table{{Name: "e", Path: path}}})))
	expect(t, conn, "SELECT count(*), sum(n) FROM e", "0|")
	_, err := conn.Prepare(t.Context(), "counted", "SELECT count(k) FROM e", nil)
	must(t, err)

	must(t, os.WriteFile(path, []byte("k,n\na,x\n"), 0o600))
	server.Service.Step(t.Context())
	result := conn.ExecPrepared(t.Context(), "counted", nil, nil, nil).Read()
	must(t, result.Err)
	if got := string(result.Rows[0][0]); got != "1" {
		t.Errorf("got %s rows, want 1", got)
	}
}
