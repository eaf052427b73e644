package files

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/asapd/asapd/ir"
)

// citedCell is a cell that a note can point at.
type citedCell struct {
	path string
	line int
	text string
}

func (w *citedCell) found() bool { return w.path != "" }

func (w *citedCell) keepFirst(path string, line int, text string) {
	if !w.found() {
		*w = citedCell{path, line, strings.Clone(text)}
	}
}

// numberEvidence is what a column's cells allow under one convention.
type numberEvidence struct {
	refuted, notInt, notFloat, notDecimal bool
	whole, scale                          int
	marks                                 marks
	marked                                citedCell // is written in a way that may be doubtful
	sum, last                             float64
}

func (e *numberEvidence) add(n numeral) {
	whole, isInt := n.asInt()
	e.last = float64(whole)
	if !isInt {
		e.notInt = true
		e.last, _ = strconv.ParseFloat(n.text, 64) // it only serves a note
	}
	e.sum += e.last
	e.whole = max(e.whole, n.whole)
	e.scale = max(e.scale, n.scale)
	e.notFloat = e.notFloat || !n.fitsFloat()
	e.notDecimal = e.notDecimal || n.floatsOnly || n.negativeZero()
	e.conclude()
}

func (e *numberEvidence) conclude() {
	e.notDecimal = e.notDecimal || e.whole+e.scale > ir.MaxPrecision
	e.refuted = e.refuted || e.notInt && e.notFloat && e.notDecimal
}

func (e *numberEvidence) merge(later *numberEvidence) {
	e.refuted = e.refuted || later.refuted
	e.notInt = e.notInt || later.notInt
	e.notFloat = e.notFloat || later.notFloat
	e.notDecimal = e.notDecimal || later.notDecimal
	e.whole = max(e.whole, later.whole)
	e.scale = max(e.scale, later.scale)
	e.marks |= later.marks
	e.marked = cmp.Or(e.marked, later.marked)
	e.sum += later.sum
	e.last = later.last
	e.conclude()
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
	present          bool // some cell is more than left out
	values           int
	lastLine         int // of the last value
	notBool          bool
	notOnlyF         bool              // f alone is as likely a letter as false
	number           [2]numberEvidence // for each convention
	notTime          [2]bool
	hasTime, hasZone bool
	fromJSON, nested bool
	notNumerals      bool // some JSON value is neither a number nor a string that holds one
	commaSeparated   bool
	semicolons       bool

	first        citedCell
	twoReadings  citedCell // reads differently under the two conventions
	spoiler      citedCell // made text of what had been something else
	nullWord     citedCell
	quotedNumber citedCell
}

func (e *evidence) isText() bool {
	return e.notBool && e.number[0].refuted && e.number[1].refuted && e.notTime[0] && e.notTime[1]
}

func (e *evidence) add(c cell, path string, line int) {
	if c.missing() {
		return
	}
	e.present = true
	text := trim(c.content())
	if c.form == jsonValue {
		e.addJSON(c, text, path, line)
	}
	if e.isText() && e.values > 0 {
		// The odd cell may also be the very first.
		if e.values == 1 && text != "" {
			e.values++
			if !strings.HasPrefix(c.text, `"`) && looksLikeValue(text) {
				e.spoiler = e.first
			}
		}
		return
	}
	if c.standsForNull(text) {
		if text != "" {
			e.nullWord.keepFirst(path, line, text)
		}
		return
	}
	if !e.notBool {
		_, ok := readBool(text)
		e.notBool = !ok
		e.notOnlyF = e.notOnlyF || text != "f"
	}
	numberDiffers, timeDiffers := e.addNumber(text, path, line), e.addTime(text)
	if numberDiffers || timeDiffers {
		e.twoReadings.keepFirst(path, line, text)
	}
	e.first.keepFirst(path, line, text)
	if e.isText() && e.values > 0 {
		e.spoiler.keepFirst(path, line, c.text)
	}
	e.values++
	e.lastLine = line
}

// addJSON takes in what the writer has said by the kind of a value.
func (e *evidence) addJSON(c cell, text, path string, line int) {
	isString := c.text[0] == '"'
	e.fromJSON = true
	e.nested = e.nested || c.text[0] == '{' || c.text[0] == '['
	e.number[commaDayFirst].refuted = true
	if isString {
		e.notBool = true
		e.number[pointMonthFirst].refuted = true
	}
	if !e.notNumerals && text != "" {
		_, isNumber := plainNumeral(text)
		e.notNumerals = !isNumber
		if isNumber && isString {
			e.quotedNumber.keepFirst(path, line, text)
		}
	}
}

func (e *evidence) addNumber(text, path string, line int) (twoReadings bool) {
	var spelled [2]string
	for c := range e.number {
		under := &e.number[c]
		if under.refuted {
			continue
		}
		n, ok := readNumeral(text, convention(c))
		if !ok {
			under.refuted = true
			continue
		}
		under.add(n)
		m := marksOf(text, n, convention(c))
		under.marks |= m
		if m.has(grouped | decimalComma | hexLike | endsInZero) {
			under.marked.keepFirst(path, line, text)
		}
		spelled[c] = n.text
	}
	return !e.number[0].refuted && !e.number[1].refuted && spelled[0] != spelled[1]
}

func (e *evidence) addTime(text string) (twoReadings bool) {
	var read [2]moment
	for c := range e.notTime {
		if e.notTime[c] {
			continue
		}
		if yearFirst := digits(text) == 4; yearFirst && c > 0 && !e.notTime[0] { // which both read alike
			return false
		}
		m, ok := readMoment(text, convention(c))
		read[c] = m
		e.notTime[c] = !ok
		e.hasTime = e.hasTime || ok && m.hasTime
		e.hasZone = e.hasZone || ok && m.hasZone
	}
	return !e.notTime[0] && !e.notTime[1] && read[0] != read[1]
}

// merge takes in the evidence of cells that come later.
func (e *evidence) merge(later *evidence) {
	wasTyped := e.values > 0 && !e.isText()
	e.present = e.present || later.present
	e.commaSeparated = e.commaSeparated || later.commaSeparated
	e.semicolons = e.semicolons || later.semicolons
	e.nullWord = cmp.Or(e.nullWord, later.nullWord)
	if later.values == 0 {
		return
	}
	e.notBool = e.notBool || later.notBool
	e.notOnlyF = e.notOnlyF || later.notOnlyF
	for c := range 2 {
		e.number[c].merge(&later.number[c])
		e.notTime[c] = e.notTime[c] || later.notTime[c]
	}
	e.hasTime = e.hasTime || later.hasTime
	e.hasZone = e.hasZone || later.hasZone
	e.fromJSON = e.fromJSON || later.fromJSON
	e.nested = e.nested || later.nested
	e.notNumerals = e.notNumerals || later.notNumerals
	e.first = cmp.Or(e.first, later.first)
	e.twoReadings = cmp.Or(e.twoReadings, later.twoReadings)
	e.quotedNumber = cmp.Or(e.quotedNumber, later.quotedNumber)
	switch {
	case e.values == 0:
		e.spoiler = later.spoiler
	case wasTyped && e.isText():
		e.spoiler = cmp.Or(later.spoiler, later.first)
	}
	e.values += later.values
	e.lastLine = later.lastLine
}
