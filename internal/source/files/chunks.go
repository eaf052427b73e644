package files

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"unsafe"
)

const (
	headBytes      = 64 << 10
	chunkBytes     = 1 << 20
	maxRecordBytes = 64 << 20
	toTheEnd       = math.MaxInt64
)

// place is a position in a file's text, after it has been turned into UTF-8.
type place struct {
	offset int64
	line   int
}

var startOfText = place{line: 1}

func (p place) after(text string) place {
	return place{p.offset + int64(len(text)), p.line + strings.Count(text, "\n")}
}

// chunk is a run of whole records of a text file.
type chunk struct {
	place // of its first byte
	text  string
	last  bool
}

// chunker cuts a text file into chunks, which can then be parsed side by side.
type chunker struct {
	file   *textFile
	stream *stream
	text   io.Reader
	// whole returns the length of the longest prefix of text that holds only whole records.
	whole func(text string) int
	at    place // of rest
	rest  string
	read  int
	done  bool
}

// chunks reads the file's text from a place up to an offset. Only a file that can be resumed starts later than its start.
func (f *textFile) chunks(from place, to int64, whole func(string) int) (*chunker, error) {
	var offset int64
	if from.offset > 0 {
		offset = f.markBytes + from.offset
	}
	s, err := f.stream(offset)
	if err != nil {
		return nil, err
	}
	var text io.Reader = s
	if offset == 0 {
		text, err = decodeText(s, f.encoding)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return &chunker{file: f, stream: s, text: io.LimitReader(text, to-from.offset), whole: whole, at: from}, nil
}

// next returns the next chunk, or nil after the last. The last may end in the middle of a record.
func (c *chunker) next() (*chunk, error) {
	if c.done {
		return nil, nil
	}
	out := &chunk{place: c.at}
	for out.text == "" && !c.done {
		if len(c.rest) > maxRecordBytes {
			return nil, &Error{Path: c.file.path, Line: c.at.line, Err: fmt.Errorf("the row is longer than %d MiB: is a quote left open?", maxRecordBytes>>20)}
		}
		if err := c.fill(); err != nil {
			return nil, &Error{Path: c.file.path, Line: c.at.after(c.rest).line, Err: err}
		}
		end := len(c.rest)
		if !c.done {
			end = c.whole(c.rest)
		}
		out.text, c.rest = c.rest[:end], c.rest[end:]
	}
	out.last = c.done
	c.at = c.at.after(out.text)
	return out, nil
}

// fill reads more into a new buffer: cells point into the old one.
func (c *chunker) fill() error {
	size := max(len(c.rest), chunkBytes)
	if c.read == 0 {
		size = headBytes // Most files are small.
	}
	buffer := make([]byte, len(c.rest)+size)
	n := copy(buffer, c.rest)
	var err error
	for n < len(buffer) && err == nil {
		var got int
		got, err = c.text.Read(buffer[n:])
		n += got
		c.read += got
	}
	for i := len(c.rest); c.file.returnsOnly && i < n; i++ {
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

func wholeLines(text string) int { return strings.LastIndexByte(text, '\n') + 1 }
