package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// jsonLayout is how one file of JSON objects is written, and the keys found in it.
type jsonLayout struct {
	path    string
	array   bool // the objects stand in one array
	byLine  bool // no object spans lines
	names   []string
	index   map[string]int
	settled bool // inference is over, so there is no column for a new key
}

const maxJSONKeys = 10000

func sniffJSON(path, head string) *jsonLayout {
	head = strings.TrimSpace(head)
	first, _, _ := strings.Cut(head, "\n")
	array := strings.HasPrefix(head, "[")
	return &jsonLayout{path: path, array: array, byLine: !array && gjson.Valid(first), index: map[string]int{}}
}

func (l *jsonLayout) columnNames() []string { return l.names }

func (l *jsonLayout) whole(text string) int {
	if l.byLine {
		return wholeLines(text)
	}
	for end := 0; ; {
		open := strings.IndexByte(text[end:], '{')
		if open < 0 {
			return end
		}
		size := objectSize(text[end+open:])
		if size < 0 {
			return end
		}
		end += open + size
	}
}

// objectSize returns the length of the object that text starts with, or -1 if it does not end.
func objectSize(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

type jsonRows struct {
	*jsonLayout
	text     string
	line     int
	cells    []cell
	unclosed bool // the array's closing bracket is still to come in this chunk
}

func (l *jsonLayout) rows(c *chunk) rowReader {
	return &jsonRows{jsonLayout: l, text: c.text, line: c.line, unclosed: l.array && c.last}
}

func (r *jsonRows) advance(n int) string {
	passed := r.text[:n]
	r.text, r.line = r.text[n:], r.line+strings.Count(passed, "\n")
	return passed
}

func (r *jsonRows) next() ([]cell, int, error) {
	between := " \t\r\n,"
	if r.array {
		between += "[]"
	}
	if strings.Contains(r.advance(len(r.text)-len(strings.TrimLeft(r.text, between))), "]") {
		r.unclosed = false
	}
	line := r.line
	if r.text == "" {
		if r.unclosed {
			return nil, 0, &Error{Path: r.path, Line: line, Err: errTruncated}
		}
		return nil, 0, nil
	}
	if r.text[0] != '{' {
		found, _, _ := strings.Cut(r.text, "\n")
		return nil, 0, &Error{Path: r.path, Line: line, Column: "1", Err: fmt.Errorf("a row must be a JSON object, not %s", excerpt(found))}
	}
	size := objectSize(r.text)
	if size < 0 {
		size = len(r.text)
	}
	object := r.advance(size)
	// Unlike gjson, encoding/json bounds the depth of what it checks.
	if len(object) > 1<<16 && !json.Valid([]byte(object)) || !gjson.Valid(object) {
		return nil, 0, r.syntaxError(object, line)
	}
	return r.members(object, line)
}

func (r *jsonRows) members(object string, line int) (_ []cell, _ int, err error) {
	if r.cells == nil {
		r.cells = make([]cell, len(r.names))
	}
	clear(r.cells)
	guess := 0
	gjson.Parse(object).ForEach(func(key, value gjson.Result) bool {
		at := guess
		if at >= len(r.names) || r.names[at] != key.Str {
			at, err = r.column(key.Str)
		}
		if err == nil && r.cells[at].text != "" {
			err = errors.New("the key stands twice in one object")
		}
		if err != nil {
			err = &Error{Path: r.path, Line: line, Column: strconv.Quote(key.Str), Err: err}
			return false
		}
		if value.Type != gjson.Null {
			r.cells[at] = cell{text: value.Raw, form: jsonValue}
		}
		guess = at + 1
		return true
	})
	return r.cells, line, err
}

func (r *jsonRows) column(key string) (int, error) {
	at, known := r.index[key]
	switch {
	case known:
		return at, nil
	case r.settled:
		return 0, fmt.Errorf("the key is not in the rows that the columns were taken from (the first %d MiB): add it to the first row, as null", inferBytes>>20)
	case len(r.names) == maxJSONKeys:
		return 0, fmt.Errorf("the file has more than %d different keys", maxJSONKeys)
	}
	key = strings.Clone(key)
	r.index[key], r.names, r.cells = len(r.names), append(r.names, key), append(r.cells, cell{})
	return len(r.names) - 1, nil
}

func (r *jsonRows) syntaxError(object string, line int) error {
	if r.byLine {
		object, _, _ = strings.Cut(object, "\n")
	}
	out := &Error{Path: r.path, Line: line, Err: errors.New("the row is not valid JSON")}
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal([]byte(object), new(json.RawMessage)), &syntax) {
		before := object[:max(min(int(syntax.Offset), len(object))-1, 0)]
		out.Line += strings.Count(before, "\n")
		out.Column = strconv.Itoa(len(before) - wholeLines(before) + 1)
		out.Err = fmt.Errorf("the row is not valid JSON: %w", syntax)
	}
	return out
}
