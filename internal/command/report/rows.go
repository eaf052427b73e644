package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/promjson"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// Rows writes a result as it arrives.
type Rows struct {
	out     *bufio.Writer
	format  string
	names   []string
	schema  ir.Schema
	count   int
	waiting [][]string // a table's rows, until there are enough to size its columns
	widths  []int
}

// NewRows returns a writer of the format "table", "csv" or "json".
func NewRows(out io.Writer, format string, names []string, schema ir.Schema) *Rows {
	r := &Rows{out: bufio.NewWriterSize(out, 1<<16), format: format, names: names, schema: schema}
	switch format {
	case "csv":
		r.line(names, ",", csvField)
	case spreadsheetFormat:
		r.line(names, ",", spreadsheetField)
	case "json":
		r.out.WriteString(`{"columns":[`)
		r.fields(names, ",", jsonString)
		r.out.WriteString(`],"rows":[`)
	}
	return r
}

func (r *Rows) fields(texts []string, separator string, quote func(string) string) {
	for i, text := range texts {
		if i > 0 {
			r.out.WriteString(separator)
		}
		r.out.WriteString(quote(text))
	}
}

func (r *Rows) line(texts []string, separator string, quote func(string) string) {
	r.fields(texts, separator, quote)
	r.out.WriteByte('\n')
}

func asIs(text string) string { return text }

// csvField quotes an empty text too, which tells it from NULL.
func csvField(text string) string {
	if text == "" || strings.ContainsAny(text, ",\"\r\n") {
		return csvQuoted(text)
	}
	return text
}

func csvQuoted(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }

func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

func plainText(v ir.Value) string {
	switch {
	case v.Type.Kind == ir.Bool:
		return strconv.FormatBool(v.Int != 0)
	case v.Type.Kind == ir.Float64 && !math.IsInf(v.Float, 0):
		return string(promjson.AppendValue(nil, v.Float))
	}
	return engine.Text(v)
}

func (r *Rows) cell(v ir.Value) string {
	if v.Null {
		return map[string]string{"json": "null", "table": "NULL"}[r.format]
	}
	text, kind := plainText(v), v.Type.Kind
	switch {
	case r.format == spreadsheetFormat && kind == ir.Text:
		return spreadsheetField(text)
	case r.format == "csv", r.format == spreadsheetFormat:
		return csvField(text)
	case r.format == "table":
		return Plain(text)
	case kind == ir.Bool || kind == ir.Labels || kind == ir.JSON && json.Valid([]byte(text)) || kind.IsNumeric() && v.Float-v.Float == 0:
		return text
	}
	return jsonString(text)
}

// Write adds a batch of rows.
func (r *Rows) Write(b *vector.Batch) error {
	const enoughToSize = 2000
	for i := range b.Rows {
		texts := make([]string, len(r.schema))
		for c := range texts {
			texts[c] = r.cell(b.Columns[c].Value(i, r.schema[c].Type))
		}
		switch r.count++; r.format {
		case "csv", spreadsheetFormat:
			r.line(texts, ",", asIs)
		case "json":
			r.out.WriteString(map[bool]string{true: "[", false: ",["}[r.count == 1])
			r.fields(texts, ",", asIs)
			r.out.WriteByte(']')
		default:
			if r.waiting = append(r.waiting, texts); len(r.waiting) == enoughToSize {
				r.flushTable()
			}
		}
	}
	_, err := r.out.Write(nil) // a bufio.Writer keeps its first error
	return err
}

func (r *Rows) flushTable() {
	if r.widths == nil {
		header, rule := make([]string, len(r.names)), make([]string, len(r.names))
		r.widths = make([]int, len(r.names))
		for c, name := range r.names {
			header[c] = Plain(name)
			r.widths[c] = utf8.RuneCountInString(header[c])
			for _, row := range r.waiting {
				r.widths[c] = max(r.widths[c], utf8.RuneCountInString(row[c]))
			}
			rule[c] = strings.Repeat("-", r.widths[c])
		}
		r.waiting = append([][]string{header, rule}, r.waiting...)
	}
	for _, row := range r.waiting {
		for c, text := range row {
			if pad := strings.Repeat(" ", max(0, r.widths[c]-utf8.RuneCountInString(text))); r.schema[c].Type.Kind.IsNumeric() {
				row[c] = pad + text
			} else if c < len(row)-1 {
				row[c] = text + pad
			}
		}
		r.line(row, "  ", asIs)
	}
	r.waiting = nil
}

// Close ends the result. Without it, a result that failed part-way cannot pass for a whole one.
func (r *Rows) Close() error {
	switch r.format {
	case "json":
		r.out.WriteString("]}\n")
	case "table":
		r.flushTable()
		fmt.Fprintf(r.out, "(%d %s)\n", r.count, map[bool]string{true: "row", false: "rows"}[r.count == 1])
	}
	return r.out.Flush()
}
