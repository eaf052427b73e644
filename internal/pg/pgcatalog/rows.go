package pgcatalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/asapd/asapd/ir"
)

// The identifiers that PostgreSQL gives to the same things.
const (
	heapOID         = 2
	databaseOID     = 5
	utf8Encoding    = 6
	ownerOID        = 10
	catalogOID      = 11
	collationOID    = 100
	tablespaceOID   = 1663
	publicOID       = 2200
	informationOID  = 13207
	firstUserOID    = 16384
	nameBytes       = 64
	modifierPadding = 4
)

// Settings describe the server, and no session can change them. They are the rows of pg_settings.
var Settings = map[string]string{
	"server_version": "15.0", "server_version_num": "150000", "server_encoding": "UTF8", "lc_collate": "C", "lc_ctype": "C",
	"max_identifier_length": "63", "max_index_keys": "32",
}

// row has a value for some of a table's columns, which gives it its type. The others are NULL, or zero if they cannot be.
type row map[string]ir.Value

var (
	text  = ir.TextValue
	yes   = ir.BoolValue(true)
	no    = ir.BoolValue(false)
	asapd = text("asapd") // the name of the database, and of the owner of everything
	owner = number(ownerOID)
)

func number[T int | int16 | uint8 | uint32](n T) ir.Value { return ir.IntValue(int64(n)) }

// listing gathers the rows of one table, while those of all are offered to it.
type listing struct {
	table   string
	rows    [][]ir.Value
	schemas map[string]int // their identifiers
}

// Rows returns what one of PostgreSQL's own tables says about the declared ones. Their order decides their identifiers.
func Rows(table string, declared []*ir.Table) [][]ir.Value {
	l := &listing{table: unqualified(table), schemas: map[string]int{}}
	l.addServer()
	l.addTypes()
	l.addSchema("pg_catalog", catalogOID)
	l.addSchema("public", publicOID)
	l.addSchema("information_schema", informationOID)
	for i, t := range declared {
		l.addDeclared(t, firstUserOID+2*i)
	}
	for _, qualified := range slices.Sorted(maps.Keys(definitions())) {
		d := definitions()[qualified]
		schema, name := place(qualified, "pg_catalog")
		l.addRelation(d.oid, schema, name, &ir.Table{Columns: d.columns})
	}
	return l.rows
}

func (l *listing) add(table string, r row) {
	if table != l.table {
		return
	}
	d := definitions()[table]
	values := make([]ir.Value, len(d.columns))
	for i, c := range d.columns {
		v, given := r[c.Name]
		v.Type = c.Type
		v.Null = !given && !d.required[c.Name]
		values[i] = v
	}
	l.rows = append(l.rows, values)
}

func (l *listing) addServer() {
	unlimited := number(-1)
	l.add("pg_roles", row{
		"oid": owner, "rolname": asapd, "rolinherit": yes, "rolcanlogin": yes, "rolconnlimit": unlimited,
		"rolsuper": no, "rolcreaterole": no, "rolcreatedb": no, "rolreplication": no, "rolbypassrls": no,
	})
	l.add("pg_user", row{"usesysid": owner, "usename": asapd, "usecreatedb": no, "usesuper": no, "userepl": no, "usebypassrls": no})
	l.add("pg_database", row{
		"oid": number(databaseOID), "datname": asapd, "datdba": owner, "encoding": number(utf8Encoding), "datallowconn": yes,
		"datconnlimit": unlimited, "dattablespace": number(tablespaceOID), "datcollate": text("C"), "datctype": text("C"), "datlocprovider": text("c"),
	})
	l.add("pg_tablespace", row{"oid": number(tablespaceOID), "spcname": text("pg_default"), "spcowner": owner})
	l.add("pg_am", row{"oid": number(heapOID), "amname": text("heap"), "amtype": text("t")})
	l.add("pg_collation", row{
		"oid": number(collationOID), "collname": text("default"), "collnamespace": number(catalogOID), "collowner": owner,
		"collprovider": text("d"), "collisdeterministic": yes, "collencoding": unlimited,
	})
	for _, name := range slices.Sorted(maps.Keys(Settings)) {
		l.add("pg_settings", row{"name": text(name), "setting": text(Settings[name]), "context": text("internal")})
	}
}

func (l *listing) addTypes() {
	for _, t := range listedTypes() {
		input := t.short + "in"
		if t.element != 0 {
			input = "array_in"
		}
		l.add("pg_type", row{
			"oid": number(t.OID), "typname": text(t.short), "typnamespace": number(catalogOID), "typowner": owner, "typlen": number(t.Size),
			"typtype": text("b"), "typcategory": text(t.category), "typisdefined": yes, "typdelim": text(","), "typelem": number(t.element),
			"typarray": number(t.ArrayOID), "typinput": text(input), "typstorage": text(t.storage()), "typtypmod": number(-1), "typcollation": number(t.collation()),
		})
	}
}

func (l *listing) addSchema(name string, oid int) {
	if l.schemas[name] != 0 {
		return
	}
	l.schemas[name] = oid
	l.add("pg_namespace", row{"oid": number(oid), "nspname": text(name), "nspowner": owner})
	l.add("information_schema.schemata", row{"catalog_name": asapd, "schema_name": text(name), "schema_owner": asapd})
}

// place splits a name that may be schema.table.
func place(qualified, defaultSchema string) (schema, name string) {
	schema, name, hasSchema := strings.Cut(qualified, ".")
	if hasSchema {
		return schema, name
	}
	return defaultSchema, qualified
}

// addDeclared uses an identifier for the table, and the next for its schema if that is new.
func (l *listing) addDeclared(t *ir.Table, oid int) {
	schema, name := place(t.Name, "public")
	l.addSchema(schema, oid+1)
	l.addRelation(oid, schema, name, t)
	l.add("pg_tables", row{
		"schemaname": text(schema), "tablename": text(name), "tableowner": asapd, "hasindexes": no, "hasrules": no, "hastriggers": no, "rowsecurity": no,
	})
	l.add("pg_stat_user_tables", row{"relid": number(oid), "schemaname": text(schema), "relname": text(name), "n_live_tup": number(int(t.Stats.Rows))})
	l.add("information_schema.tables", row{
		"table_catalog": asapd, "table_schema": text(schema), "table_name": text(name), "table_type": text("BASE TABLE"),
		"is_insertable_into": text("NO"), "is_typed": text("NO"),
	})
	for i, c := range t.Columns {
		r := describeColumn(c)
		r["table_schema"] = text(schema)
		r["table_name"] = text(name)
		r["ordinal_position"] = number(i + 1)
		l.add("information_schema.columns", r)
	}
}

func (l *listing) addRelation(oid int, schema, name string, t *ir.Table) {
	l.add("pg_class", row{
		"oid": number(oid), "relname": text(name), "relnamespace": number(l.schemas[schema]), "relowner": owner, "relam": number(heapOID),
		"relkind": text("r"), "relpersistence": text("p"), "relreplident": text("d"), "relispopulated": yes,
		"relnatts": number(len(t.Columns)), "reltuples": ir.FloatValue(float64(float32(t.Stats.Rows))),
	})
	for i, c := range t.Columns {
		kind := TypeOf(c.Type)
		l.add("pg_attribute", row{
			"attrelid": number(oid), "attname": text(c.Name), "attnum": number(i + 1), "atttypid": number(kind.OID), "attlen": number(kind.Size),
			"atttypmod": number(modifier(c.Type)), "attcollation": number(kind.collation()), "attstorage": text(kind.storage()),
			"attstattarget": number(-1), "attislocal": yes,
		})
	}
}

// modifier packs a numeric's digits as PostgreSQL does.
func modifier(t ir.Type) int {
	if t.Kind != ir.Decimal {
		return -1
	}
	return int(t.Precision)<<16 + int(t.Scale) + modifierPadding
}

var binaryDigits = map[ir.Kind]int{ir.Int16: 16, ir.Int32: 32, ir.Int64: 64, ir.Float32: 24, ir.Float64: 53}

// describeColumn returns what information_schema.columns says of a column, whichever table has it.
func describeColumn(c ir.Column) row {
	t := TypeOf(c.Type)
	r := row{
		"table_catalog": asapd, "column_name": text(c.Name), "data_type": text(t.name), "is_nullable": text("YES"),
		"udt_catalog": asapd, "udt_schema": text("pg_catalog"), "udt_name": text(t.short),
		"is_self_referencing": text("NO"), "is_identity": text("NO"), "is_generated": text("NEVER"), "is_updatable": text("NO"),
	}
	switch kind := c.Type.Kind; {
	case t.OID == pgtype.NumericOID:
		r["numeric_precision_radix"] = number(10)
		if kind == ir.Decimal {
			r["numeric_precision"] = number(c.Type.Precision)
			r["numeric_scale"] = number(c.Type.Scale)
		}
	case binaryDigits[kind] > 0:
		r["numeric_precision_radix"] = number(2)
		r["numeric_precision"] = number(binaryDigits[kind])
		if kind.IsInteger() {
			r["numeric_scale"] = number(0)
		}
	case kind == ir.Date:
		r["datetime_precision"] = number(0)
	case kind.IsTimestamp(), kind == ir.Time, kind == ir.Interval:
		r["datetime_precision"] = number(6)
	}
	return r
}
