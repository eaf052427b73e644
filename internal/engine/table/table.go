package table

import (
	"context"

	"github.com/asapd/asapd/internal/engine/vector"
)

// Table is a relation that can be scanned any number of times, also at once.
type Table interface {
	// Scan starts a pass over the rows.
	Scan(ctx context.Context) (Scan, error)
}

// Scan hands out a table's morsels in order. One goroutine at a time calls it.
type Scan interface {
	// Next returns the next morsel, or nil after the last. It leaves the decoding to the morsel.
	Next() (Morsel, error)
	// Close is called once every morsel is closed.
	Close()
}

// Morsel is a run of rows that one worker reads. Columns are numbered as in its ir.Table.
type Morsel interface {
	// Bounds returns two rows between which all of the column's values other than NULL lie, or nil.
	Bounds(column int) *vector.Vector
	// Next moves to the next batch and returns its size: at most vector.BatchRows, and 0 at the end.
	Next() (int, error)
	// Read returns the given rows of one column of the batch. The rows ascend. A column is read at
	// most once for each batch, and the vector is valid until the next.
	Read(column int, rows []int32) (*vector.Vector, error)
	// Close releases the morsel's buffers.
	Close()
}
