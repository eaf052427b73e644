package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/encoding/charmap"
)

const (
	chunkBytes     = 1 << 20
	maxRecordBytes = 64 << 20
)

// chunk is a run of whole records of a text file.
type chunk struct {
	text   string
	line   int // of its first byte
	first  bool
	last   bool
	legacy bool // it was not UTF-8, and has been read as Windows-1252
}

// chunker cuts a text file into chunks, which can then be parsed side by side.
type chunker struct {
	path   string
	stream *stream
	// whole returns the length of the longest prefix of text that holds only whole records.
	whole       func(text string) int
	rest        string
	line        int
	read        int64
	done        bool
	returnsOnly bool // lines end with a carriage return alone
}

func newChunker(in *input, whole func(string) int) (*chunker, error) {
	s, err := in.stream()
	if err != nil {
		return nil, err
	}
	s.decodeText()
	head, _ := s.Peek(sniffBytes)
	returnsOnly := bytes.Count(head, []byte("\r")) > 1+2*bytes.Count(head, []byte("\n"))
	return &chunker{path: in.path, stream: s, whole: whole, line: 1, returnsOnly: returnsOnly}, nil
}

// next returns the next chunk, or nil after the last.
func (c *chunker) next() (*chunk, error) {
	if c.done {
		return nil, nil
	}
	out := &chunk{line: c.line, first: c.read == 0}
	for out.text == "" && !c.done {
		if len(c.rest) > maxRecordBytes {
			return nil, &Error{Path: c.path, Line: c.line, Err: fmt.Errorf("the row is longer than %d MiB: is a quote left open?", maxRecordBytes>>20)}
		}
		if err := c.fill(); err != nil {
			return nil, &Error{Path: c.path, Line: c.line + strings.Count(c.rest, "\n"), Err: err}
		}
		end := len(c.rest)
		if !c.done {
			end = c.whole(c.rest)
		}
		out.text, c.rest = c.rest[:end], c.rest[end:]
	}
	out.last = c.done
	c.line += strings.Count(out.text, "\n")
	return out, c.repair(out)
}

// fill reads more into a new buffer: cells point into the old one.
func (c *chunker) fill() error {
	size := max(len(c.rest), chunkBytes)
	if c.read == 0 {
		size /= 16 // Most files are small.
	}
	buffer := make([]byte, len(c.rest)+size)
	n := copy(buffer, c.rest)
	var err error
	for n < len(buffer) && err == nil {
		var got int
		got, err = c.stream.Read(buffer[n:])
		n, c.read = n+got, c.read+int64(got)
	}
	for i := len(c.rest); c.returnsOnly && i < n; i++ {
		if buffer[i] == '\r' {
			buffer[i] = '\n'
		}
	}
	c.rest = unsafe.String(unsafe.SliceData(buffer), n)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errTruncated
	case errors.Is(err, io.EOF):
		c.done = true
		return nil
	}
	return err
}

// repair reads a chunk that is not UTF-8 as Windows-1252, unless part of it plainly is UTF-8.
func (c *chunker) repair(out *chunk) (err error) {
	if utf8.ValidString(out.text) {
		return nil
	}
	bad, mixed := -1, false
	for i := 0; i < len(out.text); {
		r, size := utf8.DecodeRuneInString(out.text[i:])
		if r == utf8.RuneError && size == 1 && bad < 0 {
			bad = i
		}
		mixed = mixed || size > 1
		i += size
	}
	if mixed {
		line := out.line + strings.Count(out.text[:bad], "\n")
		return &Error{Path: c.path, Line: line, Err: fmt.Errorf("the byte 0x%X is not UTF-8: save the file as UTF-8", out.text[bad])}
	}
	out.legacy = true
	out.text, err = charmap.Windows1252.NewDecoder().String(out.text)
	return err
}

func wholeLines(text string) int { return strings.LastIndexByte(text, '\n') + 1 }
