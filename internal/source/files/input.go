package files

import (
	"bufio"
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Format is how a file is written.
type Format uint8

// The formats.
const (
	CSV Format = iota
	JSON
	ArrowStream
	formatArrowFile
	formatParquet
)

func (f Format) isText() bool { return f == CSV || f == JSON }

// input is one file as it was when it was opened, or a batch in memory.
type input struct {
	path       string
	info       os.FileInfo // nil for a batch
	batch      []byte
	format     Format
	compressed bool

	// The rest is for text.
	encoding string // as the table's declaration names it
	ends     uint32 // the checksum of the first and last bytes
}

const sniffBytes = 4096

var errChanged = errors.New("the file has changed since the table was opened")

func identify(path, encoding string) (*input, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("a table is read more than once, so it must be a regular file: save it first")
	}
	in := &input{path: path, info: info, encoding: encoding}
	if in.ends, err = in.checksumEnds(); err != nil {
		return nil, err
	}
	s, err := in.stream(0)
	if err != nil {
		return nil, err
	}
	defer s.close()
	in.compressed = s.compressed
	head, _ := s.Peek(sniffBytes) // A read error comes again when the file is read in earnest.
	switch {
	case bytes.HasPrefix(head, []byte("PAR1")) && bytes.ContainsAny(head, "\x00\x15"):
		in.format = formatParquet
	case bytes.HasPrefix(head, []byte("ARROW1\x00")):
		in.format = formatArrowFile
	case bytes.HasPrefix(head, []byte("\xff\xff\xff\xff")):
		in.format = ArrowStream
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return nil, errors.New("this is a spreadsheet or a zip archive: save or unpack it as CSV")
	default:
		text, err := decodeText(bytes.NewReader(head), encoding)
		if err != nil {
			return nil, err
		}
		head, _ = io.ReadAll(text) // likewise
		in.format, err = textFormat(path, head)
		return in, err
	}
	return in, nil
}

// plainName is a file's name in lower case, without the ending that compression adds.
func plainName(path string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".gz"), ".zst")
}

func textFormat(path string, head []byte) (Format, error) {
	start := bytes.Join(bytes.Fields(head), nil)
	switch extension := filepath.Ext(plainName(path)); {
	case bytes.HasPrefix(start, []byte(`{"`)), bytes.HasPrefix(start, []byte(`[{`)), bytes.HasPrefix(start, []byte(`{}`)):
		return JSON, nil
	case extension == ".json" || extension == ".jsonl" || extension == ".ndjson":
		return JSON, nil
	case extension == ".parquet" || extension == ".arrow" || extension == ".feather":
		return 0, errors.New("it does not start as a " + extension + " file does: it is empty, truncated or misnamed")
	case bytes.Count(head, []byte{0}) > 1 && bytes.ContainsAny(head, "\x01\x02\x03\x04"):
		return 0, errors.New("this is not Parquet, Arrow, CSV or NDJSON, plain or under gzip or zstd")
	}
	return CSV, nil
}

func (in *input) size() int64 {
	if in.info == nil {
		return int64(len(in.batch))
	}
	return in.info.Size()
}

// checksumEnds reads the first and the last of the bytes that the file had when it was opened.
func (in *input) checksumEnds() (uint32, error) {
	f, err := os.Open(in.path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	n := min(in.size(), sniffBytes)
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, io.MultiReader(io.NewSectionReader(f, 0, n), io.NewSectionReader(f, in.size()-n, n)))
	return sum.Sum32(), err
}

func unchanged(before, now os.FileInfo) bool {
	return os.SameFile(before, now) && now.Size() == before.Size() && now.ModTime().Equal(before.ModTime())
}

// hasGrown reports whether a text file is longer than it was, and still starts and continues as it did.
func (in *input) hasGrown(now os.FileInfo) bool {
	if !in.format.isText() || !os.SameFile(in.info, now) || now.Size() <= in.size() {
		return false
	}
	ends, err := in.checksumEnds()
	return err == nil && ends == in.ends
}

// open refuses a file that has changed, since its types and offsets were taken from the old one.
func (in *input) open() (*os.File, error) {
	f, err := os.Open(in.path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && !unchanged(in.info, info) && !in.hasGrown(info) {
		err = errChanged
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// stream is a file's bytes after decompression.
type stream struct {
	*bufio.Reader
	file       *os.File // nil for a batch
	compressed bool
	zstd       *zstd.Decoder
}

// stream reads from an offset, which is 0 for a compressed file, up to the size that the file had when it was opened.
func (in *input) stream(offset int64) (*stream, error) {
	if in.info == nil {
		return &stream{Reader: bufio.NewReader(bytes.NewReader(in.batch))}, nil
	}
	f, err := in.open()
	if err != nil {
		return nil, err
	}
	s := &stream{Reader: bufio.NewReaderSize(io.NewSectionReader(f, offset, in.size()-offset), sniffBytes), file: f}
	if offset > 0 {
		return s, nil
	}
	var plain io.Reader
	switch magic, _ := s.Peek(4); {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		plain, err = gzip.NewReader(s.Reader)
	case string(magic) == "\x28\xb5\x2f\xfd", string(magic) == "\x50\x2a\x4d\x18":
		s.zstd, err = zstd.NewReader(s.Reader, zstd.WithDecoderConcurrency(1))
		plain = s.zstd
	default:
		return s, nil
	}
	if err != nil {
		s.close()
		return nil, err
	}
	s.Reader = bufio.NewReaderSize(plain, sniffBytes)
	s.compressed = true
	return s, nil
}

func (s *stream) close() {
	if s.zstd != nil {
		s.zstd.Close()
	}
	if s.file != nil {
		_ = s.file.Close() // Nothing was written.
	}
}

// seekable opens a format that is read from its end. A compressed one is unpacked to a nameless file.
func (in *input) seekable() (*os.File, error) {
	if !in.compressed {
		return in.open()
	}
	s, err := in.stream(0)
	if err != nil {
		return nil, err
	}
	defer s.close()
	f, err := os.CreateTemp("", "asapd-*")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(f.Name())
	if _, err := io.Copy(f, s.Reader); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}
