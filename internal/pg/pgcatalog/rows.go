package pgcatalog

import (
	"strings"

	"github.com/asapd/asapd/ir"
)

// The identifiers that PostgreSQL gives to the same things.
const (
	databaseOID, ownerOID, catalogOID, publicOID, collationOID, firstUserOID = 5, 10, 11, 2200, 100, 16384
	utf8Encoding                                                             = 6
)

// modifier packs a numeric's digits as PostgreSQL does.
func modifier(t ir.Type) int {
	if t.Kind != ir.Decimal {
		return -1
	}
	return int(t.Precision)<<16 + int(t.Scale) + 4
}

// place splits the name of a table that is declared as schema.table.
func place(declared string) (schema, name string) {
	if schema, name, qualified := strings.Cut(declared, "."); qualified {
		return schema, name
	}
	return "public", declared
}

func number(n int) ir.Value { return ir.Value{Type: ir.Int32.Type(), Int: int64(n)} }

// Rows returns what one of PostgreSQL's own tables says about the declared ones. Their order decides their identifiers.
func Rows(table string, declared []*ir.Table) (rows [][]ir.Value) {
	text, null := ir.TextValue, ir.NullValue(ir.Text.Type())
	add := func(to string, row ...ir.Value) {
		if to == unqualified(table) {
			rows = append(rows, row)
		}
	}
	asapd, owner, zero, no := text("asapd"), number(ownerOID), number(0), ir.BoolValue(false)
	add("pg_roles", owner, asapd)
	add("pg_database", number(databaseOID), asapd, owner, number(utf8Encoding), text("C"), text("C"), text("c"), null)
	add("pg_collation", number(collationOID), text("default"))
	add("pg_namespace", number(catalogOID), text("pg_catalog"), owner)
	for _, t := range typesInOrder() {
		add("pg_type", number(int(t.OID)), text(t.short), number(catalogOID), number(collationOf(t)))
	}
	schemas := map[string]int{}
	schemaOID := func(name string, unused int) ir.Value {
		if schemas[name] == 0 {
			schemas[name] = unused
			add("pg_namespace", number(unused), text(name), owner)
			add("information_schema.schemata", asapd, text(name))
		}
		return number(schemas[name])
	}
	schemaOID("public", publicOID)
	for i, t := range declared {
		schema, name := place(t.Name)
		oid := firstUserOID + 2*i // the next is for its schema
		add("information_schema.tables", asapd, text(schema), text(name), text("BASE TABLE"))
		add("pg_class", number(oid), text(name), schemaOID(schema, oid+1), owner, text("r"), text("p"), text("d"), number(len(t.Columns)),
			zero, zero, zero, zero, zero, no, no, no, no, no, no, null)
		for j, c := range t.Columns {
			kind := TypeOf(c.Type)
			add("information_schema.columns", asapd, text(schema), text(name), text(c.Name), number(j+1), text("YES"), text(kind.name))
			add("pg_attribute", number(oid), text(c.Name), number(j+1), number(int(kind.OID)), number(modifier(c.Type)), number(collationOf(kind)),
				text(""), text(""), no, no, no)
		}
	}
	return rows
}
