package files

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// wholeLine is the separator of a log of free text, whose every line is one cell.
const wholeLine = '\n'

var (
	// fieldsLine names the columns of the logs of IIS, CloudFront and Zeek.
	fieldsLine = regexp.MustCompile(`(?i)^#fields:?[ \t]+(.*)`)
	logName    = regexp.MustCompile(`[._]log([.-]\d[\d.-]*)?$`)
	unescaper  = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `""`, `"`)
)

func namedFields(line string) []string {
	found := fieldsLine.FindStringSubmatch(line)
	if found == nil {
		return nil
	}
	return distinctNames(strings.Fields(strings.Clone(found[1])), func(_, _ string) {})
}

// sniffDirected returns the dialect of a log that starts with a #Fields line among other # lines, or nil.
func sniffDirected(path, head string) *dialect {
	d := &dialect{path: path, separator: ' ', directed: true}
	for line := range strings.Lines(head) {
		if !strings.HasPrefix(line, "#") && strings.TrimSpace(line) != "" {
			if strings.Contains(line, "\t") {
				d.separator = '\t'
			}
			break
		}
		if d.names == nil {
			d.names = namedFields(line)
		}
	}
	if len(d.names) == 0 {
		return nil
	}
	return d
}

// skipDirective passes a line that starts with #. A server writes them again when it restarts.
func (r *csvRows) skipDirective() error {
	number := r.line
	if names := namedFields(r.takeLine()); names != nil && !slices.Equal(names, r.names) {
		return &Error{Path: r.path, Line: number, Err: errors.New("the #Fields differ from those above: split the file here")}
	}
	return nil
}

func (r *csvRows) takeLine() string {
	line, _, ended := strings.Cut(r.text[r.at:], "\n")
	r.at += len(line)
	if ended {
		r.at++
		r.line++
	}
	return strings.TrimRight(line, "\r")
}

// splitLogLine reads a line whose cells stand between spaces. One with spaces in it is in quotes or square brackets.
func (r *csvRows) splitLogLine() {
	line := r.takeLine()
	if r.separator == wholeLine {
		r.cells = append(r.cells, cell{text: line})
		return
	}
	for line = strings.TrimLeft(line, " "); line != ""; line = strings.TrimLeft(line, " ") {
		end := enclosedEnd(line)
		if end == 0 {
			var word string
			word, line, _ = strings.Cut(line, " ")
			r.cells = append(r.cells, r.bareCell(word))
			continue
		}
		text := line[1 : end-1]
		if line[0] == '"' && strings.ContainsAny(text, `\"`) {
			text = unescaper.Replace(text)
		}
		c := cell{text: text, form: quoted}
		if text == "-" {
			c.form = dash
		}
		r.cells = append(r.cells, c)
		line = line[end:]
	}
}

// enclosedEnd returns the length of the cell in quotes or brackets that a line starts with, or 0.
func enclosedEnd(line string) int {
	var closing byte
	switch line[0] {
	case '"':
		closing = '"'
	case '[':
		closing = ']'
	default:
		return 0
	}
	for at := 1; at < len(line); at++ {
		switch {
		case closing == '"' && (line[at] == '\\' || strings.HasPrefix(line[at:], `""`)):
			at++
		case line[at] == closing && (at+1 == len(line) || line[at+1] == ' '):
			return at + 1
		}
	}
	return 0
}

// logSeparator returns a space or wholeLine for a log, and otherwise the separator that was found.
func logSeparator(path, head string, found byte) byte {
	head = cmp.Or(head[:wholeLines(head)], head) // a last line may be cut short
	words := sample(head, 0, ' ')
	wordsInLine, _ := usualWidth(words)
	mayBeOneColumn := wordsInLine == 2 && filepath.Ext(plainName(path)) == ".csv" // such as Widget 1
	if !mayBeOneColumn && isSpaceSeparated(words, found) {
		return ' '
	}
	rows := sample(head, 0, found)
	width, count := usualWidth(rows)
	ragged := 10*count < 9*len(rows)
	// The milliseconds of 13:05:09,123 are no second cell.
	stamped := width > 1 && found == ',' && !slices.ContainsFunc(rows, func(row sampleRow) bool { return !millisecondComma.MatchString(head[row.start:row.end]) })
	if logName.MatchString(plainName(path)) && wordsInLine > 2 && (width == 1 || ragged && wordsInLine > width || stamped) {
		return wholeLine
	}
	return found
}

var millisecondComma = regexp.MustCompile(`^[^,]*\d:\d\d,\d{3}\]? `)

// isSpaceSeparated tells columns between spaces from sentences, names and times: the rows are of one
// width, one column holds numbers or times, and the other separator is at most inside of quotes.
func isSpaceSeparated(rows []sampleRow, other byte) bool {
	width, count := usualWidth(rows)
	if width < 2 || len(rows[0].cells) != width || 10*count < 9*len(rows) {
		return false
	}
	parted, oneValue := 0, 0
	for _, row := range rows {
		var texts []string
		for _, c := range row.cells {
			texts = append(texts, c.text)
		}
		if looksLikeValue(strings.Join(texts, " ")) && strings.Trim(strings.Join(texts, ""), "0123456789") != "" {
			oneValue++
		}
		if slices.ContainsFunc(row.cells, func(c cell) bool { return c.form == bare && strings.IndexByte(c.text, other) >= 0 }) {
			parted++
		}
	}
	if 2*parted >= len(rows) || 2*oneValue >= len(rows) {
		return false
	}
	for column := range width {
		if isValueKind(usualKind(rows[min(1, len(rows)-1):], column)) {
			return true
		}
	}
	return false
}
