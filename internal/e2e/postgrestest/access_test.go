//go:build servers

package postgrestest

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/api/pgwire"
	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/api/sqlapi"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/testkit/realpostgres"
	"github.com/asapd/asapd/workload"
)

func TestStatesAnswerOnlyTheirRole(t *testing.T) {
	r := newRig(t, events+"GRANT guest TO reader").serve(byHour)
	text := over(unaligned, byHour)
	for _, user := range []string{"reader:wrong", "reader", "guest:secret", "nobody:secret"} {
		if _, err := dial(t, r.url(user)); sqlstate.Of(err, "") != "28P01" {
			t.Errorf("%s: got %v", user, err)
		}
	}
	if a := r.through("guest:welcome").ask(text); a.code() != "42501" {
		t.Errorf("a role without the privilege: got %v", a.err)
	}
	expect(t, r.through(realpostgres.Superuser), r.direct(reader), text, false, 0)
	ours := r.through(reader)
	ours.must("SET ROLE guest")
	if a := ours.ask(text); a.code() != "42501" {
		t.Errorf("after SET ROLE: got %v", a.err)
	}
	ours.must("RESET ROLE")
	expect(t, ours, r.direct(reader), text, true, 0)

	api := promapi.New(promapi.Config{})
	sqlapi.Mount(api, r.core.Tables)
	for _, c := range []struct{ user, password, text, want string }{
		{"", "", text, "401 "}, {"reader", "wrong", text, "401 "}, {"guest", "secret", text, "401 "},
		{"reader", "secret", text, "200 state"},
		{"reader", "secret", "SELECT upper(route), address FROM events LIMIT 1", "200 upstream"},
		{"reader", "secret", "SELECT 1; DELETE FROM events", "422 "},
	} {
		request, response := httptest.NewRequest(http.MethodPost, "/asap/api/sql", strings.NewReader(c.text)), httptest.NewRecorder()
		request.SetBasicAuth(c.user, c.password)
		api.ServeHTTP(response, request)
		if got := fmt.Sprint(response.Code, " ", response.Header().Get("X-Asap-Source")); got != c.want {
			t.Errorf("%s over HTTP: got %q, want %q: %.200s", c.user, got, c.want, response.Body)
		}
	}

	r.exec("ALTER TABLE events ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON events USING (route = 'r1')")
	expect(t, ours, r.direct(reader), text, false, 0) // at once
	r.exec("ALTER TABLE events DISABLE ROW LEVEL SECURITY; REVOKE SELECT ON events FROM reader")
	if a := ours.ask(text); a.code() != "42501" {
		t.Errorf("after REVOKE: got %v", a.err)
	}
}

func TestRowsThatDependOnTheSessionGetNoState(t *testing.T) {
	const script = `CREATE TABLE policed AS TABLE events; ALTER TABLE policed ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON policed USING (route = 'r1');
		CREATE FUNCTION allowed(text) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN $1 = current_setting('app.route', true); END$$;
		CREATE VIEW recent AS SELECT * FROM events WHERE ts < now();
		CREATE VIEW mine AS SELECT * FROM events WHERE route <> current_user;
		CREATE VIEW tenant AS SELECT * FROM events WHERE allowed(route);
		CREATE VIEW local AS SELECT * FROM events WHERE ts::text > '2026';
		CREATE VIEW nested AS TABLE recent;
		CREATE VIEW through_policy AS TABLE policed;
		CREATE VIEW by_catalog AS SELECT e.* FROM events e, pg_database d;`
	var panels []string
	for _, name := range strings.Fields("policed recent mine tenant local nested through_policy by_catalog") {
		panels = append(panels, "SELECT route, count(*) FROM "+name+" WHERE %s GROUP BY 1")
	}
	r := newRig(t, events+script).serve(panels...)
	plan := r.core.Plan()
	if len(plan.States) > 0 || len(plan.Queries) != len(panels) {
		t.Fatalf("the plan has %d states and %d queries", len(plan.States), len(plan.Queries))
	}
	for i, q := range plan.Queries {
		if q.Source != "upstream" || !strings.Contains(q.Reason, "public.") && !strings.Contains(q.Reason, "catalog") {
			t.Errorf("%s comes from %s: %s", q.Text, q.Source, q.Reason)
		}
		expect(t, r.through(reader), r.direct(reader), over(unaligned, panels[i]), false, 0)
	}
}

func TestForwardedStatementsCannotWrite(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (n int); CREATE FUNCTION add() RETURNS int LANGUAGE sql AS 'INSERT INTO t VALUES (1) RETURNING n'").serve()
	for _, text := range []string{
		"INSERT INTO t VALUES (1)", "SELECT add()", "DROP TABLE t", "VACUUM t", "ALTER SYSTEM SET work_mem = '5MB'",
		"BEGIN READ WRITE; SELECT add(); COMMIT",
		"SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE; COMMIT; SELECT add()",
		"SET default_transaction_read_only = off; COMMIT; SELECT add()",
		"SET transaction_read_only = off; SELECT add()",
		"SELECT set_config('default_transaction_read_only', 'off', false); COMMIT; SELECT add()",
		"SELECT set_config('default_transaction_' || 'read_only', 'off', false)",
		"DO $$BEGIN COMMIT; SET TRANSACTION READ WRITE; PERFORM add(); END$$",
		"COPY t TO '" + r.postgres.Dir + "/copy'",
	} {
		ours := connect(t, r.url(realpostgres.Superuser)+"?default_transaction_read_only=off&options=-c%20default_transaction_read_only%3Doff")
		if a := ours.ask(text); a.code() != "25006" {
			t.Errorf("%s: got %v", text, a.err)
		}
	}
	if rows := r.direct(reader).must("TABLE t").rows; len(rows) > 0 {
		t.Errorf("the table has %d rows", len(rows))
	}
}

func TestAsapdsOwnStandingLetsNobodyIn(t *testing.T) {
	r := newRig(t, "")
	bySocket := &workload.Workload{Postgres: workload.DSN(fmt.Sprintf("host=%s port=%d user=reader dbname=postgres", r.postgres.Dir, r.postgres.Port))}
	r.serveWith(server.Config{Workload: bySocket}, &pgwire.Server{})
	if _, err := dial(t, r.url(realpostgres.Superuser)); sqlstate.Of(err, "") != "28000" {
		t.Errorf("got %v", err)
	}
	r.serveWith(server.Config{Workload: bySocket}, &pgwire.Server{Password: "port"})
	if _, err := dial(t, r.url("reader:wrong")); sqlstate.Of(err, "") != "28P01" {
		t.Errorf("with a wrong password: got %v", err)
	}
	r.through("reader:port").must("SELECT 1")
}

func TestPsqlWithTLSOnEitherSide(t *testing.T) {
	web := httptest.NewTLSServer(http.NotFoundHandler())
	certificate := web.TLS.Certificates[0]
	web.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	must(t, err)
	r := newRig(t, events)
	must(t, r.postgres.Write("server.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})))
	must(t, r.postgres.Write("server.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	must(t, r.postgres.Stop())
	must(t, r.postgres.Resume("ssl=on"))
	program, err := realpostgres.Program("psql")
	must(t, err)
	psql := func(url, command string) string {
		out, _ := exec.CommandContext(t.Context(), program, "-Xw", "-c", command, url).CombinedOutput()
		return string(out)
	}
	for _, port := range []*pgwire.Server{{}, {TLS: &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}}} {
		r.serveWith(server.Config{Workload: r.workload()}, port)
		for _, command := range []string{`\d+ events`, `\dt+`, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"} {
			if got, want := psql(r.url(reader), command), psql(r.postgres.URL(reader), command); got != want || strings.Contains(got, "error") {
				t.Errorf("%s:\n%s\nwant\n%s", command, got, want)
			}
		}
		if got := psql(r.url("reader:wrong"), "SELECT 1"); !strings.Contains(got, "password authentication failed") {
			t.Errorf("with a wrong password: got %s", got)
		}
	}
}
