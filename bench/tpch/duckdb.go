package tpch

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/bench/duckdb"
	"github.com/asapd/asapd/internal/e2e/sqltest"
)

var timerLine = regexp.MustCompile(`(?m)^Run Time \(s\): real ([0-9.]+).*\n`)

// duckDB returns DuckDB's answer and its best time, by its own timer, so that starting it does not count.
func (s *suite) duckDB(ctx context.Context, text string) (sqltest.Answer, time.Duration, error) {
	script := fmt.Sprintf("SET autoinstall_known_extensions = false; SET threads = %d;\n", runtime.GOMAXPROCS(0))
	for _, name := range tableNames {
		script += fmt.Sprintf("CREATE VIEW %[1]s AS FROM '%[1]s.parquet';\n", name)
	}
	script += ".timer on\n" + strings.Repeat(strings.TrimRight(text, "; \n")+";\n", repeats)
	command := duckdb.Command(ctx, "-bail", "-csv", "-noheader", "-nullvalue", sqltest.Null)
	var complaints bytes.Buffer
	command.Dir, command.Stdin, command.Stderr = s.dir, strings.NewReader(script), &complaints
	output, err := command.Output()
	if err != nil {
		return nil, 0, fmt.Errorf("running DuckDB (set ASAPD_DUCKDB to its path): %w %s", err, &complaints)
	}
	var times []time.Duration
	for _, match := range timerLine.FindAllStringSubmatch(string(output), -1) {
		if took, err := time.ParseDuration(match[1] + "s"); err == nil {
			times = append(times, took)
		}
	}
	if len(times) != repeats {
		return nil, 0, fmt.Errorf("DuckDB printed %d times, not %d", len(times), repeats)
	}
	answer, err := csv.NewReader(strings.NewReader(timerLine.Split(string(output), 2)[0])).ReadAll()
	return answer, slices.Min(times), err
}
