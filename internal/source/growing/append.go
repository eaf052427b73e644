package growing

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/workload"
)

// The reasons why an append is refused. Any other error is the disk's.
var (
	ErrBadRows   = errors.New("nothing was appended")
	ErrTooLarge  = fmt.Errorf("the batch is over the limit of %d MiB", MaxAppend>>20)
	ErrNoRoom    = errors.New("out of memory: its rows need more than --memory leaves for an append; send smaller batches, or raise --memory")
	ErrKeyReused = errors.New("this Idempotency-Key was used for other rows")
	ErrNoDataDir = errors.New("nothing was appended: the rows would be lost when asapd ends, so start it with --data-dir")
)

// MaxAppend bounds the bytes of one batch, after any decompression.
const MaxAppend = 64 << 20

// Batch is rows to append.
type Batch struct {
	Format   files.Format
	Body     []byte
	Encoding string // of text; empty for that of the table's files
	Key      string // if not empty, a batch with this key is appended only once in [KeysLast]
	// Room, unless it is 0, is the most memory that its rows may take.
	Room int64
}

// Receipt says what became of a batch.
type Receipt struct {
	Rows      int      `json:"rows"`
	Duplicate bool     `json:"duplicate"`       // it had been appended before
	Notes     []string `json:"notes,omitempty"` // what had to be decided in reading it
}

// Append adds all of a batch's rows or none. They are on disk when it returns.
func (t *Table) Append(ctx context.Context, b Batch) (Receipt, error) {
	if t.log.dir == nil {
		return Receipt{}, ErrNoDataDir
	}
	if len(b.Body) > MaxAppend {
		return Receipt{}, ErrTooLarge
	}
	sent := entry{At: t.now()}
	if b.Key != "" {
		key, digest := sha256.Sum256([]byte(b.Key)), sha256.Sum256(b.Body)
		sent.Key = hex.EncodeToString(key[:16])
		sent.Digest = hex.EncodeToString(digest[:16])
	}
	encoding, err := workload.ParseEncoding(cmp.Or(b.Encoding, t.Declared.Encoding, "utf-8"))
	if err != nil {
		return Receipt{}, fmt.Errorf("%w: %w", ErrBadRows, err)
	}
	s, notes, err := decode(ctx, files.Batch{Format: b.Format, Body: b.Body, Encoding: encoding}, t.typedColumns(), b.Room)

	t.mu.Lock()
	defer t.mu.Unlock()
	isFirst := !t.typed
	switch known, again := t.log.keys.find(sent.At, sent.Key); {
	case again && known.Digest != sent.Digest:
		return Receipt{}, ErrKeyReused
	case again: // even if the table's columns have changed since, and it would now be refused
		return Receipt{Rows: known.Rows, Duplicate: true}, nil
	case err != nil:
		return Receipt{}, fmt.Errorf("%w: %w", ErrBadRows, err)
	case s.Rows == 0:
		return Receipt{Notes: notes}, nil
	case len(s.Columns) == 0:
		return Receipt{}, fmt.Errorf("%w: the first batch must have a column", ErrBadRows)
	case isFirst && t.lacksTime(s.Columns): // no later batch could add it
		return Receipt{}, fmt.Errorf("%w: the first batch must have the table's time, %q, as a timestamp column", ErrBadRows, t.Declared.Time)
	case !isFirst && !slices.Equal(t.columns, s.Columns):
		return Receipt{}, fmt.Errorf("%w: the table's columns changed meanwhile; send the batch again", ErrBadRows)
	}
	sent.Rows = s.Rows
	s.entry = sent
	if err := t.log.add(s); err != nil {
		return Receipt{}, fmt.Errorf("nothing was appended: %w", err)
	}
	t.columns = widened(s.Columns, []part{t.files})
	t.typed = true
	t.publish(t.grown(s.part))
	return Receipt{Rows: s.Rows, Notes: notes}, nil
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
	if len(segments) == 0 || held < atLeast && len(segments) < mostPieces {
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
