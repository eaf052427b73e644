package growing

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/asapd/asapd/internal/datadir"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// A table's folder has three kinds of file, each named by the number of an append.
const (
	extAppend  = ".append"  // one append: a line of JSON, then an Arrow stream
	extParquet = ".parquet" // the rows of the appends after the Parquet file before, up to this number
	extCommit  = ".commit"  // the columns and keys of those appends; until it is there, the Parquet file does not count
)

// entry is what is remembered of an append for ever.
type entry struct {
	Key, Digest string
	Rows        int
}

// segment is an append that has not been compacted.
type segment struct {
	entry
	Columns ir.Schema

	number  int64
	batches []*vector.Batch
	bytes   int64
	part    part
}

func (s *segment) add(b *vector.Batch) {
	kept := &vector.Batch{}
	s.bytes += kept.Append(b)
	s.batches, s.Rows = append(s.batches, kept), s.Rows+b.Rows
}

type commit struct {
	Columns ir.Schema
	Entries []entry
}

type appendLog struct {
	dir       *datadir.Dir // nil if rows are only in memory
	folder    string
	last      int64
	compacted []part
	segments  []*segment
	keys      map[string]entry
}

func newLog(dir *datadir.Dir, name string) appendLog {
	return appendLog{dir: dir, folder: "tables/" + strings.ReplaceAll(url.QueryEscape(name), ".", "%2E"), keys: map[string]entry{}}
}

func (l *appendLog) name(number int64, ext string) string {
	return fmt.Sprintf("%s/%016d%s", l.folder, number, ext)
}

// owns reports whether a file is in the log's folder. It reads nothing that changes.
func (l *appendLog) owns(file string) bool {
	if l.dir == nil || !slices.Contains([]string{extAppend, extParquet, extCommit}, filepath.Ext(file)) {
		return false
	}
	own, missing := os.Stat(l.dir.Place(l.folder))
	if missing != nil {
		return false
	}
	parent, err := os.Stat(filepath.Dir(file))
	return err == nil && os.SameFile(own, parent)
}

func (l *appendLog) parts() []part {
	parts := slices.Clone(l.compacted)
	for _, s := range l.segments {
		parts = append(parts, s.part)
	}
	return parts
}

func (l *appendLog) held() (bytes int64) {
	for _, s := range l.segments {
		bytes += s.bytes
	}
	return bytes
}

func (l *appendLog) remember(entries ...entry) {
	for _, e := range entries {
		if e.Key != "" {
			l.keys[e.Key] = e
		}
	}
}

func (l *appendLog) keep(s *segment) {
	s.part = part{table.FromBatches(s.batches...), s.Columns, statsOf(s)}
	l.segments, l.last = append(l.segments, s), s.number
	l.remember(s.entry)
}

func (l *appendLog) add(s *segment) error {
	if s.number = l.last + 1; l.dir != nil {
		var content bytes.Buffer
		w := ipc.NewWriter(&content, ipc.WithSchema(layout(s.Columns)))
		if err := errors.Join(json.NewEncoder(&content).Encode(s), s.records(w.Write), w.Close()); err != nil {
			return err
		}
		if err := l.dir.WriteDurably(l.name(s.number, extAppend), content.Bytes()); err != nil {
			return err
		}
	}
	l.keep(s)
	return nil
}

// layout is the Arrow schema of some columns, with their names.
func layout(columns ir.Schema) *arrow.Schema {
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = arrow.Field{Name: c.Name, Type: vector.ArrowType(c.Type), Nullable: true}
	}
	return arrow.NewSchema(fields, nil)
}

func (s *segment) records(write func(arrow.RecordBatch) error) error {
	schema := layout(s.Columns)
	for _, b := range s.batches {
		record, err := b.ToRecord(schema)
		if err == nil {
			err = write(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parquetProperties gives only text a dictionary. Times and measures seldom repeat, and finding that out
// would take most of a compaction.
func parquetProperties(schema *arrow.Schema) *parquet.WriterProperties {
	all := []parquet.WriterProperty{parquet.WithCompression(compress.Codecs.Snappy), parquet.WithMaxRowGroupLength(64 * vector.BatchRows)}
	for _, f := range schema.Fields() {
		all = append(all, parquet.WithDictionaryFor(f.Name, f.Type.ID() == arrow.STRING))
	}
	return parquet.NewWriterProperties(all...)
}

// compact writes the oldest segments as one file, and removes theirs. It changes nothing in memory.
func (l *appendLog) compact(ctx context.Context, segments []*segment) (part, error) {
	number, c := segments[len(segments)-1].number, commit{Columns: segments[0].Columns}
	err := l.dir.Create(l.name(number, extParquet), func(out io.Writer) error {
		schema := layout(c.Columns)
		w, err := pqarrow.NewFileWriter(schema, out, parquetProperties(schema), pqarrow.DefaultWriterProps())
		if err != nil {
			return err
		}
		for _, s := range segments {
			c.Entries, err = append(c.Entries, s.entry), errors.Join(err, s.records(w.WriteBuffered))
		}
		return errors.Join(err, w.Close())
	})
	if err != nil {
		return part{}, err
	}
	p, err := l.openCompacted(ctx, number, c)
	if err == nil { // the only other copy is about to go
		err = p.each(ctx, func(*vector.Batch) error { return nil })
	}
	if err == nil {
		err = l.commit(number, c)
	}
	if err != nil {
		return part{}, errors.Join(err, l.dir.Remove(l.name(number, extParquet)))
	}
	for _, s := range segments {
		_ = l.dir.Remove(l.name(s.number, extAppend)) // the next start removes what is left
	}
	return p, nil
}

func (l *appendLog) commit(number int64, c commit) error {
	content, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return l.dir.WriteDurably(l.name(number, extCommit), content)
}

// openCompacted gives a Parquet file the types that its rows were appended with.
func (l *appendLog) openCompacted(ctx context.Context, number int64, c commit) (part, error) {
	p, err := openPart(ctx, l.dir.Place(l.name(number, extParquet)))
	u := union{c.Columns, []part{p}}
	return part{u, c.Columns, u.stats()}, err
}

func (l *appendLog) recover(ctx context.Context) error {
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
				err = l.readCommit(ctx, n)
			case ext == extAppend && n > l.last:
				err = l.readSegment(n)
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
	return nil
}

var errGap = errors.New("the appends before it are missing")

func (l *appendLog) readCommit(ctx context.Context, number int64) error {
	var c commit
	content, err := l.dir.ReadOrFail(l.name(number, extCommit))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(content, &c); err != nil {
		return err
	}
	if l.last+int64(len(c.Entries)) != number {
		return errGap
	}
	p, err := l.openCompacted(ctx, number, c)
	l.compacted, l.last = append(l.compacted, p), number
	l.remember(c.Entries...)
	return err
}

func (l *appendLog) readSegment(number int64) error {
	content, err := l.dir.ReadOrFail(l.name(number, extAppend))
	if err != nil {
		return err
	}
	if number != l.last+1 {
		return errGap
	}
	s := &segment{number: number}
	header, stream, _ := bytes.Cut(content, []byte("\n"))
	r, err := ipc.NewReader(bytes.NewReader(stream))
	if err := errors.Join(err, json.Unmarshal(header, s)); err != nil {
		return err
	}
	for s.Rows = 0; r.Next(); {
		b, err := vector.FromRecord(r.RecordBatch())
		if err != nil {
			return err
		}
		s.add(b)
	}
	l.keep(s)
	return r.Err()
}

// statsOf estimates a segment from rows that are spread evenly over it.
func statsOf(s *segment) ir.Stats {
	const sampled = 1024
	stats, stride := ir.Stats{Rows: float64(s.Rows)}, s.Rows/sampled+1
	for c, column := range s.Columns {
		one, seen, taken := ir.ColumnStats{Width: 8}, map[ir.Value]bool{}, 0
		for _, b := range s.batches {
			for row := 0; row < b.Rows; row, taken = row+stride, taken+1 {
				v := b.Columns[c].Value(row, column.Type)
				if v.Null {
					one.Nulls += float64(stride)
					continue
				}
				if seen[v] = true; one.Min == nil || v.Compare(*one.Min) < 0 {
					one.Min = new(v)
				}
				if one.Max == nil || v.Compare(*one.Max) > 0 {
					one.Max = new(v)
				}
			}
		}
		if one.Distinct = float64(len(seen)); len(seen) > taken*9/10 {
			one.Distinct *= float64(stride)
		}
		stats.Columns = append(stats.Columns, one)
	}
	return stats
}
