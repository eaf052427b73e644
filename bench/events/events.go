package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/bench/duckdb"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/workload"
)

const (
	month = 30 * 24 * time.Hour
	tries = 3
	// generator has 50 routes of falling popularity, a million users, and five million customers by Zipf's law.
	generator = `SELECT TIMESTAMP '2026-01-01' + to_microseconds(i * %d) AS ts,
		'/api/route/' || floor(50 * pow(hash(i, 'route') %% 1000003 / 1000003.0, 2))::INT AS route,
		(hash(i, 'user') %% 1000000)::BIGINT AS user_id, exp(hash(i, 'ms') %% 1000003 / 125000.0) AS ms,
		floor(pow(5000000, hash(i, 'customer') %% 100000007 / 100000007.0))::BIGINT AS customer,
		(100 + hash(i, 'bytes') %% 50000)::BIGINT AS bytes
		FROM range(%d) r(i)`
	teams = `SELECT '/api/route/' || i AS route, 'team' || i % 5 AS team FROM range(50) r(i)`
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Run times the panels over some rows. It writes those to workDir unless they are there.
func Run(ctx context.Context, workDir string, rows int64, out io.Writer) error {
	if rows < 1 {
		return errors.New("it needs at least one event")
	}
	w := newWorkload(workDir, rows)
	events := w.Tables[0].Path
	err := errors.Join(
		duckdb.WriteOnce(ctx, events, fmt.Sprintf(generator, month.Microseconds()/rows, rows)), duckdb.WriteOnce(ctx, w.Tables[1].Path, teams))
	if err != nil {
		return err
	}
	info, err := os.Stat(events)
	data, dataErr := os.MkdirTemp(workDir, "events-data")
	if err = errors.Join(err, dataErr); err != nil {
		return err
	}
	defer os.RemoveAll(data)
	dir, err := datadir.Open(data, slog.Default())
	if err != nil {
		return err
	}
	defer dir.Close()
	s, built, err := serve(ctx, w, dir)
	if err != nil {
		return err
	}
	held := float64(s.Status().Bytes)
	fmt.Fprintf(out, "%d events, %.0f MB of Parquet: %d states of %.1f MB (%.1f%%), built in %.1f s\n",
		rows, float64(info.Size())/1e6, len(s.Plan().States), held/1e6, 100*held/float64(info.Size()), built.Seconds())
	s, restarted, err := serve(ctx, w, dir)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "a restart has its plan and its states in %.2f s\n", restarted.Seconds())
	for _, p := range panels {
		if err := p.compare(ctx, s.Tables, w.Tables, out); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return appends(ctx, s.Tables, int(rows/10), out)
}

func newWorkload(workDir string, rows int64) *workload.Workload {
	w := &workload.Workload{Tables: []workload.Table{
		{Name: "events", Path: filepath.Join(workDir, fmt.Sprintf("month-of-events-%d.parquet", rows)), Time: "ts"},
		{Name: "teams", Path: filepath.Join(workDir, "teams.parquet")},
	}}
	for _, p := range panels {
		q := workload.Query{Name: p.name, Language: workload.SQL, Text: during(p.text, tries), Every: 30 * time.Second, Range: month}
		if p.epsilon > 0 {
			q.Accuracy = &workload.Accuracy{Kind: workload.Relative, Epsilon: p.epsilon}
		}
		w.Queries = append(w.Queries, q)
	}
	return w
}

// serve also returns how long the server took to have its states.
func serve(ctx context.Context, w *workload.Workload, dir *datadir.Dir) (*server.Server, time.Duration, error) {
	began := time.Now()
	s, err := server.New(ctx, server.Config{Workload: w, Dir: dir})
	if err == nil {
		err = s.Backfill(ctx)
	}
	return s, time.Since(began), err
}

// result is the last column of an answer.
type result struct {
	numbers []float64
	seconds float64
	how     string
}

func median(all []result) float64 {
	bySeconds := func(a, b result) int { return cmp.Compare(a.seconds, b.seconds) }
	return slices.SortedFunc(slices.Values(all), bySeconds)[len(all)/2].seconds
}

func (p panel) compare(ctx context.Context, s *tables.Service, files []workload.Table, out io.Writer) error {
	var ours, exact, sketched []result
	worst := 0.0
	for try := range tries {
		got, err := ask(ctx, s, during(p.text, try))
		want, exactErr := askDuckDB(ctx, files, during(p.exactForDuckDB(), try))
		if err = errors.Join(err, exactErr); err != nil || len(got.numbers) != len(want.numbers) {
			return cmp.Or(err, fmt.Errorf("asapd gives %d rows, and DuckDB %d", len(got.numbers), len(want.numbers)))
		}
		ours, exact = append(ours, got), append(exact, want)
		for i, x := range want.numbers {
			worst = max(worst, math.Abs(got.numbers[i]/x-1))
		}
		if p.sketched == "" {
			continue
		}
		estimate, err := askDuckDB(ctx, files, during(p.sketched, try))
		if err != nil {
			return err
		}
		sketched = append(sketched, estimate)
	}
	line := fmt.Sprintf("%s: asapd %.1f ms (%s), worst error %.2f%%; DuckDB exact %.0f ms (%.0f times)",
		p.name, 1e3*median(ours), ours[0].how, 100*worst, 1e3*median(exact), median(exact)/median(ours))
	for _, other := range ours[1:] {
		if other.how != ours[0].how {
			line += "; one try was " + other.how
		}
	}
	if sketched != nil {
		line += fmt.Sprintf(", approximate %.0f ms (%.0f times)", 1e3*median(sketched), median(sketched)/median(ours))
	}
	_, err := fmt.Fprintln(out, line)
	return err
}

// ask times a statement from its text to its last batch of rows.
func ask(ctx context.Context, s *tables.Service, text string) (r result, _ error) {
	began := time.Now()
	st, err := s.Prepare(ctx, text, nil)
	if err != nil {
		return r, err
	}
	var rows vector.Batch
	a, err := s.Answer(ctx, st, nil, func(b *vector.Batch) error {
		rows.Append(b)
		return nil
	})
	r.seconds, r.how = time.Since(began).Seconds(), a.Source+", "+a.Guarantee.String()
	if a.Source != planfile.FromState {
		r.how += ": " + a.Reason
	}
	last := len(st.Root.Schema()) - 1
	for row := 0; row < rows.Rows && err == nil; row++ {
		var x float64
		x, err = strconv.ParseFloat(engine.Text(rows.Columns[last].Value(row, st.Root.Schema()[last].Type)), 64)
		r.numbers = append(r.numbers, x)
	}
	return r, err
}

// askDuckDB times a statement by DuckDB's own timer, which leaves out its start.
func askDuckDB(ctx context.Context, files []workload.Table, statement string) (r result, _ error) {
	script := "SET enable_progress_bar = false;\n"
	for _, t := range files {
		script += fmt.Sprintf("CREATE VIEW %s AS FROM %s;\n", t.Name, duckdb.Quote(t.Path))
	}
	command := duckdb.Command(ctx, "-list", "-noheader", "-bail")
	command.Stdin = strings.NewReader(script + ".timer on\n" + statement + ";\n")
	output, err := command.CombinedOutput()
	if err != nil {
		return r, fmt.Errorf("running DuckDB (set ASAPD_DUCKDB to its path): %w %s", err, output)
	}
	for line := range strings.Lines(string(output)) {
		if _, err := fmt.Sscanf(line, "Run Time (s): real %f", &r.seconds); err == nil {
			continue
		}
		x, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, "|")+1:]), 64)
		if err != nil {
			return r, fmt.Errorf("DuckDB printed %q: %w", line, err)
		}
		r.numbers = append(r.numbers, x)
	}
	return r, nil
}
