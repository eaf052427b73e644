package growing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/ir"
)

// A table's folder has three kinds of file, each named by the number of an append.
const (
	extAppend  = ".append"  // one append: a line of JSON, then an Arrow stream
	extParquet = ".parquet" // the rows of the appends after the Parquet file before, up to this number
	extCommit  = ".commit"  // the columns and keys of those appends; until it is there, the Parquet file does not count
)

// extLast names a file beside the folder, with the number of the last append. Without it, the loss of the
// newest files or of the whole folder would leave no gap to notice.
const extLast = ".last"

// format is the version of what these files hold. Format 1, which does not state it, had no checksum of
// a Parquet file and no time of an append.
const format = 2

// segment is an append that has not been compacted.
type segment struct {
	entry
	Format  int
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
	Format   int
	Checksum uint32 // of the Parquet file
	Columns  ir.Schema
	Entries  []entry
}

type appendLog struct {
	dir       *datadir.Dir // nil if nothing can be appended
	folder    string
	last      int64
	compacted []part
	segments  []*segment
	keys      keys
}

func newLog(dir *datadir.Dir, name string) appendLog {
	return appendLog{dir: dir, folder: "tables/" + strings.ReplaceAll(url.QueryEscape(name), ".", "%2E"), keys: keys{byKey: map[string]entry{}}}
}

func (l *appendLog) name(number int64, ext string) string {
	return fmt.Sprintf("%s/%016d%s", l.folder, number, ext)
}

// owns reports whether a file is one of the log's. It reads nothing that changes.
func (l *appendLog) owns(file string) bool {
	if l.dir == nil {
		return false
	}
	folder := l.dir.Place(l.folder)
	switch filepath.Ext(file) {
	case extAppend, extParquet, extCommit, datadir.Unfinished:
	case extLast:
		folder = filepath.Dir(folder)
	default:
		return false
	}
	own, missing := os.Stat(folder)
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

func (l *appendLog) keep(s *segment, now time.Time) {
	s.part = part{table.FromBatches(s.batches...), s.Columns, statsOf(s)}
	l.segments = append(l.segments, s)
	l.last = s.number
	l.keys.remember(now, s.entry)
}

func (l *appendLog) add(s *segment) error {
	s.number = l.last + 1
	if err := l.write(s); err != nil {
		return err
	}
	if err := l.markLast(s.number); err != nil {
		return errors.Join(err, l.dir.Remove(l.name(s.number, extAppend)))
	}
	l.keep(s, s.At)
	return nil
}

func (l *appendLog) write(s *segment) error {
	s.Format = format
	return l.dir.StreamDurably(l.name(s.number, extAppend), func(out io.Writer) error {
		if err := json.NewEncoder(out).Encode(s); err != nil {
			return err
		}
		w := ipc.NewWriter(out, ipc.WithSchema(layout(s.Columns)))
		return errors.Join(s.records(w.Write), w.Close())
	})
}

// markLast need not wait for the disk: after a power cut the mark may be behind the appends, but never ahead.
func (l *appendLog) markLast(number int64) error {
	return l.dir.Write(l.folder+extLast, strconv.AppendInt(nil, number, 10))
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
	number := segments[len(segments)-1].number
	c := commit{Format: format, Columns: segments[0].Columns}
	sum := crc32.NewIEEE()
	err := l.dir.Create(l.name(number, extParquet), func(out io.Writer) error {
		schema := layout(c.Columns)
		w, err := pqarrow.NewFileWriter(schema, io.MultiWriter(out, sum), parquetProperties(schema), pqarrow.DefaultWriterProps())
		if err != nil {
			return err
		}
		for _, s := range segments {
			c.Entries = append(c.Entries, s.entry)
			err = errors.Join(err, s.records(w.WriteBuffered))
		}
		return errors.Join(err, w.Close())
	})
	if err != nil {
		return part{}, err
	}
	c.Checksum = sum.Sum32()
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

// checksumOf reads a Parquet file.
func (l *appendLog) checksumOf(number int64) (uint32, error) {
	f, err := os.Open(l.dir.Place(l.name(number, extParquet)))
	if err != nil {
		return 0, err
	}
	defer f.Close()
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, f)
	return sum.Sum32(), err
}

// openCompacted checks a Parquet file, and gives it the types that its rows were appended with.
func (l *appendLog) openCompacted(ctx context.Context, number int64, c commit) (part, error) {
	path := l.dir.Place(l.name(number, extParquet))
	sum, err := l.checksumOf(number)
	if err != nil {
		return part{}, err
	}
	if sum != c.Checksum {
		return part{}, fmt.Errorf("%s fails its checksum", path)
	}
	source, err := files.Open(ctx, path)
	if err != nil {
		return part{}, err
	}
	u := union{c.Columns, []part{partOf(ctx, source)}}
	return part{u, c.Columns, u.stats()}, nil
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
