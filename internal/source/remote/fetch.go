package remote

import (
	"context"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
)

// Fetch returns all of a request's rows, or nil if they take more than some bytes.
func Fetch(ctx context.Context, r Request, room int64) (table.Table, error) {
	scan, err := r.Scan(ctx)
	if err != nil {
		return nil, err
	}
	defer scan.Close()
	var batches []*vector.Batch
	for room >= 0 {
		morsel, err := scan.Next()
		if morsel == nil || err != nil {
			return table.FromBatches(batches...), err
		}
		kept := &vector.Batch{}
		bytes, err := copyMorsel(kept, morsel, len(r.Columns()))
		if err != nil {
			return nil, err
		}
		room -= bytes
		batches = append(batches, kept)
	}
	return nil, nil
}

func copyMorsel(to *vector.Batch, morsel table.Morsel, width int) (bytes int64, err error) {
	defer morsel.Close()
	for {
		b := vector.NewBatch(width)
		b.Rows, err = morsel.Next()
		if b.Rows == 0 || err != nil {
			return bytes, err
		}
		for i := range b.Columns {
			b.Columns[i], err = morsel.Read(i, vector.All(b.Rows))
			if err != nil {
				return bytes, err
			}
		}
		bytes += to.Append(b)
	}
}

// MorselOf returns a morsel of a batch that has arrived.
func MorselOf(b *vector.Batch) table.Morsel {
	return table.Sliced(b.Rows, func(column, from, to int) (*vector.Vector, error) { return b.Columns[column].Slice(from, to), nil })
}
