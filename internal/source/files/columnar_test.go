package files

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func asParquet(record arrow.RecordBatch, options ...parquet.WriterProperty) string {
	var b bytes.Buffer
	w := must(pqarrow.NewFileWriter(record.Schema(), &b, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps()))
	must(0, errors.Join(w.Write(record), w.Close()))
	return b.String()
}

func asArrow(record arrow.RecordBatch) (file, stream string) {
	var a, b bytes.Buffer
	f, s := must(ipc.NewFileWriter(&a, ipc.WithSchema(record.Schema()))), ipc.NewWriter(&b, ipc.WithSchema(record.Schema()))
	must(0, errors.Join(f.Write(record), f.Close(), s.Write(record), s.Close()))
	return a.String(), b.String()
}

func randomRows(r *rand.Rand, n int) (arrow.RecordBatch, [][]ir.Value) {
	types := []ir.Type{ir.Int64.Type(), ir.Int64.Type(), ir.Text.Type(), ir.Float64.Type(), ir.Date.Type(), ir.TimestampTZ.Type(), ir.DecimalType(30, 3), ir.Bool.Type()}
	var schema ir.Schema
	rows := make([][]ir.Value, n)
	for c, t := range types {
		schema = append(schema, ir.Column{Name: fmt.Sprint("c", c), Type: t})
		spread, nullShare := int64(1)<<r.IntN(18), []float64{0, 0, 0.3, 0.999}[r.IntN(4)]
		for i := range rows {
			v := ir.Value{Type: t, Int: r.Int64N(spread) - 5}
			switch {
			case c == 0:
				v.Int = int64(i)
			case r.Float64() < nullShare:
				v = ir.NullValue(t)
			case t.Kind == ir.Text:
				v = ir.TextValue(fmt.Sprint("é", v.Int))
			case t.Kind == ir.Float64:
				v = ir.FloatValue(float64(v.Int) / 3)
			case t.Kind == ir.Decimal:
				v = ir.DecimalValue(t, new(big.Int).Lsh(big.NewInt(v.Int), 60))
			case t.Kind == ir.Bool:
				v.Int &= 1
			}
			rows[i] = append(rows[i], v)
		}
	}
	return must(vector.FromRows(schema, rows).ToRecord(vector.ArrowSchema(schema))), rows
}

func TestParquetReadsWhatArrowWrites(t *testing.T) {
	for seed := range 24 {
		r := rand.New(rand.NewPCG(uint64(seed), 1))
		record, rows := randomRows(r, 12_000)
		options := []parquet.WriterProperty{
			parquet.WithDictionaryDefault(seed%4 > 0), parquet.WithDictionaryPageSizeLimit(1 << (8 + r.IntN(12))),
			parquet.WithDataPageSize(1 << (8 + r.IntN(10))), parquet.WithBatchSize(1 + r.Int64N(1500)), parquet.WithMaxRowGroupLength(2000 + r.Int64N(9000)),
			parquet.WithDataPageVersion(parquet.DataPageVersion(r.IntN(2))),
			parquet.WithCompression([]compress.Compression{compress.Codecs.Uncompressed, compress.Codecs.Snappy, compress.Codecs.Zstd}[seed%3]),
		}
		if seed%8 == 0 {
			options = append(options, parquet.WithEncodingFor("c1", parquet.Encodings.DeltaBinaryPacked), parquet.WithEncodingFor("c2", parquet.Encodings.DeltaByteArray))
		}
		f := must(Open(t.Context(), write(t, t.TempDir(), "data", asParquet(record, options...))))
		id, from := f.Columns().Ref(0), r.Int64N(12_000)
		late := ir.Predicate(ir.Ge, id, ir.NewConst(ir.IntValue(from)))
		thin := ir.Predicate(ir.IsNotNull, f.Columns().Ref(2))
		if got := must(query(t.Context(), f)); !slices.EqualFunc(got, rows, slices.Equal) {
			t.Fatalf("seed %d: the rows differ", seed)
		}
		want := slices.DeleteFunc(rows[from:], func(row []ir.Value) bool { return row[2].Null })
		if got := must(query(t.Context(), f, late, thin)); !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("seed %d: the filtered rows differ", seed)
		}
		stats := must(f.Stats(t.Context()))
		if c := stats.Columns[0]; stats.Rows != 12_000 || c.Distinct != 12_000 || c.Min.Int != 0 || c.Max.Int != 11_999 || c.Nulls != 0 {
			t.Fatalf("seed %d: %v rows, and for the id %+v", seed, stats.Rows, c)
		}
	}
}

func TestStatisticsDoNotHideNaN(t *testing.T) {
	schema := ir.Schema{{Name: "x", Type: ir.Float64.Type()}}
	batch := vector.Batch{Rows: 2, Columns: []*vector.Vector{vector.Of(1, math.NaN())}}
	f := must(Open(t.Context(), write(t, t.TempDir(), "data", asParquet(must(batch.ToRecord(vector.ArrowSchema(schema)))))))
	if rows := must(query(t.Context(), f, ir.Predicate(ir.Gt, schema.Ref(0), ir.NewConst(ir.FloatValue(5))))); len(rows) != 1 {
		t.Errorf("got %v, want the NaN", rows)
	}
}

func TestOtherArrowTypes(t *testing.T) {
	var fields []arrow.Field
	for i, t := range []arrow.DataType{
		arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Uint32, arrow.PrimitiveTypes.Uint64, arrow.PrimitiveTypes.Float32,
		&arrow.Decimal128Type{Precision: 9, Scale: 2}, arrow.FixedWidthTypes.Timestamp_ms, arrow.FixedWidthTypes.Timestamp_ns,
		arrow.ListOf(arrow.PrimitiveTypes.Int64), &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: arrow.BinaryTypes.String},
	} {
		fields = append(fields, arrow.Field{Name: string(rune('a' + i)), Type: t, Nullable: true})
	}
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(`[{"a": -1, "b": 4294967295,
		"c": "18446744073709551615", "d": 0.5, "e": "-1.25", "f": 1500, "g": -1, "h": [1, null], "i": "x"}, {}]`))
	if err != nil {
		t.Fatal(err)
	}
	want := "a:bigint b:bigint c:numeric(20,0) d:double e:numeric(9,2) f:timestamptz g:timestamptz h:jsonb i:text | -1 4294967295 18446744073709551615 0.5 -1.25 " +
		"1970-01-01 00:00:01.5+00 1969-12-31 23:59:59.999999+00 [1, null] x |" + strings.Repeat(" NULL", len(fields))
	file, stream := asArrow(record)
	for i, content := range []string{file, stream, asParquet(record), gzipped(asParquet(record)), gzipped(stream)} {
		if got, remarks := show(t.Context(), write(t, t.TempDir(), "data", content)); got != want {
			t.Errorf("format %d: %s\n got %s\nwant %s", i, remarks, got, want)
		}
		if got, remarks := show(t.Context(), write(t, t.TempDir(), "cut", content[:len(content)*2/3])); got != "" || !strings.Contains(remarks, "cut: ") {
			t.Errorf("format %d, truncated: got %q, %q", i, got, remarks)
		}
	}
}

func TestInfiniteTimesFailByName(t *testing.T) {
	date, timestamp := arrow.FixedWidthTypes.Date32, arrow.FixedWidthTypes.Timestamp_us
	for _, c := range []struct {
		typ   arrow.DataType
		value string
	}{
		{date, "2147483647"},
		{date, "-2147483647"},
		{timestamp, "9000000000000000000"},
		{timestamp, "-9000000000000000000"},
		{arrow.ListOf(date), "[2147483647]"},
	} {
		schema := arrow.NewSchema([]arrow.Field{{Name: "until", Type: c.typ, Nullable: true}}, nil)
		record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{}, {"until": `+c.value+`}]`))
		must(0, err)
		_, stream := asArrow(record)
		for _, content := range []string{stream, asParquet(record)} {
			rows, remarks := show(t.Context(), write(t, t.TempDir(), "data", content))
			if rows != "" || !strings.Contains(remarks, `column "until"`) || !strings.Contains(remarks, "is infinite") {
				t.Errorf("%s %s: got %q, %q", c.typ, c.value, rows, remarks)
			}
		}
	}
}

func TestDamagedFilesFailByName(t *testing.T) {
	r, dir := rand.New(rand.NewPCG(5, 1)), t.TempDir()
	record, _ := randomRows(r, 40)
	file, stream := asArrow(record)
	for _, content := range []string{asParquet(record), file, stream, "a;b\n\"x\";1,5\ny;2\n", `{"a":"x","b":[1]}` + "\n" + `{"a":null}`} {
		for range 200 {
			damaged := []byte(content)
			damaged[r.IntN(len(damaged))] ^= 1 << r.IntN(8)
			rows, remarks := show(t.Context(), write(t, dir, "damaged", string(damaged)))
			if rows == "" && !strings.HasPrefix(remarks, dir) {
				t.Fatalf("the error does not name the file: %s", remarks)
			}
		}
	}
}

func TestNestedValuesAreJSON(t *testing.T) {
	inner := arrow.StructOf(
		arrow.Field{Name: "j", Type: must(extensions.NewJSONType(arrow.BinaryTypes.String)), Nullable: true},
		arrow.Field{Name: "b", Type: arrow.BinaryTypes.Binary, Nullable: true},
		arrow.Field{Name: "d", Type: &arrow.Decimal128Type{Precision: 9, Scale: 2}, Nullable: true},
		arrow.Field{Name: "f", Type: arrow.PrimitiveTypes.Float64, Nullable: true},
		arrow.Field{Name: "t", Type: arrow.FixedWidthTypes.Timestamp_ms, Nullable: true},
	)
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "m", Type: arrow.MapOf(arrow.BinaryTypes.String, arrow.MapOf(arrow.PrimitiveTypes.Int32, arrow.BinaryTypes.Binary)), Nullable: true},
		{Name: "s", Type: arrow.ListOf(inner), Nullable: true},
	}, nil)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"m": [], "s": [null]},
		{"m": [{"key": "a/b", "value": [{"key": 1, "value": "aGk="}]}], "s": [{"j": "{\"x\":[1]}", "b": "/w==", "d": "1.50", "f": "Inf", "t": 1500}]}]`))
	if err != nil {
		t.Fatal(err)
	}
	want := `m:jsonb s:jsonb | {} [null] | {"a/b": {"1": "hi"}} [{"b": "\\xff", "d": 1.50, "f": "Infinity", "j": {"x": [1]}, "t": "1970-01-01T00:00:01.5+00:00"}]`
	_, stream := asArrow(record)
	for i, content := range []string{stream, asParquet(record)} {
		if got, remarks := show(t.Context(), write(t, t.TempDir(), "data", content)); got != want {
			t.Errorf("format %d: %s\n got %s\nwant %s", i, remarks, got, want)
		}
	}
}

func TestFilesThatAnotherProgramWrote(t *testing.T) {
	for path, want := range map[string]string{
		"testdata/attributes.parquet": `attrs:jsonb | {"http.method": "GET"} | {"http.method": "PUT"}`,
		"testdata/partitioned":        "n:bigint region:text | 1 eu | 2 us",
	} {
		if got, remarks := show(t.Context(), path); got != want {
			t.Errorf("%s: got %q, %q", path, got, remarks)
		}
	}
}

func TestLongDecimalsAreNumbers(t *testing.T) {
	const long = "-1234567890123456789012345678901234567890123.45"
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: &arrow.Decimal256Type{Precision: 50, Scale: 2}, Nullable: true}}, nil)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"n": "9.50"}, {"n": null}, {"n": "`+long+`"}]`))
	must(0, err)
	file, _ := asArrow(record)
	for _, content := range []string{asParquet(record), file} {
		got, _ := show(t.Context(), write(t, t.TempDir(), "data", content))
		if want := "n:numeric | 9.50 | NULL | " + long; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
