package pgwire

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// copyFormat is how COPY writes rows: as text, CSV or binary.
type copyFormat struct {
	csv, binary, header            bool
	delimiter, null, quote, escape string
	forceQuote                     []bool // for each column
}

func copyFormatOf(options []*pg.Node, columns []string) (*copyFormat, error) {
	given := map[string]*pg.Node{}
	for _, n := range options {
		option := n.GetDefElem()
		if !slices.Contains([]string{"format", "header", "delimiter", "null", "quote", "escape", "force_quote", "encoding"}, option.Defname) {
			return nil, sqlstate.SyntaxError.Errorf("option %.100q of COPY TO is not recognized", option.Defname)
		}
		given[option.Defname] = option.Arg
	}
	value := func(name, otherwise string) string {
		arg, isGiven := given[name]
		if !isGiven {
			return otherwise
		}
		return optionText(arg)
	}
	f := &copyFormat{delimiter: value("delimiter", "\t"), null: value("null", `\N`), quote: value("quote", `"`)}
	f.escape = value("escape", f.quote)
	switch name := value("format", "text"); name {
	case "csv":
		f.csv = true
		f.delimiter = value("delimiter", ",")
		f.null = value("null", "")
	case "binary":
		f.binary = true
	case "text":
	default:
		return nil, sqlstate.InvalidParameterValue.Errorf("COPY format %.100q not recognized", name)
	}
	var err error
	f.header, err = pgtext.ParseBool(value("header", "false"))
	if err != nil {
		return nil, sqlstate.SyntaxError.Errorf("the header of COPY TO must be true or false")
	}
	if !sameValue(value("encoding", "UTF8"), "UTF8") {
		return nil, sqlstate.FeatureNotSupported.Errorf("COPY writes only UTF8")
	}
	f.forceQuote, err = forcedColumns(given["force_quote"], columns)
	return f, cmp.Or(err, f.check(given))
}

// optionText returns an option's argument. One that is left out means true.
func optionText(arg *pg.Node) string {
	switch {
	case arg.GetString_() != nil:
		return arg.GetString_().Sval
	case arg.GetInteger() != nil:
		return strconv.Itoa(int(arg.GetInteger().Ival))
	case arg.GetBoolean() != nil:
		return strconv.FormatBool(arg.GetBoolean().Boolval)
	}
	return "true"
}

func forcedColumns(arg *pg.Node, columns []string) ([]bool, error) {
	forced := slices.Repeat([]bool{arg.GetAStar() != nil}, len(columns))
	for _, n := range arg.GetList().GetItems() {
		i := slices.Index(columns, optionText(n))
		if i < 0 {
			return nil, sqlstate.UndefinedColumn.Errorf("column %.100q of FORCE_QUOTE does not exist", optionText(n))
		}
		forced[i] = true
	}
	return forced, nil
}

// check refuses the options with which the rows could not be read back.
func (f *copyFormat) check(given map[string]*pg.Node) error {
	switch {
	case f.binary && (f.header || cmp.Or(given["delimiter"], given["null"]) != nil):
		return sqlstate.SyntaxError.Errorf("cannot specify HEADER, DELIMITER or NULL in BINARY mode")
	case !f.csv && cmp.Or(given["quote"], given["escape"], given["force_quote"]) != nil:
		return sqlstate.FeatureNotSupported.Errorf("COPY has QUOTE, ESCAPE and FORCE_QUOTE only in CSV mode")
	case len(f.delimiter) != 1 || len(f.quote) != 1 || len(f.escape) != 1:
		return sqlstate.FeatureNotSupported.Errorf("the delimiter, quote and escape of COPY must each be a single one-byte character")
	case strings.ContainsAny(f.delimiter+f.null, "\r\n"), strings.Contains(f.null, f.delimiter):
		return sqlstate.InvalidParameterValue.Errorf("the delimiter and NULL of COPY cannot hold a line's end, nor its NULL the delimiter")
	case f.csv && strings.Contains(f.delimiter+f.null, f.quote):
		return sqlstate.InvalidParameterValue.Errorf("the quote of COPY cannot be in its delimiter or NULL")
	case !f.csv && strings.Contains(`\.abcdefghijklmnopqrstuvwxyz0123456789`, f.delimiter):
		return sqlstate.InvalidParameterValue.Errorf("COPY delimiter cannot be %q", f.delimiter)
	}
	return nil
}

// signature returns what stands before the first row.
func (f *copyFormat) signature() []byte {
	if !f.binary {
		return nil
	}
	return []byte("PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00") // then no flags, and no extension
}

func (f *copyFormat) headerLine(names []string) []byte {
	unforced := *f
	unforced.forceQuote = make([]bool, len(names))
	cells := make([][]byte, len(names))
	for i, name := range names {
		cells[i] = append([]byte{}, name...)
	}
	return unforced.appendRow(nil, cells)
}

// appendRow writes cells, of which a nil one is NULL.
func (f *copyFormat) appendRow(out []byte, cells [][]byte) []byte {
	if f.binary {
		return appendBinaryRow(out, cells)
	}
	for i, cell := range cells {
		if i > 0 {
			out = append(out, f.delimiter...)
		}
		switch text := string(cell); {
		case cell == nil:
			out = append(out, f.null...)
		case !f.csv:
			out = f.appendEscaped(out, cell)
		case f.forceQuote[i], text == f.null, text == `\.` && len(cells) == 1, strings.ContainsAny(text, "\r\n"+f.delimiter+f.quote):
			out = f.appendQuoted(out, cell)
		default:
			out = append(out, cell...)
		}
	}
	return append(out, '\n')
}

func appendBinaryRow(out []byte, cells [][]byte) []byte {
	out = binary.BigEndian.AppendUint16(out, uint16(len(cells)))
	for _, cell := range cells {
		length := uint32(len(cell))
		if cell == nil {
			length = nullLength
		}
		out = binary.BigEndian.AppendUint32(out, length)
		out = append(out, cell...)
	}
	return out
}

func (f *copyFormat) appendEscaped(out, cell []byte) []byte {
	const controls, letters = "\b\f\n\r\t\v", "bfnrtv"
	for _, b := range cell {
		switch i := strings.IndexByte(controls, b); {
		case i >= 0:
			out = append(out, '\\', letters[i])
		case b == '\\' || b == f.delimiter[0]:
			out = append(out, '\\', b)
		default:
			out = append(out, b)
		}
	}
	return out
}

func (f *copyFormat) appendQuoted(out, cell []byte) []byte {
	out = append(out, f.quote...)
	for _, b := range cell {
		if b == f.quote[0] || b == f.escape[0] {
			out = append(out, f.escape...)
		}
		out = append(out, b)
	}
	return append(out, f.quote...)
}
