package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/asapd/asapd/internal/testkit/realpostgres"
	"github.com/asapd/asapd/internal/testkit/realprom"
)

// postgresDays is how much time the table spans.
const postgresDays = 30

var postgresStart = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

// postgresTable has 20 routes, of which the first are the busiest, 200,000 visitors and log-normal times.
const postgresTable = `SELECT setseed(0.5);
	CREATE TABLE requests AS SELECT timestamptz '2026-03-01Z' + i * (interval '%[2]d days' / %[1]d) AS ts, '/route/' || floor(20 * random() ^ 2) AS route,
		floor(200000 * random())::int8 AS visitor, exp(3 + sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())) AS ms FROM generate_series(0, %[1]d - 1) i;
	CREATE INDEX ON requests (ts);
	CREATE ROLE reader LOGIN PASSWORD 'secret'; GRANT SELECT ON requests TO reader`

var postgresPanels = []struct{ name, text string }{
	{"p99 by route", "SELECT route, percentile_cont(0.99) WITHIN GROUP (ORDER BY ms) FROM requests WHERE %s GROUP BY 1 ORDER BY 1"},
	{"distinct visitors", "SELECT count(DISTINCT visitor) FROM requests WHERE %s"},
	{"count and average by hour", "SELECT floor(extract(epoch from ts)/3600)*3600 AS time, count(*), avg(ms) FROM requests WHERE %s GROUP BY 1 ORDER BY 1"},
}

// someDays returns a range as Grafana writes it, which starts in the first day and has a number of days.
func someDays(random *rand.Rand, days int) string {
	from := postgresStart.Add(time.Duration(random.Int64N(24*3600*1000)) * time.Millisecond)
	return fmt.Sprintf("ts BETWEEN '%s' AND '%s'", from.Format(time.RFC3339Nano), from.AddDate(0, 0, days).Format(time.RFC3339Nano))
}

// Postgres times panels through asapd's port beside the PostgreSQL behind it, then forwarding, then upkeep.
func Postgres(ctx context.Context, rows int64, out io.Writer) error {
	database, err := realpostgres.Launch()
	if err != nil {
		return err
	}
	defer database.Remove()
	if err := loadPostgres(ctx, database, rows); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "asapd-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	asapd, port, err := servePostgres(ctx, dir, database, out)
	if err != nil {
		return err
	}
	defer asapd.Kill()
	ours, err := pgconn.Connect(ctx, "postgres://reader:secret@"+port+"/postgres")
	if err != nil {
		return err
	}
	defer ours.Close(ctx)
	theirs, err := pgconn.Connect(ctx, database.URL("reader:secret"))
	if err != nil {
		return err
	}
	defer theirs.Close(ctx)
	if err := postgresUpkeep(ctx, asapd, theirs, out); err != nil {
		return err
	}
	for _, days := range []int{postgresDays - 2, 7} {
		if err := timePanels(ctx, ours, theirs, days, out); err != nil {
			return err
		}
	}
	return timeForwarding(ctx, ours, theirs, out)
}

func loadPostgres(ctx context.Context, database *realpostgres.Server, rows int64) error {
	admin, err := pgconn.Connect(ctx, database.URL(realpostgres.Superuser))
	if err != nil {
		return err
	}
	defer admin.Close(ctx)
	if err := admin.Exec(ctx, fmt.Sprintf(postgresTable, rows, postgresDays)).Close(); err != nil {
		return err
	}
	return errors.Join(admin.Exec(ctx, "VACUUM ANALYZE").Close(), admin.Exec(ctx, "CHECKPOINT").Close())
}

func servePostgres(ctx context.Context, dir string, database *realpostgres.Server, out io.Writer) (_ *realprom.Process, port string, _ error) {
	var text strings.Builder
	for _, panel := range postgresPanels {
		fmt.Fprintf(&text, panel.text+";\n", someDays(rand.New(rand.NewPCG(1, 1)), 7))
	}
	file := filepath.Join(dir, "panels.sql")
	binary, buildErr := realprom.Build(ctx, dir)
	port, portErr := realprom.FreeAddress()
	if err := errors.Join(buildErr, portErr, os.WriteFile(file, []byte(text.String()), 0o600)); err != nil {
		return nil, "", err
	}
	asapd, err := realprom.Serve(ctx, binary, dir, file, "--postgres", database.URL("reader:secret"), "--pg-listen", port, "--accuracy", "1%")
	if err != nil {
		return nil, "", err
	}
	took, err := realprom.Until(ctx, 10*time.Minute, "the states", func() bool { return statusOf(ctx, asapd).Settled })
	if err != nil {
		asapd.Kill()
		return nil, "", err
	}
	built := statusOf(ctx, asapd)
	fmt.Fprintf(out, "%d states of %.1f MB, built in %.0f s\n", len(built.States), float64(built.Bytes)/1e6, took.Seconds())
	return asapd, port, nil
}

func timed(ctx context.Context, conn *pgconn.PgConn, text string) ([][][]byte, time.Duration, error) {
	began := time.Now()
	results, err := conn.Exec(ctx, text).ReadAll()
	if err != nil {
		return nil, 0, err
	}
	return results[0].Rows, time.Since(began), nil
}

// timePanels asks each panel for ranges that neither side has seen.
func timePanels(ctx context.Context, ours, theirs *pgconn.PgConn, days int, out io.Writer) error {
	const rounds = 5
	random := rand.New(rand.NewPCG(2, uint64(days)))
	var ourTimes, theirTimes []time.Duration
	fmt.Fprintf(out, "over %d unaligned days, the median of %d ranges:\n", days, rounds)
	for _, panel := range postgresPanels {
		texts := make([]string, rounds)
		answers := make([][][][]byte, rounds)
		largest := 0.0
		theirTime, theirErr := median(rounds, func(i int) (took time.Duration, err error) {
			texts[i] = fmt.Sprintf(panel.text, someDays(random, days))
			answers[i], took, err = timed(ctx, theirs, texts[i])
			return took, err
		})
		ourTime, ourErr := median(rounds, func(i int) (time.Duration, error) {
			rows, took, err := timed(ctx, ours, texts[i])
			largest = max(largest, largestError(rows, answers[i]))
			return took, err
		})
		if err := errors.Join(theirErr, ourErr); err != nil {
			return err
		}
		ourTimes = append(ourTimes, ourTime)
		theirTimes = append(theirTimes, theirTime)
		fmt.Fprintf(out, "  %-26s %8s ms against %8s ms: %4.0f×, largest error %.2f%%\n", panel.name, ms(ourTime), ms(theirTime), ratio(theirTime, ourTime), 100*largest)
	}
	_, err := fmt.Fprintf(out, "  geometric mean %.0f×\n", ratio(geometricMean(theirTimes), geometricMean(ourTimes)))
	return err
}

// largestError is infinite if two ordered answers differ in anything but their numbers.
func largestError(got, want [][][]byte) (largest float64) {
	if len(got) != len(want) {
		return math.Inf(1)
	}
	for i, row := range want {
		for c, cell := range row {
			ours, ourErr := strconv.ParseFloat(string(got[i][c]), 64)
			theirs, theirErr := strconv.ParseFloat(string(cell), 64)
			switch {
			case string(got[i][c]) == string(cell):
			case ourErr != nil || theirErr != nil:
				return math.Inf(1)
			default:
				largest = max(largest, math.Abs(ours/theirs-1))
			}
		}
	}
	return largest
}

func timeForwarding(ctx context.Context, ours, theirs *pgconn.PgConn, out io.Writer) error {
	const rounds = 2000
	for _, c := range []struct{ name, text string }{
		{"a row by its time", "SELECT * FROM requests WHERE ts >= '%s' ORDER BY ts LIMIT 1"},
		{"an aggregate that no state covers", "SELECT min(ms) FROM requests WHERE ts = '%s'"},
	} {
		var took [2]time.Duration
		for side, conn := range []*pgconn.PgConn{ours, theirs} {
			var err error
			took[side], err = median(rounds, func(i int) (time.Duration, error) {
				_, took, err := timed(ctx, conn, fmt.Sprintf(c.text, postgresStart.Add(time.Duration(i)*time.Minute).Format(time.RFC3339)))
				return took, err
			})
			if err != nil {
				return err
			}
		}
		fmt.Fprintf(out, "forwarding %s adds %s ms to %s ms\n", c.name, ms(took[0]-took[1]), ms(took[1]))
	}
	return nil
}

// postgresUpkeep measures the time of asapd, and of the processes that serve its connections, while nothing changes.
func postgresUpkeep(ctx context.Context, asapd *realprom.Process, conn *pgconn.PgConn, out io.Writer) error {
	const watched = 40 * time.Second
	backends, _, err := timed(ctx, conn, "SELECT pid FROM pg_stat_activity WHERE application_name = 'asapd'")
	if err != nil {
		return err
	}
	spent := func() (here, there time.Duration) {
		for _, row := range backends {
			pid, _ := strconv.Atoi(string(row[0])) // it is a number
			there += cpuOf(pid)
		}
		return cpu(asapd), there
	}
	hereBefore, thereBefore := spent()
	time.Sleep(watched)
	here, there := spent()
	_, err = fmt.Fprintf(out, "upkeep of an idle table: %.2f%% of a core in asapd, %.2f%% in PostgreSQL\n",
		100*ratio(here-hereBefore, watched), 100*ratio(there-thereBefore, watched))
	return err
}
