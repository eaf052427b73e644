package growing

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/asapd/asapd/internal/source/files"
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
	schema := files.Batch{Format: files.ArrowStream, Body: body[:prefix+binary.LittleEndian.Uint32(body[4:])]}
	if _, err := files.OpenBatch(ctx, schema, nil); err != nil {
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
