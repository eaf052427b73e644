package files

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/ir"
)

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func query(ctx context.Context, f *Table, conditions ...ir.Expr) ([][]ir.Value, error) {
	plan := ir.Where(ir.ScanAll(&ir.Table{Name: "t", Columns: f.Columns()}), conditions...)
	return engine.Rows(ctx, plan, engine.Env{Tables: map[string]table.Table{"t": f}, Workers: 3})
}

// show prints a table, then its notes; or its error.
func show(ctx context.Context, path string) (rows, remarks string) {
	f, err := Open(ctx, path)
	if err != nil {
		return "", err.Error()
	}
	values, err := query(ctx, f)
	if err != nil {
		return "", err.Error()
	}
	var words []string
	for _, c := range f.Columns() {
		words = append(words, c.Name+":"+strings.Fields(c.Type.String())[0])
	}
	for _, row := range values {
		words = append(words, "|")
		for _, v := range row {
			words = append(words, map[bool]string{true: "NULL", false: engine.Text(v)}[v.Null])
		}
	}
	return strings.Join(words, " "), strings.Join(f.Notes(), "\n")
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func TestTextFiles(t *testing.T) {
	const plain = "a:bigint b:text | 1 é"
	for _, c := range []struct{ name, content, rows, remark string }{
		{"BOM and CRLF", "\ufeffa,b\r\n1,é\r\n", plain, ""},
		{"no last newline", "a,b\n1,é", plain, ""},
		{"returns only", "a,b\r1,é\r", plain, ""},
		{"UTF-16", "\xff\xfea\x00\t\x00b\x00\n\x001\x00\t\x00\xe9\x00", plain, ""},
		{"Latin-1", "a,b\n1,\xe9\n", plain, "Windows-1252"},
		{"gzip", gzipped("a,b\n1,é\n"), plain, ""},
		{"zstd", string(zstd.EncodeTo(nil, []byte(`{"a":1,"b":"\u00e9"}`))), plain, ""},
		{"title", "Report, March\n\na,b,\n\n1,é,\n,,\n", plain, "line 3: this line is taken as the header"},
		{"array", "[\n {\"a\": 1,\n  \"b\": \"é\"}\n]\n", plain, ""},
		{"exact text", "z,id,x\n007,12345678901234567890,-0.0\n8,1,1\n", "z:text id:numeric(38,0) x:double | 007 12345678901234567890 -0 | 8 1 1", `"007"`},
		{"past a double", "x\n9007199254740993\n0.5\n", "x:numeric(38,1) | 9007199254740993.0 | 0.5", ""},
		{"empty or NULL", "a,b\n1,\"\"\nNA,\n", "a:bigint b:text | 1  | NULL NULL", `"NA" is read as NULL`},
		{"decimal commas", "x;y;d\n1.234,5;1,500;31.12.2026\n", "x:double y:double d:date | 1234.5 1.5 2026-12-31", ""},
		{"thousands", "x,y\n\"1,234\",1.234\n", "x:bigint y:double | 1234 1.234", ""},
		{"either mark", "x;y\n1.234;a\n", "x:text y:text | 1.234 a", "thousands or decimals"},
		{"either order", "d\n01/02/2026\n", "d:text | 01/02/2026", `line 2, column "d": the column is read as text, because "01/02/2026" may have the day`},
		{"settled order", "d\n01/02/2026\n13/02/2026 1:05 PM\n", "d:timestamp | 2026-02-01 00:00:00 | 2026-02-13 13:05:00", ""},
		{"zones", "t\n2026-03-01T05:30:00+05:30\n1 Mar 2026\n", "t:timestamptz | 2026-03-01 00:00:00+00 | 2026-03-01 00:00:00+00", ""},
		{"no header", "1,2\n3,4\n", "column1:bigint column2:bigint | 1 2 | 3 4", "no names"},
		{"keys vary", "{\"a\":1}\n{\"b\":[1,2],\"a\":2.5}\n{\"b\":\"x\"}\n", `a:double b:jsonb | 1 NULL | 2.5 [1, 2] | NULL "x"`, ""},
		{"short row", "a,b\n\"x\ny\",2\n3\n", "", `line 4, column "b": the row has 1 cells`},
		{"long rows", "a,b\n1,2,3\n4,5,6\n", "", "line 2, column 3: the row has 3 cells"},
		{"open quote", "a,b\n1,\"x\n", "", `line 2, column "b": the quote is never closed`},
		{"cut gzip", gzipped("a,b\n1,2\n")[:20], "", "truncated"},
		{"cut JSON", "{\"a\":1}\n{\"a\":", "", "line 2, column 5: the row is not valid JSON"},
		{"cut array", "[{\"a\":1},\n", "", "truncated"},
		{"empty", "", "", "the file is empty"},
	} {
		rows, remarks := show(t.Context(), write(t, t.TempDir(), "data", c.content))
		if rows != c.rows || !strings.Contains(remarks, c.remark) || c.remark == "" && remarks != "" {
			t.Errorf("%s:\n got %q, %q\nwant %q, %q", c.name, rows, remarks, c.rows, c.remark)
		}
	}
}

func TestALateRowIsNeverLost(t *testing.T) {
	const early = 50_000
	dir, before := t.TempDir(), inferBytes
	defer func() { inferBytes = before }()
	numbers := write(t, dir, "a.csv", "n\n"+strings.Repeat("1\n", early)+"2.5\n")
	objects := write(t, dir, "a.json", strings.Repeat("{\"n\":1}\n", early)+`{"m":2}`)
	for path, want := range map[string][2]string{
		numbers: {"| 1 | 2.5", `a.csv, line 50002, column "n": "2.5" is not a bigint`},
		objects: {"| 1 NULL | NULL 2", `a.json, line 50001, column "m": the key is not in`},
	} {
		inferBytes = before
		if rows, remarks := show(t.Context(), path); !strings.HasSuffix(rows, want[0]) {
			t.Errorf("%s does not end in %q: %s", path, want[0], remarks)
		}
		inferBytes = 1
		if _, remarks := show(t.Context(), path); !strings.Contains(remarks, want[1]) {
			t.Errorf("got %q, want %q", remarks, want[1])
		}
	}
}

func TestFoldersAndGlobs(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "1.csv", "a,b\n1,x\n")
	write(t, dir, "2.csv.gz", gzipped("b,a,c\ny,2.5,true\n"))
	write(t, dir, "_SUCCESS", "")
	for _, pattern := range []string{dir, filepath.Join(dir, "*"), filepath.Join(dir, "**", "*.csv*")} {
		if rows, remarks := show(t.Context(), pattern); rows != "a:double b:text c:boolean | 1 x NULL | 2.5 y true" || !strings.Contains(remarks, "lacks this column") {
			t.Errorf("%s: got %q, %q", pattern, rows, remarks)
		}
	}
	if _, remarks := show(t.Context(), filepath.Join(dir, "*.parquet")); !strings.Contains(remarks, "no data file") {
		t.Errorf("got %q for a glob without matches", remarks)
	}
}

func TestCSVReadsWhatTheStandardLibraryWrites(t *testing.T) {
	r, pieces := rand.New(rand.NewPCG(1, 1)), []string{`"`, ",", "\n", " ", ";", "é", "padding padding"}
	records := [][]string{{"id", "s"}}
	for i := range 60_000 {
		text := "x"
		for range r.IntN(12) {
			text += pieces[r.IntN(len(pieces))]
		}
		records = append(records, []string{fmt.Sprint(i), text})
	}
	var content strings.Builder
	if err := csv.NewWriter(&content).WriteAll(records); err != nil {
		t.Fatal(err)
	}
	f, err := Open(t.Context(), write(t, t.TempDir(), "t.csv", content.String()))
	if err != nil {
		t.Fatal(err)
	}
	rows, err := query(t.Context(), f)
	if err != nil || len(rows) != len(records)-1 {
		t.Fatalf("got %d rows, %v", len(rows), err)
	}
	for i, row := range rows {
		if row[0].Int != int64(i) || row[1].Text != records[i+1][1] {
			t.Fatalf("row %d is %v, want %q", i, row, records[i+1])
		}
	}
}
