package files

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/ir"
)

// asJSON converts lists, structs and maps as PostgreSQL's to_jsonb would. jsonLeaves says which of the
// leaves, in their order, hold JSON text without saying so in their Arrow type.
func asJSON(a arrow.Array, jsonLeaves []bool) (*vector.Vector, error) {
	write, err := (&jsonWriters{jsonLeaves}).of(a)
	if err != nil {
		return nil, err
	}
	return each(a, func(i int) (string, error) { return pgtext.NormalJSON(string(write(nil, i))) })
}

// jsonWriter appends one row of an array as JSON.
type jsonWriter func(out []byte, row int) []byte

// jsonWriters makes a writer for each array of a tree, from left to right.
type jsonWriters struct{ jsonLeaves []bool }

func (w *jsonWriters) of(a arrow.Array) (_ jsonWriter, err error) {
	var write jsonWriter
	switch a := a.(type) {
	case *array.Map:
		write, err = w.ofMap(a)
	case array.ListLike:
		write, err = w.ofList(a)
	case *array.Struct:
		write, err = w.ofStruct(a)
	default:
		write, err = w.ofLeaf(a)
	}
	return func(out []byte, row int) []byte {
		if a.IsNull(row) {
			return append(out, "null"...)
		}
		return write(out, row)
	}, err
}

// enclosed appends the items from start to end between two brackets.
func enclosed(out []byte, brackets string, start, end int64, item jsonWriter) []byte {
	out = append(out, brackets[0])
	for i := start; i < end; i++ {
		if i > start {
			out = append(out, ',')
		}
		out = item(out, int(i))
	}
	return append(out, brackets[1])
}

func (w *jsonWriters) ofList(a array.ListLike) (jsonWriter, error) {
	item, err := w.of(a.ListValues())
	return func(out []byte, row int) []byte {
		start, end := a.ValueOffsets(row)
		return enclosed(out, "[]", start, end, item)
	}, err
}

func (w *jsonWriters) ofMap(a *array.Map) (jsonWriter, error) {
	key, err := w.of(a.Keys())
	if err != nil {
		return nil, err
	}
	value, err := w.of(a.Items())
	entry := func(out []byte, i int) []byte {
		name := string(key(nil, i))
		if !strings.HasPrefix(name, `"`) {
			name = pgtext.QuoteJSON(name)
		}
		return value(append(out, name+":"...), i)
	}
	return func(out []byte, row int) []byte {
		start, end := a.ValueOffsets(row)
		return enclosed(out, "{}", start, end, entry)
	}, err
}

func (w *jsonWriters) ofStruct(a *array.Struct) (jsonWriter, error) {
	var names []string
	var fields []jsonWriter
	for i, field := range a.DataType().(*arrow.StructType).Fields() {
		write, err := w.of(a.Field(i))
		if err != nil {
			return nil, err
		}
		names = append(names, pgtext.QuoteJSON(field.Name)+":")
		fields = append(fields, write)
	}
	return func(out []byte, row int) []byte {
		return enclosed(out, "{}", 0, int64(len(fields)), func(out []byte, i int) []byte {
			return fields[i](append(out, names[i]...), row)
		})
	}, nil
}

// ofLeaf gives a value the meaning that it would have as a column of its own.
func (w *jsonWriters) ofLeaf(a arrow.Array) (jsonWriter, error) {
	holdsJSON := len(w.jsonLeaves) > 0 && w.jsonLeaves[0]
	w.jsonLeaves = w.jsonLeaves[min(1, len(w.jsonLeaves)):]
	t := typeOf(a.DataType())
	if extension, ok := a.(array.ExtensionArray); ok && t.Kind == ir.JSON {
		a = extension.Storage()
		holdsJSON = true
	}
	if holdsJSON {
		return func(out []byte, row int) []byte { return append(out, plainText(a, row)...) }, nil
	}
	if _, isUnion := a.(array.Union); isUnion {
		return func(out []byte, row int) []byte {
			text, _ := json.Marshal(a.GetOneForMarshal(row)) // what is left out is then reported as invalid JSON
			return append(out, text...)
		}, nil
	}
	if a.DataType().ID() == arrow.NULL {
		return func(out []byte, _ int) []byte { return append(out, "null"...) }, nil
	}
	values, err := fromArrow(a)
	if err == nil {
		err = checkTimeRange(values, t)
	}
	bits := 64
	if a.DataType().ID() == arrow.FLOAT32 {
		bits = 32
	}
	return func(out []byte, row int) []byte { return append(out, scalarJSON(values.Value(row, t), bits)...) }, err
}

func scalarJSON(v ir.Value, floatBits int) string {
	kind := v.Type.Kind
	switch {
	case v.Null:
		return "null"
	case kind == ir.Bool:
		return strconv.FormatBool(v.Int != 0)
	case kind == ir.Float64 && !math.IsNaN(v.Float) && !math.IsInf(v.Float, 0):
		return strconv.FormatFloat(v.Float, 'g', -1, floatBits)
	case kind == ir.Int64, kind == ir.Decimal, kind == ir.JSON:
		return engine.Text(v)
	case kind.IsTimestamp():
		return pgtext.QuoteJSON(strings.NewReplacer(" ", "T", "+00", "+00:00").Replace(engine.Text(v)))
	}
	return pgtext.QuoteJSON(engine.Text(v))
}
