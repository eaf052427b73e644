package pgcatalog

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"

	"github.com/asapd/asapd/ir"
)

// tablesText is PostgreSQL's own description of its tables, which tables.sql writes.
//
//go:embed tables.txt
var tablesText string

// definition is one of PostgreSQL's own tables.
type definition struct {
	oid      int
	columns  ir.Schema
	required map[string]bool // the columns that are never NULL
}

var definitions = sync.OnceValue(func() map[string]definition {
	all := map[string]definition{}
	for line := range strings.Lines(tablesText) {
		fields := strings.Fields(line)
		d := definition{required: map[string]bool{}}
		d.oid, _ = strconv.Atoi(fields[0]) // a test compares the file with PostgreSQL
		for _, field := range fields[2:] {
			field, required := strings.CutSuffix(field, "!")
			name, typeName, _ := strings.Cut(field, ":")
			d.columns = append(d.columns, ir.Column{Name: name, Type: columnType(typeName)})
			d.required[name] = required
		}
		all[fields[1]] = d
	}
	return all
})

// columnType returns the type that stands for one of the catalog's. What asapd lacks is a text.
func columnType(name string) ir.Type {
	element, isVector := strings.CutSuffix(name, "vector")
	element, isArray := strings.CutPrefix(element, "_")
	if isVector || isArray {
		return ir.ArrayOf(columnType(element))
	}
	if name == "xid" || name == "regtype" {
		return ir.OID.Type()
	}
	for kind, t := range types {
		if t.short == name {
			return kind.Type()
		}
	}
	return ir.Text.Type()
}

func unqualified(name string) string { return strings.TrimPrefix(name, "pg_catalog.") }

// Columns returns the columns of one of PostgreSQL's own tables, or nil.
func Columns(table string) ir.Schema { return definitions()[unqualified(table)].columns }
