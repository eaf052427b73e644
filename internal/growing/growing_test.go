package growing

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/asapd/asapd/internal/datadir"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func rowsOf(t *testing.T, table *Table) string {
	t.Helper()
	v, rows := table.Version(), []string{}
	must(t, v.Err)
	must(t, part{rows: v.Rows, columns: v.Table.Columns}.each(t.Context(), func(b *vector.Batch) error {
		for row := range b.Rows {
			var cells []string
			for c, column := range v.Table.Columns {
				cells = append(cells, engine.Text(b.Columns[c].Value(row, column.Type)))
			}
			rows = append(rows, strings.Join(cells, ","))
		}
		return nil
	}))
	return strings.Join(rows, " ")
}

func stream(b *vector.Batch, columns ir.Schema, options ...ipc.Option) []byte {
	var out bytes.Buffer
	w := ipc.NewWriter(&out, append(options, ipc.WithSchema(layout(columns)))...)
	if err := errors.Join((&segment{Columns: columns, batches: []*vector.Batch{b}}).records(w.Write), w.Close()); err != nil {
		panic(err)
	}
	return out.Bytes()
}

func floats(values ...float64) []byte {
	return stream(&vector.Batch{Rows: len(values), Columns: []*vector.Vector{vector.Of(values...)}}, ir.Schema{{Name: "n", Type: ir.Float64.Type()}}, ipc.WithZstd())
}

func fixture(t *testing.T) (folder string, dir *datadir.Dir, open func() (*Table, error)) {
	folder = t.TempDir()
	must(t, os.WriteFile(folder+"/a.csv", []byte("k,n\na,1\n"), 0o600))
	dir, err := datadir.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { _ = dir.Close() })
	return folder, dir, func() (*Table, error) { return Open(t.Context(), workload.Table{Name: "..", Path: folder + "/*"}, dir) }
}

func TestBadBatchesAreRefusedWhole(t *testing.T) {
	_, _, open := fixture(t)
	table, err := open()
	must(t, err)
	for _, c := range []struct {
		format     Format
		body, want string
	}{
		{CSV, "k,n\nb,2\nc,x\n", `row 2, column "n"`},
		{CSV, "k,n\nb\n", `row 1, column "n": the row has 1 fields`},
		{CSV, "k,m\nb,2\n", `column "m": the table has no such column`},
		{CSV, "k\n\xff\n", `row 1, column "k": it is not UTF-8`},
		{NDJSON, "{\"n\":1}\n{\"n\":1.5}", `row 2, column "n"`},
		{NDJSON, `{"n":1,"n":2}`, "given twice"},
		{NDJSON, "{\"n\":1}\n{\"n\":", "row 2 is not a JSON object"},
		{Arrow, string(floats(1, 2, 2.5)), `row 3, column "n"`},
		{Arrow, string(floats(1, 2)[:200]), "nothing was appended"},
		{Arrow, string(floats(make([]float64, 20<<20)...)), "over the limit"},
		{Arrow, string(stream(&vector.Batch{Rows: 2, Columns: []*vector.Vector{vector.Of("a", "\xff")}}, ir.Schema{{Name: "k", Type: ir.Text.Type()}})), `row 2, column "k"`},
		{Arrow, "k,n\n", "not an Arrow stream"},
	} {
		if _, err := table.Append(t.Context(), Batch{Format: c.format, Body: []byte(c.body)}); !errors.Is(err, ErrBadRows) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %s", c.body, err, c.want)
		}
	}
	if got := rowsOf(t, table); got != "a,1" {
		t.Errorf("the table has %s", got)
	}
}

func TestAppendsAndKeysSurviveRestartAndCompaction(t *testing.T) {
	_, dir, open := fixture(t)
	batches := []Batch{{Format: CSV, Body: []byte("n,k\n2,b\n"), Key: "1"}, {Format: NDJSON, Body: []byte(`{"k":"c"}`), Key: "2"}, {Format: Arrow, Body: floats(4), Key: "3"}}
	for round := range 5 {
		table, err := open()
		must(t, err)
		for i, b := range batches[:min(round+1, 3)] {
			if r, err := table.Append(t.Context(), b); err != nil || r != (Receipt{1, i < round}) {
				t.Fatalf("round %d, batch %d: %v, %v", round, i, r, err)
			}
		}
		if round == 1 { // as if the process died before it removed what it had compacted
			first := dir.Place(table.log.name(1, extAppend))
			content, err := os.ReadFile(first)
			must(t, errors.Join(err, table.Compact(t.Context(), 0), os.WriteFile(first, content, 0o600)))
		}
		if round == 3 { // or before it committed a compaction
			must(t, os.WriteFile(dir.Place(table.log.name(3, extParquet)), []byte("PAR1"), 0o600))
		}
		if got, want := rowsOf(t, table), strings.Join([]string{"a,1", "b,2", "c,", ",4"}[:min(round+2, 4)], " "); got != want {
			t.Fatalf("round %d: got %s, want %s", round, got, want)
		}
		if _, err := table.Append(t.Context(), Batch{Format: CSV, Body: []byte("n\n9\n"), Key: "1"}); !errors.Is(err, ErrKeyReused) {
			t.Errorf("other rows under a used key: %v", err)
		}
	}
	last, _ := filepath.Glob(dir.Place("tables/*/*" + extAppend))
	must(t, os.WriteFile(last[0], []byte("torn"), 0o600))
	if _, err := open(); err == nil || !strings.Contains(err.Error(), "only copy") {
		t.Errorf("a damaged append: %v", err)
	}
}

func TestFilesComeAndGo(t *testing.T) {
	folder, _, open := fixture(t)
	table, err := open()
	must(t, err)
	for _, step := range []struct {
		name, content, want string
		grows               bool
	}{
		{"b.csv", "k,n\nb,2", "a,1", true},
		{"b.csv", "k,n\nb,22\n", "a,1 b,22", true},
		{"c.parquet", "PAR1\x15\x00half", "a,1 b,22", true},
		{"c.parquet", "", "a,1 b,22", true},
		{"a.csv", "k,n\nz,10\n", "z,10 b,22", false},
		{"b.csv", "", "z,10", false},
		{"d.csv", "k,n\nd,0.5\n", "z,10 d,0.5", false},
	} {
		before := table.Version().Mark
		if path := filepath.Join(folder, step.name); step.content == "" {
			must(t, os.Remove(path))
		} else {
			must(t, os.WriteFile(path, []byte(step.content), 0o600))
		}
		table.Refresh(t.Context())
		if _, grows := table.Version().Since(before); rowsOf(t, table) != step.want || grows != step.grows {
			t.Fatalf("after %v: %s, only grown: %t", step, rowsOf(t, table), grows)
		}
	}
}

func TestFilesDoNotAlterAppendedRows(t *testing.T) {
	folder, _, open := fixture(t)
	must(t, os.WriteFile(folder+"/a.csv", []byte("k,n,more\na,0.5,x\n"), 0o600))
	table, err := open()
	must(t, err)
	batch := Batch{Format: CSV, Body: []byte("k,n,more\nb,1.5,y\n"), Key: "1"}
	_, err = table.Append(t.Context(), batch)
	must(t, errors.Join(err, os.WriteFile(folder+"/a.csv", []byte("k,n\na,1\n"), 0o600)))
	table.Refresh(t.Context())
	restarted, err := open()
	must(t, err)
	for _, table := range []*Table{table, restarted} {
		if got := rowsOf(t, table); got != "a,1, b,1.5,y" {
			t.Errorf("the table has %s", got)
		}
	}
	must(t, os.WriteFile(folder+"/a.csv", []byte("k,n\n1000,1\n"), 0o600)) // the batch no longer parses
	table.Refresh(t.Context())
	if r, err := table.Append(t.Context(), batch); err != nil || r != (Receipt{1, true}) {
		t.Errorf("a retry: %v, %v", r, err)
	}
}

func TestCompactedRowsUnderTheGlobCountOnce(t *testing.T) {
	_, dir, _ := fixture(t)
	table, err := Open(t.Context(), workload.Table{Name: "t", Path: dir.Place("tables") + "/**/*.parquet"}, dir)
	must(t, err)
	_, err = table.Append(t.Context(), Batch{Format: CSV, Body: []byte("k,n\nb,2\n")})
	must(t, errors.Join(err, table.Compact(t.Context(), 0)))
	if table.Refresh(t.Context()); rowsOf(t, table) != "b,2" {
		t.Errorf("the table has %s", rowsOf(t, table))
	}
}

func TestFirstBatchNeedsTheDeclaredTime(t *testing.T) {
	table, err := Open(t.Context(), workload.Table{Name: "t", Path: t.TempDir() + "/*", Time: "at"}, nil)
	must(t, err)
	if _, err := table.Append(t.Context(), Batch{Format: CSV, Body: []byte("k,n\nb,2\n"), Room: MaxAppend}); !errors.Is(err, ErrBadRows) {
		t.Errorf("a batch without it: %v", err)
	}
	_, err = table.Append(t.Context(), Batch{Format: CSV, Body: []byte("at,n\n2024-01-02 03:04:05,2\n"), Room: MaxAppend})
	if must(t, err); rowsOf(t, table) != "2024-01-02 03:04:05,2" {
		t.Errorf("the table has %s", rowsOf(t, table))
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("k,n\n\"a\",1\n"))
	f.Add([]byte(`{"k":"a","n":1}`))
	f.Add(floats(1, 2))
	columns := ir.Schema{{Name: "k", Type: ir.Text.Type()}, {Name: "n", Type: ir.Int64.Type()}}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, format := range []Format{CSV, NDJSON, Arrow} {
			s, err := decode(context.Background(), Batch{Format: format, Body: body}, columns)
			if err == nil {
				must(t, new(appendLog).add(s))
			} else if format != Arrow && strings.Contains(fmt.Sprint(err), "runtime error") {
				t.Fatal(err)
			}
		}
	})
}

func TestAQuotedEmptyFieldIsText(t *testing.T) {
	_, _, open := fixture(t)
	table, err := open()
	must(t, err)
	_, err = table.Append(t.Context(), Batch{Format: CSV, Body: []byte("n,k\r\n2,\"\"\r\n\r\n3,\r\n\"\",\"\"\r\n5,")})
	must(t, err)
	v, nulls := table.Version(), []bool{}
	must(t, part{rows: v.Rows, columns: v.Table.Columns}.each(t.Context(), func(b *vector.Batch) error {
		for row := range b.Rows {
			nulls = append(nulls, b.Columns[0].Value(row, v.Table.Columns[0].Type).Null)
		}
		return nil
	}))
	if want := []bool{false, false, true, false, true}; !slices.Equal(nulls, want) {
		t.Errorf("k is NULL in %v, want %v", nulls, want)
	}
}
