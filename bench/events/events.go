package events

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/asapd/asapd/bench/duckdb"
	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/api/sqlapi"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/server"
	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/workload"
)

const (
	month = 30 * 24 * time.Hour
	tries = 3
	// generator has 50 routes of falling popularity and a million users.
	generator = `SELECT TIMESTAMP '2026-01-01' + to_microseconds(i * %d) AS ts,
		'/api/route/' || floor(50 * pow(hash(i, 'route') %% 1000003 / 1000003.0, 2))::INT AS route,
		(hash(i, 'user') %% 1000000)::BIGINT AS user_id, exp(hash(i, 'ms') %% 1000003 / 125000.0) AS ms
		FROM range(%d) r(i)`
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A panel's text has a place for what it reads. Each row is a key and a number.
type panel struct {
	name, exact, approximate string
	epsilon                  float64
}

var panels = []panel{
	{"p99 by route", "SELECT route, percentile_cont(0.99) WITHIN GROUP (ORDER BY ms) FROM %s GROUP BY 1", "SELECT route, approx_quantile(ms, 0.99) FROM %s GROUP BY 1", 0.01},
	{"distinct users", "SELECT 'all', count(DISTINCT user_id) FROM %s", "SELECT 'all', approx_count_distinct(user_id) FROM %s", 0.02},
	{"top 10 routes", "SELECT route, count(*) FROM %s GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10", "SELECT unnest(approx_top_k(route, 10)), 0 FROM %s", 0},
}

// during is about four weeks of a table, between times that are on no pane's edge.
func during(table string, try int) string {
	from := start.Add(time.Duration(try+1) * (7*time.Hour + 13*time.Minute + 17*time.Second))
	return fmt.Sprintf("%s WHERE ts BETWEEN '%s' AND '%s'", table, from.Format(time.DateTime), from.Add(28*24*time.Hour+19*time.Minute).Format(time.DateTime))
}

// Run writes the data to workDir unless it is there.
func Run(ctx context.Context, workDir string, out io.Writer) error {
	return run(ctx, workDir, 50_000_000, out)
}

func run(ctx context.Context, workDir string, rows int64, out io.Writer) error {
	path := filepath.Join(workDir, fmt.Sprintf("events-%d.parquet", rows))
	if err := duckdb.WriteOnce(ctx, path, fmt.Sprintf(generator, month.Microseconds()/rows, rows)); err != nil {
		return err
	}
	info, err := os.Stat(path)
	data, dataErr := os.MkdirTemp(workDir, "events-appends")
	if err = errors.Join(err, dataErr); err != nil {
		return err
	}
	defer os.RemoveAll(data)
	dir, err := datadir.Open(data, slog.Default())
	if err != nil {
		return err
	}
	defer dir.Close()
	w := &workload.Workload{Tables: []workload.Table{{Name: "events", Path: path, Time: "ts"}}}
	for _, p := range panels {
		q := workload.Query{Name: p.name, Language: workload.SQL, Text: fmt.Sprintf(p.exact, during("events", tries)), Every: 30 * time.Second, Range: month}
		if p.epsilon > 0 {
			q.Accuracy = &workload.Accuracy{Kind: workload.Relative, Epsilon: p.epsilon}
		}
		w.Queries = append(w.Queries, q)
	}
	began := time.Now()
	s, err := server.New(ctx, server.Config{Workload: w, Dir: dir})
	if err != nil {
		return err
	}
	if err := s.Backfill(ctx); err != nil {
		return err
	}
	held := float64(s.Status().Bytes)
	fmt.Fprintf(out, "%d events, %.0f MB of Parquet: states of %.1f MB (%.1f%%), built in %.1f s\n",
		rows, float64(info.Size())/1e6, held/1e6, 100*held/float64(info.Size()), time.Since(began).Seconds())
	for _, p := range panels {
		if err := p.compare(ctx, s.Tables, duckdb.Quote(path), out); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return appends(ctx, s.Tables, int(rows/10), out)
}

func (p panel) compare(ctx context.Context, s *tables.Service, file string, out io.Writer) error {
	var ours, exact, approximate []float64
	worst, how := 0.0, ""
	for try := range tries {
		began, got := time.Now(), map[string]float64{}
		st, err := s.Prepare(ctx, fmt.Sprintf(p.exact, during("events", try)), nil)
		if err != nil {
			return err
		}
		a, err := s.Answer(ctx, st, nil, func(b *vector.Batch) (err error) {
			for row := 0; row < b.Rows && err == nil; row++ {
				got[vector.Values[string](b.Columns[0])[row]], err = strconv.ParseFloat(engine.Text(b.Columns[1].Value(row, st.Root.Schema()[1].Type)), 64)
			}
			return err
		})
		ours, how = append(ours, time.Since(began).Seconds()), a.Source+", "+a.Guarantee.String()
		want, slow, exactErr := duckDB(ctx, fmt.Sprintf(p.exact, during(file, try)))
		_, quick, approximateErr := duckDB(ctx, fmt.Sprintf(p.approximate, during(file, try)))
		if err = errors.Join(err, exactErr, approximateErr); err != nil || len(got) != len(want) {
			return cmp.Or(err, fmt.Errorf("asapd gives %d rows, and DuckDB %d", len(got), len(want)))
		}
		exact, approximate = append(exact, slow), append(approximate, quick)
		for key, v := range want {
			worst = max(worst, math.Abs(got[key]/v-1))
		}
	}
	median := func(seconds []float64) float64 { return slices.Sorted(slices.Values(seconds))[tries/2] }
	_, err := fmt.Fprintf(out, "%s: asapd %.1f ms (%s), worst error %.2f%%; DuckDB exact %.0f ms (%.0f times), approximate %.0f ms (%.0f times)\n", p.name,
		1e3*median(ours), how, 100*worst, 1e3*median(exact), median(exact)/median(ours), 1e3*median(approximate), median(approximate)/median(ours))
	return err
}

// duckDB returns a statement's rows and its seconds by DuckDB's own timer, which leaves out its start.
func duckDB(ctx context.Context, statement string) (rows map[string]float64, seconds float64, err error) {
	command := duckdb.Command(ctx, "-list", "-noheader", "-bail")
	command.Stdin = strings.NewReader("SET enable_progress_bar = false;\n.timer on\n" + statement + ";\n")
	output, err := command.CombinedOutput()
	if err != nil {
		return nil, 0, fmt.Errorf("running DuckDB (set ASAPD_DUCKDB to its path): %w %s", err, output)
	}
	rows = map[string]float64{}
	for line := range strings.Lines(string(output)) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "|"); ok {
			rows[key], err = strconv.ParseFloat(value, 64)
		} else {
			_, err = fmt.Sscanf(line, "Run Time (s): real %f", &seconds)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("DuckDB printed %q: %w", line, err)
		}
	}
	return rows, seconds, nil
}

// appends times Arrow batches through the HTTP handler, until they are on disk and in the states.
func appends(ctx context.Context, s *tables.Service, rows int, out io.Writer) error {
	const n = 100_000
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "ts", Type: &arrow.TimestampType{Unit: arrow.Microsecond}}, {Name: "route", Type: arrow.BinaryTypes.String},
		{Name: "user_id", Type: arrow.PrimitiveTypes.Int64}, {Name: "ms", Type: arrow.PrimitiveTypes.Float64},
	}, nil)
	bodies := make([]bytes.Buffer, max(1, rows/n))
	for b := range bodies {
		times, routes, users, ms := make([]int64, n), make([]string, n), make([]int64, n), make([]float64, n)
		for i := range n {
			at := int64(b*n + i)
			times[i], routes[i], users[i], ms[i] = start.Add(month).UnixMicro()+at*50_000, fmt.Sprint("/api/route/", at*7%50), at*7919%1_000_000, float64(1+at%2999)
		}
		record, err := (&vector.Batch{Rows: n, Columns: []*vector.Vector{vector.Of(times...), vector.Of(routes...), vector.Of(users...), vector.Of(ms...)}}).ToRecord(schema)
		if err != nil {
			return err
		}
		w := ipc.NewWriter(&bodies[b], ipc.WithSchema(schema))
		if err := errors.Join(w.Write(record), w.Close()); err != nil {
			return err
		}
	}
	api := promapi.New(promapi.Config{})
	sqlapi.Mount(api, s)
	began := time.Now()
	for b := range bodies {
		r, w := httptest.NewRequestWithContext(ctx, http.MethodPost, "/asap/api/tables/events", &bodies[b]), httptest.NewRecorder()
		r.Header.Set("Content-Type", "application/vnd.apache.arrow.stream")
		if api.ServeHTTP(w, r); w.Code != http.StatusOK {
			return fmt.Errorf("an append failed: %s", w.Body)
		}
		if b%5 == 4 || b == len(bodies)-1 {
			s.Step(ctx)
		}
	}
	_, err := fmt.Fprintf(out, "appends as Arrow, with fsync, compaction and the states kept current: %.0f rows/s\n", float64(n*len(bodies))/time.Since(began).Seconds())
	return err
}
