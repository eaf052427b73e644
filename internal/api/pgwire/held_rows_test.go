package pgwire

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/workload"
)

// declareLarge declares a cursor over about 20 MB, which is more than the pool of smallPool has.
const declareLarge = "BEGIN; DECLARE c SCROLL CURSOR FOR SELECT n, repeat('x', 200) FROM generate_series(1, 100000) n ORDER BY n"

func smallPool(t *testing.T) (*pgconn.PgConn, *memory.Pool) {
	s := &Server{}
	address := serveWorkload(t, s, &workload.Workload{Memory: new(int64(16 << 20))})
	return connect(t, plain(address)), s.Service.Pool()
}

func TestACursorLargerThanThePoolScrollsAndGivesItsMemoryBack(t *testing.T) {
	conn, pool := smallPool(t)
	run := func(text string) *pgconn.Result {
		results, err := conn.Exec(t.Context(), text).ReadAll()
		must(t, err)
		return results[len(results)-1]
	}
	run(declareLarge)
	if held := pool.Leased(); held == 0 || held > 8<<20 {
		t.Errorf("the open cursor holds %d bytes of the pool", held)
	}
	for _, c := range []struct {
		fetch       string
		first, last int
	}{
		{"2", 1, 2}, {"0", 2, 2}, {"50000", 3, 50002}, {"BACKWARD 20000", 50001, 30002}, {"LAST", 100000, 100000},
		{"ABSOLUTE 99998", 99998, 99998}, {"5", 99999, 100000}, {"BACKWARD ALL", 100000, 1}, {"ALL", 1, 100000},
	} {
		rows := run("FETCH " + c.fetch + " FROM c").Rows
		direction := min(max(c.last-c.first, -1), 1)
		if want := (c.last-c.first)*direction + 1; len(rows) != want {
			t.Fatalf("FETCH %s: got %d rows, want %d", c.fetch, len(rows), want)
		}
		for i, row := range rows {
			if want := fmt.Sprint(c.first + i*direction); string(row[0]) != want || len(row[1]) != 200 {
				t.Fatalf("FETCH %s: row %d is %s, want %s", c.fetch, i, row, want)
			}
		}
	}
	run("ROLLBACK")
	for _, end := range []string{"CLOSE c", "CLOSE ALL", "COMMIT"} {
		run(declareLarge)
		run(end)
		if held := pool.Leased(); held != 0 {
			t.Errorf("after %s, %d bytes are still held", end, held)
		}
		run("ROLLBACK")
	}
}

func TestWithoutADiskACursorIsRefusedAtThePoolsLimit(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", missing)
	t.Setenv("TMP", missing)
	conn, pool := smallPool(t)
	_, err := conn.Exec(t.Context(), strings.TrimSuffix(declareLarge, " ORDER BY n")).ReadAll()
	if codeOf(err) != memory.SQLState {
		t.Errorf("got %v, want the code %s", err, memory.SQLState)
	}
	if held := pool.Leased(); held != 0 {
		t.Errorf("%d bytes are still held", held)
	}
}
