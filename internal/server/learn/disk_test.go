package learn

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/state/datadir"
)

func describeLearned(l *Learner, now time.Time) (lines []string) {
	for _, q := range l.Queries(now, nil) {
		var phase time.Duration
		if len(q.Forms) > 0 {
			phase = q.Forms[0].Phase
		}
		lines = append(lines, fmt.Sprintf("%s: %s; range %v, step %v, phase %v", q.Language, q.Text, q.Range, q.Step, phase))
	}
	slices.Sort(lines)
	return lines
}

// The first release wrote these files, and they are never regenerated: a change that breaks this test
// needs a migration. It had seen four requests for each of four queries, and one for a fifth.
func TestWhatTheFirstReleaseLearnedIsKept(t *testing.T) {
	const seenOnce = "SELECT max(n) FROM e"
	now := time.Date(2026, 12, 31, 11, 14, 0, 0, time.UTC)
	path := t.TempDir()
	if err := os.CopyFS(path, os.DirFS("testdata/first-release")); err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	dir, err := datadir.Open(path, slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dir.Close() })

	want := []string{
		"promql: count(req_total); range 0s, step 0s, phase 0s",
		"promql: max(req_total); range 30m0s, step 15s, phase 5s",
		"promql: sum by (job) (rate(req_total[5m])); range 1h0m0s, step 15s, phase 0s",
		"sql: SELECT k, sum(n) FROM e WHERE ts >= '2026-03-01T00:00:00Z' GROUP BY k; range 1h0m0s, step 0s, phase 0s",
	}
	upgraded := New()
	upgraded.Load(dir)
	if got := describeLearned(upgraded, now); !slices.Equal(got, want) {
		t.Errorf("after the upgrade:\n got %q\nwant %q", got, want)
	}

	if err := upgraded.Save(dir); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(dir.Place(releasedSQLFile)); !os.IsNotExist(err) {
		t.Errorf("the file of SQL is left after it was merged: %v", err)
	}
	restarted := New()
	restarted.Load(dir)
	for range enoughRequests - 1 {
		restarted.SawSQL(seenOnce, now)
	}
	want = append(want, "sql: "+seenOnce+"; range 1h0m0s, step 0s, phase 0s")
	if got := describeLearned(restarted, now); !slices.Equal(got, want) {
		t.Errorf("after a restart:\n got %q\nwant %q", got, want)
	}
	if log.Len() > 0 {
		t.Errorf("not everything was opened:\n%s", &log)
	}
}
