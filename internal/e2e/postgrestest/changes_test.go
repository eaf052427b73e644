//go:build servers

package postgrestest

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/api/pgwire"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/workload"
)

// partitioned has the privilege only on the parent, as many do.
const partitioned = `CREATE TABLE events ` + eventColumns + ` PARTITION BY RANGE (ts);
	CREATE TABLE first PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2026-03-02Z');
	CREATE TABLE second PARTITION OF events FOR VALUES FROM ('2026-03-02Z') TO ('2026-03-03Z');
	CREATE TABLE rest PARTITION OF events DEFAULT;
	REVOKE SELECT ON first, second FROM reader;
	INSERT INTO events ` + eventRows + `; CREATE INDEX ON events (ts);`

func insert(at string) string {
	return "INSERT INTO events (ts, route, ms) VALUES ('" + at + "', 'r1', 1e6)"
}

// shows waits until states give PostgreSQL's answer.
func (r *rig) shows(what, text string, ours, theirs *client) {
	r.t.Helper()
	var last string
	defer func() {
		if r.t.Failed() {
			r.t.Log(last)
		}
	}()
	r.eventually(what+" shows", func() bool {
		got := ours.must(text)
		difference := got.differs(theirs.must(text), 0)
		last = fmt.Sprint(difference, got.notices)
		return got.fromStates && difference == ""
	})
}

var copied = regexp.MustCompile(`statement: COPY .*\n.*\n\s*WHERE (.*)`)

func TestChangesShow(t *testing.T) {
	for name, script := range map[string]string{
		"table":       events,
		"partitioned": partitioned,
		"view":        strings.ReplaceAll(events, "events", "raw") + "CREATE VIEW events AS TABLE raw;",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, script)
			w := r.workload(byHour)
			w.Staleness = new(4 * time.Second)
			r.serveWith(server.Config{Workload: w}, &pgwire.Server{})
			ours, theirs, text := r.through(reader), r.direct(reader), over(unaligned, byHour)
			slow := r.postgres.Connect(t)
			must(t, slow.Exec(t.Context(), "BEGIN;"+insert("2026-03-01 09:30Z")).Close())
			for _, change := range []string{
				insert("2026-03-05 00:00:09Z"),
				insert("2026-03-02 12:30Z"),
				"UPDATE events SET ms = ms + 1000 WHERE ts BETWEEN '2026-03-02 12:10Z' AND '2026-03-02 12:11Z'",
				"UPDATE events SET ts = ts + interval '1 day' WHERE ts BETWEEN '2026-03-02 12:20Z' AND '2026-03-02 12:21Z'",
				"DELETE FROM events WHERE ts BETWEEN '2026-03-02 12:40Z' AND '2026-03-02 12:41Z'",
			} {
				logged := len(r.postgres.Log())
				r.exec(change + "; SELECT pg_stat_force_next_flush()") // which only saves the test ten seconds
				r.shows(change, text, ours, theirs)
				for _, m := range copied.FindAllStringSubmatch(r.postgres.Log()[logged:], -1) {
					if !strings.HasPrefix(m[1], `("ts" >= '2026-03-0`) || !strings.Contains(m[1], `AND "ts" <= '2026-03-`) {
						t.Errorf("after %s, more than some panes are read again: %s", change, m[1])
					}
				}
			}
			// Its rows are not counted while its connection stays in a transaction.
			must(t, slow.Exec(t.Context(), "COMMIT; BEGIN; SELECT 1").Close())
			r.shows("a transaction that commits late", text, ours, theirs)
			must(t, slow.Exec(t.Context(), "COMMIT").Close())
			last := map[string]string{"table": "TRUNCATE events", "partitioned": "DROP TABLE second", "view": "CREATE OR REPLACE VIEW events AS SELECT * FROM raw WHERE ms > 9"}[name]
			r.exec(last)
			r.shows(last, text, ours, theirs)
		})
	}
}

func TestWithoutStalenessNewRowsShowAtOnce(t *testing.T) {
	r := newRig(t, events)
	w := r.workload(byHour)
	w.Staleness = new(time.Duration(0))
	r.serveWith(server.Config{Workload: w}, &pgwire.Server{})
	ours, theirs := r.through(reader), r.direct(reader)
	for _, at := range []string{"2026-03-04 23:59:59Z", "2026-03-06 00:00Z", "2026-03-06 00:00:01Z"} {
		r.exec(insert(at))
		expect(t, ours, theirs, over(unaligned, byHour), true, 0)
	}
	r.exec("ALTER TABLE events ALTER ms TYPE int")
	expect(t, ours, theirs, over(unaligned, byHour), false, 0)
	r.shows("the new type", over(unaligned, byHour), ours, theirs)
	r.exec("ALTER TABLE events RENAME TO old; CREATE TABLE events AS SELECT * FROM old WHERE visitor > 99")
	expect(t, ours, theirs, over(unaligned, byHour), false, 0)
	r.shows("the table that has taken the name", over(unaligned, byHour), ours, theirs)
}

func TestARowThatComesAndGoesBetweenInspectionsDoesNotStay(t *testing.T) {
	r := newRig(t, events)
	w := r.workload(byHour)
	w.Staleness = new(time.Hour)
	r.serveWith(server.Config{Workload: w}, &pgwire.Server{})
	must(t, r.core.Tables.Invalidate(t.Context(), "events"))
	r.exec(insert("2026-03-02 12:30Z"))
	r.core.Tables.Step(t.Context()) // no inspection is due, but the state is built
	r.exec("DELETE FROM events WHERE ms = 1e6")
	r.shows("that it is gone", over(unaligned, byHour), r.through(reader), r.direct(reader))
}

func TestWhilePostgresIsAway(t *testing.T) {
	r := newRig(t, events).serve(byHour)
	ours, changed := r.through(reader), r.through(reader)
	sealed := over(aligned, byHour)
	want := r.direct(reader).must(sealed)
	changed.must("SET TimeZone = 'Asia/Tokyo'")
	must(t, r.postgres.Stop())
	r.eventually("the status tells", func() bool { return strings.Contains(r.core.Status().Trouble, "cannot be reached") })
	for code, c := range map[string]*client{"57P01": ours, "08006": r.through(reader)} {
		got := c.ask(sealed)
		got.fields = want.fields // only PostgreSQL knows which table a column is of
		if why := got.differs(want, 0); why != "" || !got.fromStates {
			t.Errorf("a sealed range: %s", why)
		}
		for _, text := range []string{over("ts >= '2026-03-02Z'", byHour), over(unaligned, byHour), "SELECT version()", "SHOW server_version", "TABLE pg_class", "TABLE events"} {
			if a := c.ask(text); a.code() != code {
				t.Errorf("%s: got %v, want the code %s", text, a.err, code)
			}
		}
	}
	if a := changed.ask(sealed); a.err == nil {
		t.Error("a session whose settings are not known is answered")
	}
	for user, code := range map[string]sqlstate.Code{"reader:wrong": "28P01", "guest:welcome": "08006"} {
		if _, err := dial(t, r.url(user)+"?asapd.notices=on"); sqlstate.Of(err, "") != code {
			t.Errorf("%s: got %v, want the code %s", user, err, code)
		}
	}
	must(t, r.postgres.Resume())
	r.eventually("the stranded connection ends", func() bool { return ours.ask("-- ping").err != nil })
	r.admin = r.postgres.Connect(t)
	r.exec(insert("2026-03-02 12:30Z"))
	r.shows("a row after the restart", over(unaligned, byHour), r.through(reader), r.direct(reader))
}

func TestAStateIsBuiltOnceItsFaultIsGone(t *testing.T) {
	r := newRig(t, events+insert("infinity")).serve(byHour)
	ours, theirs := r.through(reader), r.direct(reader)
	if a := ours.must(over(unaligned, byHour)); a.fromStates || !strings.Contains(fmt.Sprint(a.notices), "infinite") {
		t.Errorf("got the notices %q", a.notices)
	}
	r.exec("DELETE FROM events WHERE NOT isfinite(ts)")
	r.shows("the state", over(unaligned, byHour), ours, theirs)
}

// severable passes connections on to an address until it is told to drop all bytes, as a broken network does.
func severable(t *testing.T, to string) (address string, severed *atomic.Bool) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	severed = new(atomic.Bool)
	pass := func(from, to net.Conn) {
		defer context.AfterFunc(t.Context(), func() { _ = from.Close() })()
		defer to.Close()
		buffer := make([]byte, 1<<16)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			if !severed.Load() {
				_, _ = to.Write(buffer[:n]) // the other direction notices
			}
		}
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", to); err == nil {
				go pass(near, far)
				go pass(far, near)
			}
		}
	}()
	return listener.Addr().String(), severed
}

func TestWhilePostgresIsSilent(t *testing.T) {
	t.Parallel()
	r := newRig(t, events)
	address, severed := severable(t, r.postgres.Address())
	w := r.workload(byHour)
	w.Postgres = workload.DSN("postgres://" + reader + "@" + address + "/postgres")
	r.serveWith(server.Config{Workload: w}, &pgwire.Server{})
	ours, sealed := r.through(reader), over(aligned, byHour)
	want := r.direct(reader).must(sealed)
	severed.Store(true)
	for _, got := range []answer{ours.ask(sealed), r.through(reader).ask(sealed)} {
		got.fields = want.fields
		if why := got.differs(want, 0); why != "" || !got.fromStates {
			t.Errorf("a sealed range: %s", why)
		}
	}
}
