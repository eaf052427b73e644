package report

import (
	"io"
	"regexp"
	"strings"

	"github.com/asapd/asapd/ir"
)

// spreadsheetFormat is CSV in which no text is taken for a formula.
const spreadsheetFormat = "spreadsheet"

// NewSpreadsheet returns a writer of CSV for files that may be opened in a spreadsheet.
func NewSpreadsheet(out io.Writer, names []string, schema ir.Schema) *Rows {
	return NewRows(out, spreadsheetFormat, names, schema)
}

// harmless matches a sign alone, and a signed number.
var harmless = regexp.MustCompile(`^[-+]([\d.]+([eE][-+]?\d+)?)?$`)

// spreadsheetField puts an apostrophe before a text that starts as a formula does. It also quotes one with
// a semicolon or a tab, at which some spreadsheets would start another cell.
func spreadsheetField(text string) string {
	start := strings.TrimLeft(text, " \t\r\n")
	if start != "" && strings.ContainsRune("=+-@", rune(start[0])) && !harmless.MatchString(start) {
		text = "'" + text
	}
	if strings.ContainsAny(text, ";\t") {
		return csvQuoted(text)
	}
	return csvField(text)
}
