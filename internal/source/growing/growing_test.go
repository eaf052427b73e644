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
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/internal/state/datadir"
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
	v := table.Version()
	must(t, v.Err)
	return textOf(t, part{rows: v.Rows, columns: v.Table.Columns})
}

func textOf(t *testing.T, p part) string {
	t.Helper()
	var rows []string
	must(t, p.each(t.Context(), func(b *vector.Batch) error {
		for row := range b.Rows {
			var cells []string
			for c, column := range p.columns {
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
	return folder, dir, func() (*Table, error) {
		return Open(t.Context(), workload.Table{Name: "..", Path: folder + "/*"}, dir, time.Now)
	}
}

func TestBadBatchesAreRefusedWhole(t *testing.T) {
	_, _, open := fixture(t)
	table, err := open()
	must(t, err)
	for _, c := range []struct {
		format     files.Format
		body, want string
	}{
		{files.CSV, "k,n\nb,2\nc,x\n", `row 2, column "n"`},
		{files.CSV, "k,n\nb\n", `line 2, column "n": the row has 1 cells`},
		{files.CSV, "k,m\nb,2\n", `column "m": the table has no such column`},
		{files.CSV, "k\n\xff\n", "line 2: the byte 0xFF is not UTF-8"},
		{files.JSON, "{\"n\":1}\n{\"n\":1.5}", `row 2, column "n"`},
		{files.CSV, "k;n\nb;1.234\n", `line 2, column "n": the column is read as text, because the mark`},
		{files.JSON, "{\"n\":1}\n{\"n\":", "line 2, column 5: the row is not valid JSON"},
		{files.ArrowStream, string(floats(1, 2, 2.5)), `row 3, column "n"`},
		{files.ArrowStream, string(floats(1, 2)[:200]), "nothing was appended"},
		{files.ArrowStream, string(floats(make([]float64, 20<<20)...)), "over the limit"},
		{files.ArrowStream, string(stream(&vector.Batch{Rows: 2, Columns: []*vector.Vector{vector.Of("a", "\xff")}}, ir.Schema{{Name: "k", Type: ir.Text.Type()}})), `row 2, column "k"`},
		{files.ArrowStream, "k,n\n", "not an Arrow stream"},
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
	batches := []Batch{{Format: files.CSV, Body: []byte("n,k\n2,b\n"), Key: "1"}, {Format: files.JSON, Body: []byte(`{"k":"c"}`), Key: "2"}, {Format: files.ArrowStream, Body: floats(4), Key: "3"}}
	for round := range 5 {
		table, err := open()
		must(t, err)
		for i, b := range batches[:min(round+1, 3)] {
			if r, err := table.Append(t.Context(), b); err != nil || r.Rows != 1 || r.Duplicate != (i < round) {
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
		if _, err := table.Append(t.Context(), Batch{Format: files.CSV, Body: []byte("n\n9\n"), Key: "1"}); !errors.Is(err, ErrKeyReused) {
			t.Errorf("other rows under a used key: %v", err)
		}
	}
	last, _ := filepath.Glob(dir.Place("tables/*/*" + extAppend))
	must(t, os.WriteFile(last[0], []byte("torn"), 0o600))
	if _, err := open(); err == nil || !strings.Contains(err.Error(), "only copy") {
		t.Errorf("a damaged append: %v", err)
	}
}

func TestFilesDoNotAlterAppendedRows(t *testing.T) {
	folder, _, open := fixture(t)
	must(t, os.WriteFile(folder+"/a.csv", []byte("k,n,more\na,0.5,x\n"), 0o600))
	table, err := open()
	must(t, err)
	batch := Batch{Format: files.CSV, Body: []byte("k,n,more\nb,1.5,y\n"), Key: "1"}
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
	if r, err := table.Append(t.Context(), batch); err != nil || r.Rows != 1 || !r.Duplicate {
		t.Errorf("a retry: %v, %v", r, err)
	}
}

func TestCompactedRowsUnderTheGlobCountOnce(t *testing.T) {
	_, dir, _ := fixture(t)
	table, err := Open(t.Context(), workload.Table{Name: "t", Path: dir.Place("tables") + "/**/*.parquet"}, dir, time.Now)
	must(t, err)
	_, err = table.Append(t.Context(), Batch{Format: files.CSV, Body: []byte("k,n\nb,2\n")})
	must(t, errors.Join(err, table.Compact(t.Context(), 0)))
	if table.Refresh(t.Context()); rowsOf(t, table) != "b,2" {
		t.Errorf("the table has %s", rowsOf(t, table))
	}
}

func TestFirstBatchNeedsTheDeclaredTime(t *testing.T) {
	_, dir, _ := fixture(t)
	table, err := Open(t.Context(), workload.Table{Name: "t", Path: t.TempDir() + "/*", Time: "at"}, dir, time.Now)
	must(t, err)
	if _, err := table.Append(t.Context(), Batch{Format: files.CSV, Body: []byte("k,n\nb,2\n")}); !errors.Is(err, ErrBadRows) {
		t.Errorf("a batch without it: %v", err)
	}
	_, err = table.Append(t.Context(), Batch{Format: files.CSV, Body: []byte("at,n\n2024-01-02 03:04:05,2\n")})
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
		for _, format := range []files.Format{files.CSV, files.JSON, files.ArrowStream} {
			s, _, err := decode(context.Background(), files.Batch{Format: format, Body: body}, columns, 0)
			if err == nil {
				must(t, s.records(func(arrow.RecordBatch) error { return nil }))
			} else if format != files.ArrowStream && strings.Contains(fmt.Sprint(err), "runtime error") {
				t.Fatal(err)
			}
		}
	})
}

func TestAQuotedEmptyFieldIsText(t *testing.T) {
	_, _, open := fixture(t)
	table, err := open()
	must(t, err)
	_, err = table.Append(t.Context(), Batch{Format: files.CSV, Body: []byte("n,k\r\n2,\"\"\r\n\r\n3,\r\n\"\",\"\"\r\n5,")})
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

func TestABatchIsReadAsAFileIs(t *testing.T) {
	for _, c := range []struct {
		format     files.Format
		body, want string
	}{
		{files.CSV, "Report\n\nd;x\n31.12.2026;1.234,5\n1 Mar 2026;NA\n", "2026-12-31,1234.5 2026-03-01,"},
		{files.CSV, "\xff\xfek\x00\t\x00n\x00\r\x00\n\x00\xe9\x00\t\x001\x00", "é,1"},
		{files.CSV, "a,1\nb,2\n", "a,1 b,2"},
		{files.JSON, `[{"n":1,"n":NaN,"j":{"b":1,"a":2}},{"j":"x"}]`, `NaN,{"a": 2, "b": 1} ,"x"`},
	} {
		folder, _, open := fixture(t)
		must(t, os.WriteFile(folder+"/a.csv", []byte(c.body), 0o600))
		table, err := open()
		must(t, err)
		_, err = table.Append(t.Context(), Batch{Format: c.format, Body: []byte(c.body)})
		must(t, err)
		if got := rowsOf(t, table); got != c.want+" "+c.want {
			t.Errorf("%q: got %s, want twice %s", c.body, got, c.want)
		}
	}
}

func TestABatchTakesTheTablesTypes(t *testing.T) {
	folder, _, open := fixture(t)
	must(t, os.WriteFile(folder+"/a.csv", []byte(`{"k":"a","n":1,"ok":true,"j":[1],"d":"2026-03-01"}`), 0o600))
	table, err := open()
	must(t, err)
	for _, b := range []Batch{
		{Format: files.CSV, Body: []byte("k,n,ok,j,d\n1.50,NA,yes,[2],2026-03-02\n")},
		{Format: files.JSON, Body: []byte(`{"k":1.50,"n":"7","j":"x"}`)},
		{Format: files.CSV, Body: []byte("k\n\xe9\n"), Encoding: "latin1"},
	} {
		_, err := table.Append(t.Context(), b)
		must(t, err)
	}
	if got, want := rowsOf(t, table), `a,1,true,[1],2026-03-01 1.50,,true,[2],2026-03-02 1.50,7,,"x", é,,,,`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if _, err := table.Append(t.Context(), Batch{Format: files.CSV, Body: []byte("d\n2026-03-02 10:00\n")}); !errors.Is(err, ErrBadRows) {
		t.Errorf("a time in a column of dates: got %v", err)
	}
}
