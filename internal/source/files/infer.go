package files

import (
	"fmt"
	"strings"

	"github.com/asapd/asapd/ir"
)

// witness is a cell that a note can point at.
type witness struct {
	path string
	line int
	text string
}

func (w *witness) keepFirst(path string, line int, text string) {
	if w.path == "" {
		*w = witness{path, line, strings.Clone(text)}
	}
}

// numberEvidence is what a column's cells allow under one convention.
type numberEvidence struct {
	refuted, notInt, notFloat, notDecimal bool
	whole, scale                          int
}

func (e *numberEvidence) add(n numeral, ok bool) {
	if !ok {
		e.refuted = true
		return
	}
	if !e.notInt {
		_, ok := n.asInt()
		e.notInt = !ok
	}
	e.whole, e.scale = max(e.whole, n.whole), max(e.scale, n.scale)
	e.notFloat = e.notFloat || !n.fitsFloat()
	e.notDecimal = e.notDecimal || n.floatsOnly || n.negativeZero() || e.whole+e.scale > ir.MaxPrecision
	e.refuted = e.notInt && e.notFloat && e.notDecimal
}

func (e *numberEvidence) dataType() ir.Type {
	// Whole numbers past 64 bits are identifiers, even if each happens to fit a double.
	const intDigits = 19
	switch {
	case !e.notInt:
		return ir.Int64.Type()
	case e.notFloat || !e.notDecimal && e.scale == 0 && e.whole >= intDigits:
		return ir.DecimalType(ir.MaxPrecision, e.scale)
	}
	return ir.Float64.Type()
}

// evidence is what all the cells seen so far allow a column to be.
type evidence struct {
	values           int
	notBool          bool
	number           [2]numberEvidence // for each convention
	notTime          [2]bool
	hasTime, hasZone bool
	nested           bool
	commaSeparated   bool
	semicolons       bool

	first    witness
	twoWays  witness // reads differently under the two conventions
	spoiler  witness // made text of what had been something else
	nullWord witness
}

func (e *evidence) isText() bool {
	return e.notBool && e.number[0].refuted && e.number[1].refuted && e.notTime[0] && e.notTime[1]
}

func (e *evidence) add(c cell, path string, line int) {
	if c.form == jsonValue && (c.text[0] == '{' || c.text[0] == '[') {
		e.nested = true
	}
	text := trim(c.content())
	if e.isText() {
		// The odd cell may also be the very first.
		if e.values == 1 && text != "" {
			if e.values++; !strings.HasPrefix(c.text, `"`) && looksLikeValue(text) {
				e.spoiler = e.first
			}
		}
		return
	}
	switch {
	case c.form == jsonValue && c.text[0] == '"':
		// The writer has said that this is no number.
		e.notBool, e.number[0].refuted, e.number[1].refuted = true, true, true
	case c.form == jsonValue:
		e.number[commaDayFirst].refuted = true
	case text == "":
		return
	case meansNull(text):
		e.nullWord.keepFirst(path, line, text)
		return
	}
	if !e.notBool {
		_, ok := readBool(text)
		e.notBool = !ok
	}
	if e.addNumber(text) || e.addTime(text) {
		e.twoWays.keepFirst(path, line, text)
	}
	if e.first.keepFirst(path, line, text); e.isText() && e.values > 0 {
		e.spoiler.keepFirst(path, line, c.text)
	}
	e.values++
}

func (e *evidence) addNumber(text string) (twoWays bool) {
	var spelled [2]string
	for c := range e.number {
		if !e.number[c].refuted {
			n, ok := readNumeral(text, convention(c))
			e.number[c].add(n, ok)
			spelled[c] = n.text
		}
	}
	return !e.number[0].refuted && !e.number[1].refuted && spelled[0] != spelled[1]
}

func (e *evidence) addTime(text string) (twoWays bool) {
	var read [2]moment
	for c := range e.notTime {
		if !e.notTime[c] {
			m, ok := readMoment(text, convention(c))
			read[c], e.notTime[c] = m, !ok
			e.hasTime, e.hasZone = e.hasTime || ok && m.hasTime, e.hasZone || ok && m.hasZone
		}
	}
	return !e.notTime[0] && !e.notTime[1] && read[0] != read[1]
}

// habits are the conventions that a table's unambiguous columns show.
type habits struct{ number, date [2]bool }

func (h *habits) learn(e *evidence) {
	for c := range 2 {
		h.number[c] = h.number[c] || !e.number[c].refuted && e.number[1-c].refuted && e.number[c].scale > 0
		h.date[c] = h.date[c] || !e.notTime[c] && e.notTime[1-c]
	}
}

// choose returns the one convention that the cells allow, or else the table's habit.
func (e *evidence) choose(refuted, habit [2]bool) (c convention, ok bool) {
	switch {
	case refuted[0]:
		return commaDayFirst, true
	case refuted[1] || e.twoWays.path == "":
		return pointMonthFirst, true
	case habit[1]:
		return commaDayFirst, !habit[0]
	}
	return pointMonthFirst, habit[0]
}

// decide gives the column the narrowest type that holds every cell whole.
func (e *evidence) decide(name string, h habits, notes *notes) reading {
	text := reading{typ: ir.Text.Type()}
	note := func(w witness, format string) {
		if w.path != "" {
			notes.add(w.path, w.line, name, fmt.Sprintf(format, excerpt(w.text)))
		}
	}
	var r reading
	var ok bool
	switch {
	case e.nested:
		return reading{typ: ir.JSON.Type()}
	case e.values == 0:
		return text
	case e.isText():
		note(e.spoiler, "the column is read as text, because %s is not of the type of its other cells")
		return text
	case !e.notBool:
		r.typ = ir.Bool.Type()
	case !e.number[0].refuted || !e.number[1].refuted:
		// A comma between cells, or a point in a file without semicolons, speaks for the decimal point.
		if e.commaSeparated || !e.semicolons && !h.number[commaDayFirst] && strings.Contains(e.twoWays.text, ".") {
			h.number = [2]bool{pointMonthFirst: true}
		}
		if r.convention, ok = e.choose([2]bool{e.number[0].refuted, e.number[1].refuted}, h.number); !ok {
			note(e.twoWays, "the column is read as text, because the mark in %s may part thousands or decimals: write thousands without a mark")
			return text
		}
		r.typ = e.number[r.convention].dataType()
	default:
		if r.convention, ok = e.choose(e.notTime, h.date); !ok {
			note(e.twoWays, "the column is read as text, because %s may have the day or the month first: write dates as YYYY-MM-DD")
			return text
		}
		if r.typ = ir.Date.Type(); e.hasTime {
			r.typ = timestampType(e.hasZone)
		}
	}
	note(e.nullWord, "%s is read as NULL")
	return r
}
