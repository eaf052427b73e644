package growing

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/ir"
)

// recover reads what was appended before, checks that it is all there and whole, and brings it to the current format.
func (l *appendLog) recover(ctx context.Context, now time.Time) error {
	if l.dir == nil {
		return nil
	}
	numbers := map[string][]int64{} // each ascends, as the names do
	for _, name := range l.dir.List(l.folder) {
		if n, err := strconv.ParseInt(strings.TrimSuffix(name, path.Ext(name)), 10, 64); err == nil {
			numbers[path.Ext(name)] = append(numbers[path.Ext(name)], n)
		}
	}
	for _, ext := range []string{extCommit, extAppend, extParquet} {
		for _, n := range numbers[ext] {
			var err error
			switch {
			case ext == extCommit:
				err = l.readCommit(ctx, n, now)
			case ext == extAppend && n > l.last:
				err = l.readSegment(n, now)
			case ext == extParquet && n > l.last:
				err = errors.New("its commit is missing")
			case ext == extAppend || !slices.Contains(numbers[extCommit], n): // a compaction was cut short
				err = l.dir.Remove(l.name(n, ext))
			}
			if err != nil {
				return fmt.Errorf("%s holds the only copy of some appended rows, and cannot be used; restore it from a backup: %w", l.dir.Place(l.name(n, ext)), err)
			}
		}
	}
	return l.checkLast()
}

// checkLast fails if the newest appends are gone.
func (l *appendLog) checkLast() error {
	var marked int64
	l.dir.Read(l.folder+extLast, func(content []byte) (err error) {
		marked, err = strconv.ParseInt(string(content), 10, 64)
		return err
	})
	if marked > l.last {
		return fmt.Errorf("%s is missing: of %d appends only the first %d are there; restore the others from a backup, or remove %s to go on without them",
			l.dir.Place(l.name(l.last+1, extAppend)), marked, l.last, l.dir.Place(l.folder+extLast))
	}
	if marked < l.last {
		return l.markLast(l.last)
	}
	return nil
}

func (l *appendLog) gap() error {
	return fmt.Errorf("appends before it are missing, from %s on", l.dir.Place(l.name(l.last+1, extAppend)))
}

func checkFormat(found int) error {
	if found > format {
		return fmt.Errorf("it has format %d, and this asapd reads formats up to %d", found, format)
	}
	return nil
}

func (l *appendLog) readCommit(ctx context.Context, number int64, now time.Time) error {
	var c commit
	content, err := l.dir.ReadOrFail(l.name(number, extCommit))
	if err != nil {
		return err
	}
	if err := errors.Join(json.Unmarshal(content, &c), checkFormat(c.Format)); err != nil {
		return err
	}
	if l.last+int64(len(c.Entries)) != number {
		return l.gap()
	}
	if c.Format < format {
		if err := l.upgradeCommit(ctx, number, &c, now); err != nil {
			return err
		}
	}
	p, err := l.openCompacted(ctx, number, c)
	if err != nil {
		return err
	}
	l.compacted = append(l.compacted, p)
	l.last = number
	l.keys.remember(now, c.Entries...)
	return nil
}

// upgradeCommit gives a Parquet file of format 1 its checksum, if it has all its rows. Its keys last from now.
func (l *appendLog) upgradeCommit(ctx context.Context, number int64, c *commit, now time.Time) (err error) {
	c.Format = format
	c.Checksum, err = l.checksumOf(number)
	if err != nil {
		return err
	}
	p, err := l.openCompacted(ctx, number, *c)
	if err != nil {
		return err
	}
	appended, found := 0, 0
	for i, e := range c.Entries {
		c.Entries[i].At = now
		appended += e.Rows
	}
	err = p.each(ctx, func(b *vector.Batch) error {
		found += b.Rows
		return nil
	})
	if err != nil {
		return err
	}
	if found != appended {
		return fmt.Errorf("its Parquet file has %d rows, and %d were appended", found, appended)
	}
	return l.commit(number, *c)
}

func (l *appendLog) readSegment(number int64, now time.Time) error {
	content, err := l.dir.ReadOrFail(l.name(number, extAppend))
	if err != nil {
		return err
	}
	if number != l.last+1 {
		return l.gap()
	}
	s := &segment{number: number}
	header, stream, _ := bytes.Cut(content, []byte("\n"))
	if err := errors.Join(json.Unmarshal(header, s), checkFormat(s.Format)); err != nil {
		return err
	}
	r, err := ipc.NewReader(bytes.NewReader(stream))
	if err != nil {
		return err
	}
	s.Rows = 0
	for r.Next() {
		b, err := batchOf(r.RecordBatch(), s.Columns)
		if err != nil {
			return err
		}
		s.add(b)
	}
	if err := r.Err(); err != nil {
		return err
	}
	if s.Format < format { // its key lasts from now
		s.At = now
		if err := l.write(s); err != nil {
			return err
		}
	}
	l.keep(s, now)
	return nil
}

// batchOf reads a record that was written with those columns. Arrow has no numeric of any length, so that is stored as text.
func batchOf(record arrow.RecordBatch, columns ir.Schema) (*vector.Batch, error) {
	b, err := vector.FromRecord(record)
	if err != nil {
		return nil, err
	}
	for i, c := range columns {
		if c.Type.Kind != ir.Numeric {
			continue
		}
		b.Columns[i], err = files.Cast(b.Columns[i], ir.Text.Type(), c.Type)
		if err != nil {
			return nil, err
		}
	}
	return b, nil
}
