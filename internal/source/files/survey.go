package files

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/asapd/asapd/internal/cores"
)

// survey is what a run of rows shows about its columns. Every row of a file is surveyed, so that the
// types do not depend on where a cell stands. Surveys of neighbouring runs merge.
type survey struct {
	names    []string
	columns  []evidence
	rows     int64
	empty    int // rows that were skipped, and could have been meant as NULLs
	lastLine int
	labelled bool // the last row calls itself a total
}

const maxColumns = 10000

var totalLabel = regexp.MustCompile(`(?i)^\s*((grand|sub)[ -]?)?(totals?|sum)\s*:?\s*$`)

func (f *textFile) surveyChunk(c *chunk) (survey, error) {
	var s survey
	if err := f.checkText(c); err != nil {
		return s, err
	}
	rows := f.layout.rows(c, nil)
	var last []cell
	for {
		cells, line, err := rows.next()
		if err != nil {
			return s, err
		}
		s.names = rows.columnNames()
		s.columns = append(s.columns, make([]evidence, len(s.names)-len(s.columns))...)
		if line == 0 {
			break
		}
		s.rows++
		s.lastLine = line
		last = append(last[:0], cells...)
		for i, c := range cells {
			s.columns[i].add(c, f.path, line)
		}
	}
	s.labelled = slices.ContainsFunc(last, func(c cell) bool { return totalLabel.MatchString(c.content()) })
	if csv, ok := rows.(*csvRows); ok {
		s.empty = csv.empty
		for i := range s.columns {
			s.columns[i].commaSeparated = csv.separator == ','
			s.columns[i].semicolons = csv.separator == ';'
		}
	}
	return s, nil
}

// merged returns the survey of these rows and some later ones. It changes neither.
func (s survey) merged(later survey) survey {
	s.names, s.columns = slices.Clone(s.names), slices.Clone(s.columns)
	index := make(map[string]int, len(s.names))
	for i, name := range s.names {
		index[name] = i
	}
	for i, name := range later.names {
		if at, known := index[name]; known {
			s.columns[at].merge(&later.columns[i])
			continue
		}
		s.names = append(s.names, name)
		s.columns = append(s.columns, later.columns[i])
	}
	s.rows += later.rows
	s.empty += later.empty
	if later.rows > 0 {
		s.lastLine = later.lastLine
		s.labelled = later.labelled
	}
	return s
}

// surveyRest takes in the text that follows what has been surveyed, on all cores.
func (f *textFile) surveyRest(ctx context.Context, end ending) error {
	chunks, err := f.chunks(f.to, toTheEnd, f.layout.whole)
	if err != nil {
		return err
	}
	defer chunks.stream.close()
	var tail string
	for !chunks.done {
		var some []*chunk
		for len(some) < 2*runtime.GOMAXPROCS(0) && !chunks.done {
			c, err := chunks.next()
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			if c.last && end != finished && !isArray(f.layout) {
				whole := f.layout.whole(c.text)
				c.text, tail = c.text[:whole], c.text[whole:]
			}
			some = append(some, c)
		}
		if err := f.take(some...); err != nil {
			return err
		}
	}
	return f.takeTail(tail, end)
}

// take adds chunks to the survey, up to the first that has a fault.
func (f *textFile) take(chunks ...*chunk) error {
	surveys, faults := make([]survey, len(chunks)), make([]error, len(chunks))
	cores.Each(len(chunks), func(i int) { surveys[i], faults[i] = f.surveyChunk(chunks[i]) })
	for i, c := range chunks {
		if faults[i] != nil {
			return faults[i]
		}
		f.survey = f.survey.merged(surveys[i])
		f.to = c.after(c.text)
		f.checksum = updateChecksum(f.checksum, c.text)
		if len(f.survey.names) > maxColumns && f.format == JSON {
			return errTooManyKeys
		}
	}
	return nil
}

func updateChecksum(sum uint32, text string) uint32 {
	return crc32.Update(sum, crc32.IEEETable, unsafe.Slice(unsafe.StringData(text), len(text)))
}

// takeTail decides about what follows the last whole record of a file that may be growing.
func (f *textFile) takeTail(tail string, end ending) error {
	f.heldBack = false
	if tail == "" {
		return nil
	}
	// Behind a quote that is left open, rows would be held back for ever.
	stuck := strings.Contains(tail, "\n") && (end == resting || len(tail) > headBytes)
	if f.format == CSV && end == writing && !stuck {
		f.heldBack = true
		return nil
	}
	err := f.take(&chunk{place: f.to, text: tail, last: true})
	if stuck && err != nil {
		return err
	}
	f.heldBack = err != nil
	f.openLine = err == nil && f.format == CSV
	return nil
}

// addNotes tells what was skipped in the file, and what was not but may be no data.
func (f *textFile) addNotes(to *notes) {
	for _, note := range f.layoutNotes {
		to.keep(note)
	}
	if f.survey.empty > 0 {
		to.add(f.path, 0, "", fmt.Sprintf("empty rows are skipped (%d)", f.survey.empty))
	}
	for i, name := range f.survey.names {
		if f.survey.endsInTotal(i, f.readings[i]) {
			to.add(f.path, f.survey.lastLine, name, "the last row seems to total the others, and is read as data: remove it, or leave it out with WHERE")
			return
		}
	}
}

// endsInTotal reports whether a column's cell in the last row is a number that is called a total, or is the sum of the others.
func (s *survey) endsInTotal(column int, r reading) bool {
	const tooSmallToTell = 10 // as in 1, 2, 3
	e := &s.columns[column]
	if !r.typ.Kind.IsNumeric() || e.lastLine != s.lastLine || e.values < 2 {
		return false
	}
	n := e.number[r.convention]
	others := n.sum - n.last
	rounding := 1e-9 * math.Abs(n.last)
	if n.scale > 0 {
		rounding += 1.5 * math.Pow10(-n.scale)
	}
	return s.labelled || e.values > 2 && math.Abs(n.last) >= tooSmallToTell && math.Abs(others-n.last) <= rounding
}
