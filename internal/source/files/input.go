package files

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

type format uint8

const (
	formatCSV format = iota
	formatJSON
	formatParquet
	formatArrowFile
	formatArrowStream
)

func (f format) isText() bool { return f == formatCSV || f == formatJSON }

// input is one file as it was when the table was opened.
type input struct {
	path       string
	info       os.FileInfo
	format     format
	compressed bool
}

const sniffBytes = 4096

func identify(path string) (*input, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("a table is read more than once, so it must be a regular file: save it first")
	}
	in := &input{path: path, info: info}
	s, err := in.stream()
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
		in.format = formatArrowStream
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return nil, errors.New("this is a spreadsheet or a zip archive: save or unpack it as CSV")
	default:
		s.decodeText()
		head, _ = s.Peek(sniffBytes)
		in.format, err = textFormat(path, head)
	}
	return in, err
}

func textFormat(path string, head []byte) (format, error) {
	name := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(path), ".gz"), ".zst")
	start := bytes.Join(bytes.Fields(head), nil)
	switch extension := filepath.Ext(name); {
	case bytes.HasPrefix(start, []byte(`{"`)), bytes.HasPrefix(start, []byte(`[{`)), bytes.HasPrefix(start, []byte(`{}`)):
		return formatJSON, nil
	case extension == ".json" || extension == ".jsonl" || extension == ".ndjson":
		return formatJSON, nil
	case extension == ".parquet" || extension == ".arrow" || extension == ".feather":
		return 0, errors.New("it does not start as a " + extension + " file does: it is empty, truncated or misnamed")
	case bytes.Count(head, []byte{0}) > 1 && bytes.ContainsAny(head, "\x01\x02\x03\x04"):
		return 0, errors.New("this is not Parquet, Arrow, CSV or NDJSON, plain or under gzip or zstd")
	}
	return formatCSV, nil
}

// open refuses a file that has changed, since its types and offsets were taken from the old one.
func (in *input) open() (*os.File, error) {
	f, err := os.Open(in.path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && (info.Size() != in.info.Size() || !info.ModTime().Equal(in.info.ModTime())) {
		err = errors.New("the file has changed since the table was opened")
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
	file       *os.File
	compressed bool
	zstd       *zstd.Decoder
}

func (in *input) stream() (*stream, error) {
	f, err := in.open()
	if err != nil {
		return nil, err
	}
	s := &stream{Reader: bufio.NewReaderSize(f, sniffBytes), file: f}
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
	s.Reader, s.compressed = bufio.NewReaderSize(plain, sniffBytes), true
	return s, nil
}

func (s *stream) close() {
	if s.zstd != nil {
		s.zstd.Close()
	}
	_ = s.file.Close() // Nothing was written.
}

// decodeText drops a byte-order mark and turns UTF-16 into UTF-8.
func (s *stream) decodeText() {
	head, _ := s.Peek(4)
	var order unicode.Endianness
	switch {
	case bytes.HasPrefix(head, []byte("\xef\xbb\xbf")):
		_, _ = s.Discard(3)
		return
	case bytes.HasPrefix(head, []byte("\xff\xfe")), len(head) == 4 && head[0] != 0 && head[1] == 0 && head[3] == 0:
		order = unicode.LittleEndian
	case bytes.HasPrefix(head, []byte("\xfe\xff")), len(head) == 4 && head[0] == 0 && head[1] != 0 && head[2] == 0:
		order = unicode.BigEndian
	default:
		return
	}
	s.Reader = bufio.NewReaderSize(transform.NewReader(s.Reader, unicode.UTF16(order, unicode.UseBOM).NewDecoder()), sniffBytes)
}

// seekable opens a format that is read from its end. A compressed one is unpacked to a nameless file.
func (in *input) seekable() (*os.File, error) {
	if !in.compressed {
		return in.open()
	}
	s, err := in.stream()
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
