package workload

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 256 << 20

// source is a file as UTF-8 text with Unix line ends.
type source struct {
	name string
	text string
}

func readBytes(fsys fs.FS, name string) ([]byte, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, errorAt(name, 0, "%v", cause(err))
	}
	defer func() { _ = f.Close() }()
	tooLarge := errorAt(name, 0, "larger than the limit of %d MiB", maxFileBytes>>20)
	if info, err := f.Stat(); err == nil && info.Size() > maxFileBytes {
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, errorAt(name, 0, "%v", cause(err))
	}
	if len(data) > maxFileBytes {
		return nil, tooLarge
	}
	return data, nil
}

func readSource(fsys fs.FS, name string) (*source, error) {
	data, err := readBytes(fsys, name)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return nil, errorAt(name, 0, "not a text file, or UTF-16 without its byte-order mark: save text as UTF-8")
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) {
			return nil, errorAt(name, number, "not UTF-8 or UTF-16: save the file as UTF-8")
		}
	}
	return &source{name: name, text: text}, nil
}

// query starts the query at line with the defaults, named after its file and its place in it.
func (s *source) query(ordinal, line int, language Language, text string) Query {
	stem := strings.TrimSuffix(path.Base(s.name), path.Ext(s.name))
	return Query{
		Name: fmt.Sprintf("%s_%d", stem, ordinal), File: s.name, Line: line,
		Language: language, Text: text, Every: DefaultEvery, Range: DefaultRange,
	}
}
