//go:build servers && unix

package sqltest

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/bench/duckdb"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/internal/source/growing"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/workload"
)

func TestTableStatesOutliveARestartWhileTheirRowsAreTheSame(t *testing.T) {
	const rows = 500_000
	tables := eventTables(t, rows)
	w := &workload.Workload{Tables: tables, Accuracy: &workload.Accuracy{Kind: workload.Relative, Epsilon: 0.01}}
	for _, p := range panels[:5] {
		w.Queries = append(w.Queries, workload.Query{Name: p.name, Language: workload.SQL, Text: p.during("02 00:07:11", "30 00:07:11"), Every: time.Minute})
	}
	dir, err := datadir.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	// restart also checks each answer against a scan, and how many states were built anew.
	restart := func(after string, wantBuilt func(planned int) int) *server.Server {
		t.Helper()
		var log bytes.Buffer
		s := serve(t, server.Config{Workload: w, Dir: dir, Log: slog.New(slog.NewTextHandler(&log, nil))})
		planned := len(s.Plan().States)
		if built := planned - strings.Count(log.String(), "read from the data directory"); built != wantBuilt(planned) || planned < 2 {
			t.Errorf("after %s, %d of %d states were built", after, built, planned)
		}
		scanning := serve(t, server.Config{Workload: &workload.Workload{Tables: tables}})
		for _, q := range w.Queries {
			want, schema, _ := askServer(t, scanning, q.Text)
			got, _, how := askServer(t, s, q.Text)
			if err := differBeyond(want, got, schema, how.Guarantee.Epsilon); err != nil || how.Source != planfile.FromState {
				t.Errorf("after %s, %s is from %s: %v", after, q.Name, how.Source, err)
			}
		}
		return s
	}
	all, none, one := func(n int) int { return n }, func(int) int { return 0 }, func(int) int { return 1 }
	restart("the first start", all)
	s := restart("no change", none)

	late := growing.Batch{Format: files.CSV, Body: []byte("ts,route\n2026-04-02 00:00:00Z,route1\n")}
	if _, err := s.Tables.Append(t.Context(), "events", late); err != nil {
		t.Fatal(err)
	}
	if _, _, how := askServer(t, s, w.Queries[3].Text); how.Source != planfile.FromState {
		t.Errorf("after an append, the join is from %s", how.Source)
	}
	s.Tables.Save(t.Context())
	s = restart("an append that was saved", none)

	if err := os.Truncate(dir.Place("table-states/"+s.Plan().States[0].ID), 40); err != nil {
		t.Fatal(err)
	}
	restart("damage to one", one)

	if err := os.Remove(tables[0].Path); err != nil {
		t.Fatal(err)
	}
	if err := duckdb.WriteOnce(t.Context(), tables[0].Path, strings.Replace(fmt.Sprintf(eventsOfMarch, rows), "(i, 1)", "(i, 7)", 1)); err != nil {
		t.Fatal(err)
	}
	restart("another file", all)
}
