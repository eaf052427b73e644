package files

import (
	"math/big"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/tidwall/gjson"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/ir"
)

// cell is one value of a text file. The zero cell is NULL.
type cell struct {
	text string
	form form
}

type form uint8

const (
	bare form = iota
	quoted
	jsonValue // text is JSON, a string with its quotes
	dash      // what a log writes where it has no value
)

func (c cell) missing() bool { return c.text == "" && c.form == bare }

// content is the cell's text without JSON's quotes and escapes.
func (c cell) content() string {
	switch {
	case c.form != jsonValue || c.text[0] != '"':
		return c.text
	case strings.IndexByte(c.text, '\\') < 0:
		return c.text[1 : len(c.text)-1]
	}
	return gjson.Parse(c.text).Str
}

func trim(text string) string {
	if n := len(text); n == 0 || text[0]-'!' < 0x5e && text[n-1]-'!' < 0x5e {
		return text
	}
	return strings.TrimSpace(text)
}

// meansNull tells the words that programs write for a missing value. They count only where the
// column is not text: NA is also Namibia.
func meansNull(text string) bool {
	switch text {
	case "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", `\N`:
		return true
	}
	return false
}

// standsForNull reports whether the cell, whose trimmed content is given, is NULL in a column that is not text.
func (c cell) standsForNull(content string) bool {
	return c.form != jsonValue && (content == "" || c.form == dash || meansNull(content))
}

// readBool also reads t and f, as PostgreSQL exports them.
func readBool(text string) (value, ok bool) {
	value = text == "t" || strings.EqualFold(text, "true")
	return value, value || text == "f" || strings.EqualFold(text, "false")
}

// kindOf tells what a cell could be on its own: Float64 for any number, Timestamp for any time, Bool or Text.
func kindOf(text string) ir.Kind {
	for _, c := range []convention{pointMonthFirst, commaDayFirst} {
		if _, ok := readNumeral(text, c); ok && strings.ContainsAny(text, "0123456789") {
			return ir.Float64
		}
		if _, ok := readMoment(text, c); ok {
			return ir.Timestamp
		}
	}
	if _, ok := readBool(text); ok {
		return ir.Bool
	}
	return ir.Text
}

func looksLikeValue(text string) bool {
	kind := kindOf(text)
	return kind == ir.Float64 || kind == ir.Timestamp
}

// reading is how a column's cells become values.
type reading struct {
	typ        ir.Type
	convention convention
	nullWords  bool // they are NULL though the type is text, since it is to become another
}

// convert fills out from the given rows of cells. It returns the first row that does not read, or -1.
func (r reading) convert(out *vector.Vector, cells []cell, rows []int32) int {
	switch t := r.typ; t.Kind {
	case ir.Bool:
		return convertCells(out, cells, rows, readBool)
	case ir.Int64:
		return convertCells(out, cells, rows, func(text string) (int64, bool) {
			if n, ok := readNumeral(text, r.convention); ok {
				return n.asInt()
			}
			return 0, false
		})
	case ir.Float64:
		return convertCells(out, cells, rows, func(text string) (float64, bool) {
			n, ok := readNumeral(text, r.convention)
			f, err := strconv.ParseFloat(n.text, 64)
			return f, ok && err == nil && n.fitsFloat()
		})
	case ir.Decimal:
		return convertCells(out, cells, rows, func(text string) (vector.Wide, bool) {
			n, ok := readNumeral(text, r.convention)
			if !ok || n.floatsOnly || n.scale > int(t.Scale) || n.whole > int(t.Precision-t.Scale) {
				return vector.Wide{}, false
			}
			unscaled, _ := new(big.Int).SetString(n.unscaled(int(t.Scale)), 10)
			return decimal128.FromBigInt(unscaled), true
		})
	case ir.Date:
		return convertCells(out, cells, rows, func(text string) (int64, bool) {
			m, ok := readMoment(text, r.convention)
			return m.micros / microsPerDay, ok && !m.hasTime
		})
	case ir.Timestamp, ir.TimestampTZ:
		return convertCells(out, cells, rows, func(text string) (int64, bool) {
			m, ok := readMoment(text, r.convention)
			return m.micros, ok
		})
	}
	texts := vector.Reset[string](out, len(rows))
	for i, row := range rows {
		switch c := cells[row]; {
		case c.missing(), r.nullWords && c.standsForNull(trim(c.text)):
			texts[i] = ""
			out.SetNull(i)
		case r.typ.Kind != ir.JSON:
			texts[i] = c.content()
		case c.form == jsonValue:
			var err error
			if texts[i], err = pgtext.NormalJSON(replaceNonFinite(c.text, pgtext.QuoteJSON)); err != nil {
				return int(row)
			}
		default:
			texts[i] = pgtext.QuoteJSON(c.text)
		}
	}
	return -1
}

func convertCells[T vector.Element](out *vector.Vector, cells []cell, rows []int32, read func(string) (T, bool)) int {
	values := vector.Reset[T](out, len(rows))
	for i, row := range rows {
		c := cells[row]
		text := trim(c.content())
		var ok bool
		if c.standsForNull(text) {
			out.SetNull(i)
		} else if values[i], ok = read(text); !ok {
			return int(row)
		}
	}
	return -1
}
