package files

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// DataFusion reads a categorical column of pandas as a dictionary, and refuses a plan that expects views of it.
func TestStoredTypesKeepAParquetFilesDictionaries(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "category", Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: arrow.BinaryTypes.String}},
		{Name: "large", Type: arrow.BinaryTypes.LargeString},
	}, nil)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"category": "a", "large": "b"}]`))
	if err != nil {
		t.Fatal(err)
	}
	var b bytes.Buffer
	w := must(pqarrow.NewFileWriter(schema, &b, nil, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema())))
	if err := errors.Join(w.Write(record), w.Close()); err != nil {
		t.Fatal(err)
	}
	got := must(must(Open(t.Context(), write(t, t.TempDir(), "t.parquet", b.String()))).Stored())
	if want := "[dictionary<values=utf8, indices=int32, ordered=false> string_view]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
