package growing

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
)

// The reasons why an append is refused. Any other error is the disk's.
var (
	ErrBadRows   = errors.New("nothing was appended")
	ErrTooLarge  = fmt.Errorf("the batch is over the limit of %d MiB", MaxAppend>>20)
	ErrKeyReused = errors.New("this Idempotency-Key was used for other rows")
	ErrNoRoom    = errors.New("appended rows have filled the memory budget, and without --data-dir there is nowhere else to keep them")
)

// MaxAppend bounds the bytes of one batch, after any decompression.
const MaxAppend = 64 << 20

// Batch is rows to append.
type Batch struct {
	Format Format
	Body   []byte
	Key    string // if not empty, a batch with this key is appended only once
	Room   int64  // the bytes that it may take if the table has no directory
}

// Receipt says what became of a batch.
type Receipt struct {
	Rows      int  `json:"rows"`
	Duplicate bool `json:"duplicate"` // it had been appended before
}

// Append adds all of a batch's rows or none. With a directory, they are on disk when it returns.
func (t *Table) Append(ctx context.Context, b Batch) (Receipt, error) {
	if len(b.Body) > MaxAppend {
		return Receipt{}, ErrTooLarge
	}
	var sent entry
	if b.Key != "" {
		key, digest := sha256.Sum256([]byte(b.Key)), sha256.Sum256(b.Body)
		sent = entry{Key: hex.EncodeToString(key[:16]), Digest: hex.EncodeToString(digest[:16])}
	}
	t.mu.Lock()
	columns := t.columns
	t.mu.Unlock()
	s, err := decode(ctx, b, columns)

	t.mu.Lock()
	defer t.mu.Unlock()
	switch known, again := t.log.keys[sent.Key]; {
	case again && known.Digest != sent.Digest:
		return Receipt{}, ErrKeyReused
	case again: // even if the table's columns have changed since, and it would now be refused
		return Receipt{Rows: known.Rows, Duplicate: true}, nil
	case err != nil:
		return Receipt{}, fmt.Errorf("%w: %w", ErrBadRows, err)
	case s.Rows == 0:
		return Receipt{}, nil
	case t.columns == nil && t.lacksTime(s.Columns): // no later batch could add it
		return Receipt{}, fmt.Errorf("%w: the first batch must have the table's time, %q, as a timestamp column", ErrBadRows, t.Declared.Time)
	case t.columns != nil && !slices.Equal(t.columns, s.Columns):
		return Receipt{}, fmt.Errorf("%w: the table's columns changed meanwhile; send the batch again", ErrBadRows)
	case t.log.dir == nil && s.bytes > b.Room:
		return Receipt{}, ErrNoRoom
	}
	s.Key, s.Digest = sent.Key, sent.Digest
	if err := t.log.add(s); err != nil {
		return Receipt{}, fmt.Errorf("nothing was appended: %w", err)
	}
	t.columns = s.Columns
	t.publish(t.grown(s.part))
	return Receipt{Rows: s.Rows}, nil
}

// Compact moves appended rows from memory to a Parquet file, if there are at least so many bytes of
// them or they are in very many pieces. Appends go on meanwhile.
func (t *Table) Compact(ctx context.Context, atLeast int64) error {
	const mostPieces = 512
	t.compacting.Lock()
	defer t.compacting.Unlock()
	t.mu.Lock()
	segments, held := slices.Clone(t.log.segments), t.log.held()
	t.mu.Unlock()
	if t.log.dir == nil || len(segments) == 0 || held < atLeast && len(segments) < mostPieces {
		return nil
	}
	if other := slices.IndexFunc(segments, func(s *segment) bool { return !slices.Equal(s.Columns, segments[0].Columns) }); other > 0 {
		segments = segments[:other]
	}
	compacted, err := t.log.compact(ctx, segments)
	if err != nil {
		return fmt.Errorf("compacting table %s: %w", t.Declared.Name, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.log.compacted, t.log.segments = append(t.log.compacted, compacted), slices.Clone(t.log.segments[len(segments):])
	t.publish(t.grown())
	return nil
}
