package files

import (
	"cmp"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// Stored returns each column's type in the first Parquet or Arrow file that has it, or nil for one that only text has.
// Parquet's are those of its own schema, with strings as views or dictionaries, which is how DataFusion reads them.
func (t *Table) Stored() ([]arrow.DataType, error) {
	types := make([]arrow.DataType, len(t.schema))
	for _, m := range t.members {
		schema, err := storedSchema(m.reader)
		if err != nil {
			return nil, inFile(m.path, err)
		}
		for c, at := range m.positions {
			if schema != nil && at >= 0 && at < schema.NumFields() && types[c] == nil {
				types[c] = schema.Field(at).Type
			}
			if _, parquet := m.reader.(*parquetFile); parquet && types[c] != nil && types[c].ID() == arrow.STRING {
				types[c] = arrow.BinaryTypes.StringView
			}
		}
	}
	return types, nil
}

func storedSchema(r reader) (*arrow.Schema, error) {
	switch f := r.(type) {
	case *parquetFile:
		return f.storedSchema()
	case *arrowFile:
		s, err := f.records()
		if err != nil {
			return nil, err
		}
		defer s.Close()
		return s.schema, nil
	}
	return nil, nil
}

// storedSchema takes only the dictionaries from the Arrow schema that a writer may have left in the file.
func (f *parquetFile) storedSchema() (*arrow.Schema, error) {
	own, errOwn := pqarrow.FromParquet(f.meta.Schema, &pqarrow.ArrowReadProperties{}, nil)
	written, errWritten := pqarrow.FromParquet(f.meta.Schema, &pqarrow.ArrowReadProperties{}, f.meta.KeyValueMetadata())
	if err := cmp.Or(errOwn, errWritten); err != nil {
		return nil, err
	}
	fields := own.Fields()
	for i, field := range written.Fields() {
		if field.Type.ID() == arrow.DICTIONARY {
			fields[i] = field
		}
	}
	return arrow.NewSchema(fields, nil), nil
}
