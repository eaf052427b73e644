package files

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/asapd/asapd/ir"
)

// customs are the conventions that a table's unambiguous columns show.
type customs struct{ number, date [2]bool }

func (u *customs) learn(name string, e *evidence) {
	for c := range 2 {
		onlyReading := !e.number[c].refuted && e.number[1-c].refuted
		u.number[c] = u.number[c] || onlyReading && e.number[c].scale > 0 && !e.doubtful(name, convention(c), false)
		u.date[c] = u.date[c] || !e.notTime[c] && e.notTime[1-c]
	}
}

// choose returns the one convention that the cells allow, or else the table's custom.
func (e *evidence) choose(refuted, custom [2]bool) (c convention, ok bool) {
	switch {
	case refuted[0]:
		return commaDayFirst, true
	case refuted[1] || !e.twoReadings.found():
		return pointMonthFirst, true
	case custom[1]:
		return commaDayFirst, !custom[0]
	}
	return pointMonthFirst, custom[0]
}

// decision is how a column is read, and what a user should know of that.
type decision struct {
	reading
	cell    citedCell
	message string // with %s for the cell
	// ambiguous says that the column is text only because its cells can be read in two ways.
	ambiguous bool
}

func asText(cell citedCell, message string) decision {
	return decision{reading: reading{typ: ir.Text.Type()}, cell: cell, message: message}
}

func ambiguous(cell citedCell, message string) decision {
	d := asText(cell, message)
	d.ambiguous = true
	return d
}

// remark returns the decision's message with its place, or nil if it has none.
func (d decision) remark(column string) *Error {
	if !d.cell.found() {
		return nil
	}
	return &Error{Path: d.cell.path, Line: d.cell.line, Column: strconv.Quote(column), Err: fmt.Errorf(d.message, excerpt(d.cell.text))}
}

// decide gives the column the narrowest type that holds every cell whole. That of a column without a cell is unknown.
func (e *evidence) decide(name string, u customs) decision {
	d := decision{cell: e.nullWord, message: "%s is read as NULL"}
	switch {
	case e.nested:
		return decision{reading: reading{typ: ir.JSON.Type()}}
	case !e.present:
		d.typ = ir.Unknown.Type()
	case e.values == 0, !e.notBool && !e.notOnlyF:
		return asText(citedCell{}, "")
	case e.isText() && e.quotedNumber.found() && !e.notNumerals:
		return asText(e.quotedNumber, "the column is read as text, because %s is a string in JSON: cast it, as in ::numeric, to compare or add numbers")
	case e.isText():
		return asText(e.spoiler, "the column is read as text, because %s is not of the type of its other cells")
	case !e.notBool:
		d.typ = ir.Bool.Type()
	case !e.number[0].refuted || !e.number[1].refuted:
		return e.decideNumber(name, d, u.number)
	default:
		return e.decideTime(d, u.date)
	}
	return d
}

func (e *evidence) decideNumber(name string, d decision, custom [2]bool) decision {
	// A comma between cells, or a point in a file without semicolons, speaks for the decimal point.
	likely := custom
	if e.commaSeparated || !e.semicolons && !custom[commaDayFirst] && strings.Contains(e.twoReadings.text, ".") {
		likely = [2]bool{pointMonthFirst: true}
	}
	c, ok := e.choose([2]bool{e.number[0].refuted, e.number[1].refuted}, likely)
	if !ok {
		return ambiguous(e.twoReadings, "the column is read as text, because the mark in %s may part thousands or decimals: write thousands without a mark")
	}
	if e.doubtful(name, c, custom[c]) {
		return ambiguous(e.number[c].marked, "the column is read as text, because %s need not be a number: write numbers like 1234.5")
	}
	d.reading = reading{typ: e.number[c].dataType(), convention: c}
	return d
}

func (e *evidence) decideTime(d decision, custom [2]bool) decision {
	c, ok := e.choose(e.notTime, custom)
	if !ok {
		return ambiguous(e.twoReadings, "the column is read as text, because %s may have the day or the month first: write dates as YYYY-MM-DD")
	}
	d.reading = reading{typ: ir.Date.Type(), convention: c}
	if e.hasTime {
		d.typ = timestampType(e.hasZone)
	}
	return d
}

// inference gathers the evidence of all the text files and folder names of a table, by column name.
type inference struct {
	names   []string
	columns map[string]*evidence
}

func (inf *inference) column(name string) *evidence {
	if inf.columns[name] == nil {
		inf.columns[name] = &evidence{}
		inf.names = append(inf.names, name)
	}
	return inf.columns[name]
}

// decide settles each column once, for all the files.
func (inf *inference) decide() map[string]decision {
	var u customs
	for name, e := range inf.columns {
		u.learn(name, e)
	}
	decisions := map[string]decision{}
	for name, e := range inf.columns {
		decisions[name] = e.decide(name, u)
	}
	return decisions
}
