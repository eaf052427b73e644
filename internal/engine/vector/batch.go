package vector

// Batch is some rows of a relation. A column that no consumer reads may be nil.
type Batch struct {
	Rows    int
	Columns []*Vector
}

// NewBatch returns a batch of no rows, with room for width columns.
func NewBatch(width int) *Batch { return &Batch{Columns: make([]*Vector, width)} }

// Column returns column i for writing, making it if it is nil.
func (b *Batch) Column(i int) *Vector {
	if b.Columns[i] == nil {
		b.Columns[i] = &Vector{}
	}
	return b.Columns[i]
}

// Gather makes b the given rows of src.
func (b *Batch) Gather(src *Batch, rows []int32) {
	b.Rows, b.Columns = len(rows), Extended(b.Columns, len(src.Columns))
	for i, c := range src.Columns {
		if c != nil {
			b.Column(i).Gather(c, rows)
		}
	}
}

// Append copies src's rows to the end of b and returns the bytes that this takes.
func (b *Batch) Append(src *Batch) (bytes int64) {
	b.Rows, b.Columns = b.Rows+src.Rows, Extended(b.Columns, len(src.Columns))
	for i, c := range src.Columns {
		if c != nil {
			bytes += b.Column(i).Append(c)
		}
	}
	return bytes
}

// Slice returns a view of rows [from, to).
func (b *Batch) Slice(from, to int) *Batch {
	out := &Batch{Rows: to - from, Columns: make([]*Vector, len(b.Columns))}
	for i, c := range b.Columns {
		if c != nil {
			out.Columns[i] = c.Slice(from, to)
		}
	}
	return out
}

// Concat joins batches that own their text into one, and empties them as it goes. Without any, each
// column is nil.
func Concat(width int, parts []*Batch) *Batch {
	all := NewBatch(width)
	for _, p := range parts {
		all.Rows += p.Rows
	}
	for c := range width {
		if len(parts) == 0 || parts[0].Columns[c] == nil {
			continue
		}
		v := New(parts[0].Columns[c].Kind())
		v.Resize(all.Rows)
		v.Resize(0)
		for _, p := range parts {
			v.extend(p.Columns[c])
			p.Columns[c] = nil
		}
		all.Columns[c] = v
	}
	return all
}
