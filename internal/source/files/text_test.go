package files

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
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
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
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
		{"Latin-1", "a,b\n1,\xe9\n", "", "line 2: the byte 0xE9 is not UTF-8: save the file as UTF-8, or give its encoding"},
		{"UTF-16 without its mark", "a\x00\n\x001\x00\n\x00", "", "line 1: the byte 0x00 is not text"},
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
		{"empty", "", "", ""},
		{"header only", "a,b\n", "a:text b:text", ""},

		{"addresses", "a;n\n172.217.169.110;1,5\n192.168.100.200;2\n", "a:text n:double | 172.217.169.110 1.5 | 192.168.100.200 2", `"172.217.169.110" need not be a number`},
		{"versions", "v,n\n1.100.200,1\n", "v:text n:bigint | 1.100.200 1", "need not be a number"},
		{"phones", "p,n\n555 123 456,1\n", "p:text n:bigint | 555 123 456 1", "need not be a number"},
		{"ports", "p,n\n\"80,443\",1\n22,1\n", "p:text n:bigint | 80,443 1 | 22 1", `line 2, column "p"`},
		{"long ports", "p,n\n\"1,443\",1\n8080,1\n", "p:text n:bigint | 1,443 1 | 8080 1", "need not be a number"},
		{"pairs", "p,n\n\"22,80\",1\n", "p:text n:bigint | 22,80 1", "need not be a number"},
		{"pairs between tabs", "p\tn\n22,80\t1\n8080,8443\t1\n", "p:text n:bigint | 22,80 1 | 8080,8443 1", "need not be a number"},
		{"only lists", "dst_ports,n\n\"80,443\",1\n", "dst_ports:text n:bigint | 80,443 1", "need not be a number"},
		{"short versions", "version,price\n1.1,1.1\n1.10,1.10\n", "version:text price:double | 1.1 1.1 | 1.10 1.1", `"1.10" need not be a number`},
		{"hashes", "h,x\n12e3,1e9\n", "h:text x:double | 12e3 1000000000", `"12e3" need not be a number`},
		{"amounts", "x,y,z\n\"1,234,567\",\"12,050\",\"12,345.5\"\n42,7,1000\n", "x:bigint y:bigint z:double | 1234567 12050 12345.5 | 42 7 1000", ""},
		{"millions", "x;y\n1.234.567;a\n12;b\n", "x:bigint y:text | 1234567 a | 12 b", ""},
		{"quoted decimal commas", "x,y\n\"0,5\",\"12,5\"\n", "x:double y:double | 0.5 12.5", ""},
		{"total", "k,n\na,1000\nb,235\nTotal,1235\n", "k:text n:bigint | a 1000 | b 235 | Total 1235", `line 4, column "n": the last row seems to total`},
		{"total without a word", "k,n\na,10.5\nb,2\n,12.5\n", "k:text n:double | a 10.5 | b 2 | NULL 12.5", "seems to total"},
		{"no total", "n\n1\n2\n3\n", "n:bigint | 1 | 2 | 3", ""},
		{"numbers in strings", `{"n":"9"}` + "\n" + `{"n":"10"}`, "n:text | 9 | 10", `line 1, column "n": the column is read as text, because "9" is a string`},

		{"mixed first row", "api,200\nweb,500\n", "column1:text column2:bigint | api 200 | web 500", "no names"},
		{"one mixed row", "api,200\n", "column1:text column2:bigint | api 200", "no names"},
		{"first row repeats", "api,GET\nweb,GET\napi,PUT\n", "column1:text column2:text | api GET | web GET | api PUT", "no names"},
		{"first row has a path", "GET,/a\nPUT,/b\n", "column1:text column2:text | GET /a | PUT /b", "no names"},
		{"years as names", "k,2024,2025\na,1,2\n", "k:text 2024:bigint 2025:bigint | a 1 2", "taken as the header"},
		{"one name is a number", "k,n,99\na,1,2\n", "k:text n:bigint 99:bigint | a 1 2", "taken as the header"},
		{"numbered names", "web-1,up\nweb-2,down\n", "column1:text column2:text | web-1 up | web-2 down", "no names"},
		{"numbered header", "c1,c2\nweb1,up\n", "c1:text c2:text | web1 up", "text like the rest"},
		{"nothing below a number", "api,200\nweb,\n", "column1:text column2:bigint | api 200 | web NULL", "no names"},

		{"spaces", "k  n\na  1\n\"b c\" -\n", "k:text n:bigint | a 1 | b c NULL", `"-" is read as NULL`},
		{"names with spaces", "full name\nAda Lovelace\n", "full name:text | Ada Lovelace", "text like the rest"},
		{"times with spaces", "created at\n2026-03-01 10:00:00\n", "created at:timestamp | 2026-03-01 10:00:00", ""},
		{"access log", `::1 [14/Mar/2026:13:05:09 +0100] "GET /\"a" 200 "x (a, b)"` + "\n", `column1:text column2:timestamptz column3:text column4:bigint column5:text | ::1 2026-03-14 12:05:09+00 GET /"a 200 x (a, b)`, "no names"},
		{"#Fields", "#Version: 1\n#Fields: k n\na 1\n#Fields: k n\nb 2\n", "k:text n:bigint | a 1 | b 2", ""},
		{"#Fields above tabs", "#Fields: k n\na b\t1\n", "k:text n:bigint | a b 1", ""},
		{"#Fields change", "#Fields: k n\na 1\n#Fields: n k\n2 b\n", "", "line 3: the #Fields differ"},
		{"key twice", `{"a":1,"b":1,"a":2,"b":null}`, "a:bigint b:text | 2 NULL", ""},
		{"Python's floats", `{"a": -Infinity, "b": [NaN, "NaN x"], "c": NaN, "d": Infinity}`, `a:double b:jsonb c:double d:double | -Infinity ["NaN", "NaN x"] NaN Infinity`, ""},
		{"PostgreSQL's text", "1\tt\t\"a\t\\N\n2\tf\t\"b\" c\td\"\n", `column1:bigint column2:boolean column3:text column4:text | 1 true "a NULL | 2 false "b" c d"`, "no names"},
		{"a spreadsheet's tabs", "a\tb\n\"x\n\"\"y\"\"\"\t1\n", "a:text b:bigint | x\n\"y\" 1", ""},
		{"f alone", "sex,n\nf,1\n", "sex:text n:bigint | f 1", ""},
	} {
		rows, remarks := show(t.Context(), write(t, t.TempDir(), "data", c.content))
		if rows != c.rows || !strings.Contains(remarks, c.remark) || c.remark == "" && remarks != "" {
			t.Errorf("%s:\n got %q, %q\nwant %q, %q", c.name, rows, remarks, c.rows, c.remark)
		}
	}
}

func TestWhereACellStandsDoesNotMatter(t *testing.T) {
	const others = 600_000 // several chunks
	for _, c := range []struct{ header, usual, odd, columns string }{
		{"n\n", "1\n", "2.5\n", "n double precision"},
		{"n\n", "1\n", "oops\n", "n text"},
		{"d\n", "01/02/2026\n", "13/02/2026\n", "d date"},
		{"", `{"n":1}` + "\n", `{"n":1,"m":2}` + "\n", "n bigint m bigint"},
	} {
		usual := strings.Repeat(c.usual, others)
		for _, rows := range []string{c.odd + usual, usual + c.odd} {
			f := must(Open(t.Context(), write(t, t.TempDir(), "data", c.header+rows)))
			var columns []string
			for _, column := range f.Columns() {
				columns = append(columns, column.Name+" "+column.Type.String())
			}
			if got := must(query(t.Context(), f)); strings.Join(columns, " ") != c.columns || len(got) != others+1 {
				t.Errorf("%q: got %v and %d rows", c.odd, columns, len(got))
			}
		}
	}
}

func TestDeclaredEncodings(t *testing.T) {
	for _, c := range []struct{ encoding, content, want string }{
		{"windows-1252", "a\n\xe9\n", "é"},
		{"shift_jis", "a\n\x93\xfa\n", "日"},
		{"utf-16le", "a\x00\n\x00\xe9\x00", "é"},
		{"windows-1252", "\ufeffa\né\n", "é"},
	} {
		f := must(OpenDeclared(t.Context(), workload.Table{Path: write(t, t.TempDir(), "data", c.content), Encoding: c.encoding}))
		if rows := must(query(t.Context(), f)); len(rows) != 1 || rows[0][0].Text != c.want {
			t.Errorf("%s: got %v", c.encoding, rows)
		}
	}
	_, err := OpenDeclared(t.Context(), workload.Table{Path: write(t, t.TempDir(), "data", "a\n\x93\n"), Encoding: "shift_jis"})
	if err == nil || !strings.Contains(err.Error(), "line 2: a byte is not shift_jis") {
		t.Errorf("half a character: got %v", err)
	}
}

func TestALogOfFreeText(t *testing.T) {
	content := "2026-03-14 13:05:09,123 INFO started\n2026-03-14 13:05:10,456 WARN slow, very slow\n"
	want := "line:text | 2026-03-14 13:05:09,123 INFO started | 2026-03-14 13:05:10,456 WARN slow, very slow"
	if rows, remarks := show(t.Context(), write(t, t.TempDir(), "app.log.1", content)); rows != want {
		t.Errorf("got %q, %q", rows, remarks)
	}
}

func TestFolderNamesAreColumns(t *testing.T) {
	dir := t.TempDir()
	record := must((&vector.Batch{Rows: 1, Columns: []*vector.Vector{vector.Of[int64](2)}}).ToRecord(vector.ArrowSchema(ir.Schema{{Name: "c0", Type: ir.Int64.Type()}})))
	name := record.ColumnName(0)
	first := write(t, dir, "day=2026-03-01/hour=07/k=a%3Ab/1.csv", name+"\n1\n")
	second := write(t, dir, "day=2026-03-02/hour=10/k=__HIVE_DEFAULT_PARTITION__/1.parquet", asParquet(record))
	write(t, dir, "day=2026-03-03/hour=11/k=c/1.csv", name+"\n3\n")
	want := name + ":bigint day:date hour:bigint k:text | 1 2026-03-01 7 a:b | 2 2026-03-02 10 NULL | 3 2026-03-03 11 c"
	if rows, remarks := show(t.Context(), dir); rows != want {
		t.Fatalf("got %q, %q", rows, remarks)
	}

	write(t, dir, "day=2026-03-04/hour=09/k=d/1.parquet", "PAR1\x15\x00half")
	f := must(Open(t.Context(), dir))
	must(0, errors.Join(os.Remove(first), os.Remove(second))) // so opening them would fail
	hour := func(n int64) ir.Expr { return ir.Predicate(ir.Eq, f.Columns().Ref(2), ir.NewConst(ir.IntValue(n))) }
	if rows, err := query(t.Context(), f, hour(11)); err != nil || len(rows) != 1 || rows[0][0].Int != 3 {
		t.Errorf("the one good file: got %v, %v", rows, err)
	}
	for _, n := range []int64{7, 9, 10} {
		if _, err := query(t.Context(), f, hour(n)); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("hour=%02d", n)) {
			t.Errorf("hour %d: got %v, want the file's name", n, err)
		}
	}
}

func TestFoldersAndGlobs(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "1.csv", "a,b\n1,x\n")
	write(t, dir, "2.csv.gz", gzipped("b,a,c\ny,2.5,true\n"))
	write(t, dir, "_SUCCESS", "")
	write(t, dir, "_temporary/0/1.csv", "a\n9\n")
	write(t, dir, "deep/er/empty.csv", "")
	for _, pattern := range []string{dir, filepath.Join(dir, "*"), filepath.Join(dir, "**", "*.csv*"), filepath.Join(dir, "**")} {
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
