package files

import (
	"context"

	"github.com/asapd/asapd/ir"
)

// Batch is the bytes of a file that is not on disk.
type Batch struct {
	Format   Format
	Body     []byte
	Encoding string // of text without a byte-order mark; empty for UTF-8
}

// OpenBatch reads a batch as Open would read it from a file, for a table that has some columns already.
// The cells of its text columns stay as they are written, and an ambiguous cell of another column is an error.
func OpenBatch(ctx context.Context, b Batch, columns ir.Schema) (*Table, error) {
	in := &input{path: "the batch", batch: b.Body, format: b.Format, encoding: b.Encoding}
	r, err := openInput(ctx, in, finished)
	return assemble([]*member{newMember(in.path, r, err)}, expected{columns: columns, binding: true})
}
