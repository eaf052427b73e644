package tpch

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/asapd/asapd/bench/duckdb"
	"github.com/asapd/asapd/internal/e2e/sqltest"
)

// timeProcesses runs a query as a whole process of each program, in turn, and keeps their best times. It returns DuckDB's answer.
func (s *suite) timeProcesses(ctx context.Context, q *query) (sqltest.Answer, error) {
	script := fmt.Sprintf("SET autoinstall_known_extensions = false; SET threads = %d;\n", runtime.GOMAXPROCS(0))
	args := []string{"query", "--format", "csv", "--sql", q.text}
	for _, name := range tableNames {
		if strings.Contains(q.text, name) { // DuckDB would open the others too
			script += fmt.Sprintf("CREATE VIEW %[1]s AS FROM '%[1]s.parquet';\n", name)
			args = append(args, "--table", name+"="+name+".parquet")
		}
	}
	var theirs []byte
	q.process, q.duckDBs = time.Hour, time.Hour
	for range repeats {
		_, ourTime, err := s.timeProcess(exec.CommandContext(ctx, s.binary, args...))
		if err != nil {
			return nil, err
		}
		output, theirTime, err := s.timeProcess(duckdb.Command(ctx, "-bail", "-csv", "-noheader", "-nullvalue", sqltest.Null, "-c", script+q.text))
		if err != nil {
			return nil, fmt.Errorf("%w (set ASAPD_DUCKDB to its path)", err)
		}
		theirs = output
		q.process = min(q.process, ourTime)
		q.duckDBs = min(q.duckDBs, theirTime)
	}
	return csv.NewReader(bytes.NewReader(theirs)).ReadAll()
}

func (s *suite) timeProcess(command *exec.Cmd) ([]byte, time.Duration, error) {
	var complaints bytes.Buffer
	command.Dir = s.dir
	command.Stderr = &complaints
	began := time.Now()
	output, err := command.Output()
	if err != nil {
		return nil, 0, fmt.Errorf("running %s: %w %s", command.Path, err, &complaints)
	}
	return output, time.Since(began), nil
}
