package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// jsonLayout is how one file of JSON objects is written.
type jsonLayout struct {
	path   string
	array  bool // the objects stand in one array
	byLine bool // no object spans lines
}

var errTooManyKeys = fmt.Errorf("the file has more than %d different keys", maxColumns)

func sniffJSON(path, head string) *jsonLayout {
	head = strings.TrimSpace(head)
	first, _, _ := strings.Cut(head, "\n")
	array := strings.HasPrefix(head, "[")
	// A first line that is cut short does not end as one of an indented object does.
	indented := strings.HasSuffix(strings.TrimSpace(first), "{") || strings.HasSuffix(strings.TrimSpace(first), ",")
	byLine := !array && (objectSize(first) > 0 || !indented && strings.Contains(head, "\n{"))
	return &jsonLayout{path: path, array: array, byLine: byLine}
}

func isArray(l layout) bool {
	objects, ok := l.(*jsonLayout)
	return ok && objects.array
}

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
	names    []string
	index    map[string]int // of the names; made when a row first has them in another order
	cells    []cell
	unclosed bool // the array's closing bracket is still to come in this chunk
}

func (l *jsonLayout) rows(c *chunk, known []string) rowReader {
	return &jsonRows{jsonLayout: l, text: c.text, line: c.line, names: known, cells: make([]cell, len(known)), unclosed: l.array && c.last}
}

func (r *jsonRows) columnNames() []string { return r.names }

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
	if validJSON(object) {
		return r.members(object, object, line)
	}
	standIn := replaceNonFinite(object, func(word string) string { return `"` + word[2:] + `"` })
	if !validJSON(standIn) {
		return nil, 0, r.syntaxError(object, line)
	}
	return r.members(object, standIn, line)
}

func validJSON(text string) bool {
	// Unlike gjson, encoding/json bounds the depth of what it checks.
	return (len(text) <= 1<<16 || json.Valid([]byte(text))) && gjson.Valid(text)
}

var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// replaceNonFinite replaces NaN and the infinities, which Python writes though JSON lacks them.
func replaceNonFinite(text string, replacement func(word string) string) string {
	if !strings.Contains(text, "NaN") && !strings.Contains(text, "Infinity") {
		return text
	}
	return stringOrNonFinite.ReplaceAllStringFunc(text, func(found string) string {
		if found[0] == '"' {
			return found
		}
		return replacement(found)
	})
}

// members reads an object into cells. standIn is valid JSON with each value in the same place. Of a key that
// stands twice, the last counts.
func (r *jsonRows) members(object, standIn string, line int) ([]cell, int, error) {
	clear(r.cells)
	at := 0
	for key, value := range gjson.Parse(standIn).ForEach {
		if at >= len(r.names) || r.names[at] != key.Str {
			at = r.column(key.Str)
		}
		if at >= maxColumns {
			return nil, 0, &Error{Path: r.path, Line: line, Err: errTooManyKeys}
		}
		r.cells[at] = cell{}
		if value.Type != gjson.Null {
			r.cells[at] = cell{text: object[value.Index : value.Index+len(value.Raw)], form: jsonValue}
		}
		at++
	}
	return r.cells, line, nil
}

// column finds a key's cell, and adds one for a new key.
func (r *jsonRows) column(key string) int {
	if r.index == nil {
		r.index = make(map[string]int, len(r.names))
		for at, name := range r.names {
			r.index[name] = at
		}
	}
	if at, known := r.index[key]; known {
		return at
	}
	key = strings.Clone(key)
	r.index[key] = len(r.names)
	r.names = append(r.names, key)
	r.cells = append(r.cells, cell{})
	return len(r.names) - 1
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
