package growing

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// capped refuses to allocate more than a batch may take, whatever its lengths claim.
type capped struct {
	memory.Allocator
	left int
}

func (c *capped) take(size int) {
	if c.left -= size; size < 0 || c.left < 0 {
		panic(ErrTooLarge) // an allocator has no other way; the reader recovers it
	}
}

func (c *capped) Allocate(size int) []byte {
	c.take(size)
	return c.Allocator.Allocate(size)
}

func (c *capped) Reallocate(size int, b []byte) []byte {
	c.take(max(0, size-len(b)))
	return c.Allocator.Reallocate(size, b)
}

// checkArrow proves that a stream is whole, and fits the limit once its buffers are decompressed.
func checkArrow(ctx context.Context, body []byte) error {
	const prefix = 8
	if len(body) < prefix || binary.LittleEndian.Uint32(body) != 0xffffffff || int64(binary.LittleEndian.Uint32(body[4:])) > int64(len(body)-prefix) {
		return errors.New("the batch is not an Arrow stream")
	}
	if err := asFile(ctx, body[:prefix+binary.LittleEndian.Uint32(body[4:])], Arrow, func(part) error { return nil }); err != nil {
		return err
	}
	heap := &capped{memory.NewGoAllocator(), len(body) + 2*MaxAppend}
	r, err := ipc.NewReader(bytes.NewReader(body), ipc.WithAllocator(heap))
	if err == nil {
		for r.Next() {
			if r.RecordBatch().NumRows() > maxDecoded {
				return ErrTooLarge
			}
		}
		err = r.Err()
	}
	if heap.left < 0 {
		return ErrTooLarge
	}
	return err
}

func (s *segment) readArrow(ctx context.Context, body []byte) error {
	if err := checkArrow(ctx, body); err != nil {
		return err
	}
	return asFile(ctx, body, Arrow, func(p part) error {
		if s.Columns == nil {
			s.Columns = p.columns
		}
		var places []int
		for _, c := range p.columns {
			at, err := s.place(1, c.Name, places)
			if err != nil {
				return err
			}
			places = append(places, at)
		}
		return p.each(ctx, func(b *vector.Batch) (err error) {
			out := &vector.Batch{Rows: b.Rows, Columns: make([]*vector.Vector, len(s.Columns))}
			for i, at := range places {
				if out.Columns[at], err = s.convert(b.Columns[i], p.columns[i].Type, s.Columns[at]); err != nil {
					return err
				}
			}
			for at, c := range s.Columns {
				if out.Columns[at] == nil {
					out.Columns[at] = nulls(c.Type, b.Rows)
				}
			}
			if s.add(out); s.bytes > maxDecoded {
				return ErrTooLarge
			}
			return nil
		})
	})
}

// convert goes through text unless the type only widens, so that 1.5 is refused as an integer
// where a cast would round it.
func (s *segment) convert(v *vector.Vector, from ir.Type, to ir.Column) (*vector.Vector, error) {
	a, b := from.Kind, to.Type.Kind
	if v.Kind() == vector.Texts {
		for row, text := range vector.Values[string](v) {
			if !v.IsNull(row) && !isText(text) {
				return nil, cellError(s.Rows+row+1, to.Name, errNotText)
			}
		}
	}
	if from == to.Type || a.IsTimestamp() && b.IsTimestamp() || a.IsInteger() && b == ir.Int64 || a == ir.Float32 && b == ir.Float64 {
		return v, nil
	}
	values := make([]ir.Value, v.Len())
	for row := range values {
		if values[row] = ir.NullValue(to.Type); v.IsNull(row) {
			continue
		}
		var err error
		if values[row], err = sql.ParseValue(engine.Text(v.Value(row, from)), to.Type); err != nil {
			return nil, cellError(s.Rows+row+1, to.Name, err)
		}
	}
	return vector.FromValues(to.Type, values...), nil
}
