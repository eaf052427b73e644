package clickhouse

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/kernel"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/pass1"
	"github.com/asapd/asapd/workload"
)

func TestDSNs(t *testing.T) {
	for dsn, want := range map[string]string{
		"clickhouse://u:p@db.example/logs": "db.example:9000", "clickhouse://db.example?secure=true": "db.example:9440",
		"https://db.example/logs?limit=5&extremes=1": "db.example:8443", "http://a.example:1,b.example:2": "a.example:1 b.example:2",
		"https://u:insecure@secure.example/logs": "secure.example:8443", "https://db.example?secure=true": "db.example:8443",
	} {
		if options, err := parse(dsn); err != nil || strings.Join(options.Addr, " ") != want || options.Settings["limit"] != 0 || options.Settings["extremes"] != 0 {
			t.Errorf("%s: got %+v, %v", dsn, options, err)
		}
	}
	for _, dsn := range []string{
		"clickhouse://u:hunter2", "clickhouse://u:12/hunter2@h", "http://u:1#hunter2@h", "http://u:hunter2%zz@h", "postgres://u:hunter2@h", "tcp://h?dial_timeout=hunter2",
	} {
		if _, err := parse(dsn); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", dsn, err)
		}
	}
}

func TestTroubleNamesTheServerButNotThePassword(t *testing.T) {
	defer func(was time.Duration) { patience = was }(patience)
	for _, c := range []struct {
		scheme, want string
		code         sqlstate.Code
		handler      http.HandlerFunc // nil for a server that has stopped
	}{
		{"clickhouse", "cannot be reached", remote.Unreachable, nil},
		{"http", "cannot be reached", remote.Unreachable, nil},
		{"http", "answers with error 516", refused, func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			http.Error(w, "Code: 516. DB::Exception: "+password+" is wrong. (AUTHENTICATION_FAILED)", http.StatusForbidden)
		}},
		{"http", "is too old: asapd needs version 24", refused, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "Code: 115, e.displayText() = DB::Exception: Unknown setting aggregate_functions_null_for_empty, e.what() = DB::Exception", http.StatusNotFound)
		}},
		{"http", "Unknown setting 'max_treads'", refused, func(w http.ResponseWriter, _ *http.Request) { // a DSN's own
			http.Error(w, "Code: 115. DB::Exception: Unknown setting 'max_treads'. (UNKNOWN_SETTING)", http.StatusNotFound)
		}},
		{"http", "has not answered", remote.Unreachable, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}},
	} {
		server := httptest.NewServer(c.handler)
		address := server.Listener.Addr().String()
		if c.handler == nil {
			server.Close()
		}
		if c.want == "has not answered" {
			patience = 50 * time.Millisecond
		}
		declared := workload.Table{Name: "e", ClickHouse: workload.DSN(c.scheme + "://u:hunter%2F2@" + address)}
		source, err := Open(t.Context(), declared)
		if err == nil {
			_, err = source.Inspect(t.Context(), nil)
		}
		if shown := fmt.Sprintf("%v %+v %#[2]v", err, declared); !strings.Contains(shown, "table e: ClickHouse at "+address) || !strings.Contains(shown, c.want) ||
			strings.Contains(shown, "hunter") || sqlstate.Of(err, "") != c.code {
			t.Errorf("want %q, got %s", c.want, shown)
		}
		server.Close()
	}
}

func TestTheNativePortOfAnOldServerIsRefused(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			// The hello of 18.16.1: its name, version and revision, its time zone, host name and patch level.
			_, _ = io.WriteString(conn, "\x00\x0aClickHouse\x12\x10\x8c\xa9\x03\x03UTC\x02db\x01")
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	source, err := Open(t.Context(), workload.Table{Name: "e", ClickHouse: workload.DSN("clickhouse://" + listener.Addr().String())})
	if err == nil {
		_, err = source.Inspect(t.Context(), nil)
	}
	if sqlstate.Of(err, "") != refused || !strings.Contains(err.Error(), "is too old: asapd needs version 24 or later") {
		t.Errorf("got %v", err)
	}
}

type oneTable struct{ schema *ir.Table }

func (c oneTable) Table(string) (*ir.Table, error) { return c.schema, nil }
func (oneTable) Names() []string                   { return nil }

func TestWhatIsSent(t *testing.T) {
	described := &Table{Schema: &ir.Table{Name: "e"}, From: chsql.Table{Name: "`e`", Prefix: "_c"}}
	for _, c := range [][2]string{{"ts", "DateTime"}, {"k", "LowCardinality(String)"}, {"n", "Int64"}, {"x", "Float64"}} {
		term, _ := chsql.Column(c[0], c[1])
		described.Schema.Columns, described.From.Columns = append(described.Schema.Columns, ir.Column{Name: c[0], Type: term.Type}), append(described.From.Columns, term)
	}
	for text, parts := range map[string][]string{ // with a minus, what is not sent
		"SELECT k, avg(n) FROM e WHERE ts > '2026-03-01 00:00:00.5' GROUP BY 1": {"WHERE (`ts` >= toDateTime('2026-03-01 00:00:01', 'UTC'))", "toInt128(", "GROUP BY `_c1`", "-`x`"},
		"SELECT sum(n) FROM e WHERE k ~ 'a|b' AND x > 0":                        {"CAST(`k` AS", "sumOrNull(", "isNaN(`x`)", "GROUP BY `_c1`", "-a|b"},
		"SELECT extract(week FROM ts), count(*) FROM e GROUP BY 1":              {"toInt64(86400000000)", "GROUP BY"},
		"SELECT sum(n + 1) FROM e":                                              {"throwIf("},
		"SELECT k FROM e WHERE n + 1 > 0 AND k <> ''":                           {"WHERE (`k` <> '')", "-throwIf", "-`ts`"},
		"SELECT sum(1 / n) FROM e":                                              {"-sum", "-`k`"},
		"SELECT count(*) FROM e WHERE random() < 0.5":                           {"-count"},
		"SELECT k FROM e ORDER BY ts DESC LIMIT 5 OFFSET 2":                     {"ORDER BY `ts` DESC NULLS FIRST\nLIMIT 7"},
		"SELECT k FROM e WHERE k LIKE '_' LIMIT 5":                              {"-LIMIT"},
	} {
		q, err := sql.Lower(text, sql.Options{Catalog: oneTable{described.Schema}})
		if err != nil {
			t.Fatal(err)
		}
		sent := remote.Queries(pass1.Normalize(q.Root, pass1.Options{Fold: kernel.Evaluate}).Plan, engine.Env{Tables: map[string]table.Table{"e": described}})
		for _, part := range parts {
			if part, absent := strings.CutPrefix(part, "-"); len(sent) != 1 || strings.Contains(sent[0].Query, part) == absent {
				t.Errorf("%s: %q is there: %v\n%s", text, part, absent, sent)
			}
		}
	}
}
