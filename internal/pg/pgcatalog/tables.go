package pgcatalog

import (
	"strings"

	"github.com/asapd/asapd/ir"
)

// definition names a table's columns. Its arrays are always NULL, so no row holds them.
type definition struct{ columns, arrays string }

// definitions has each column as a name, which is a text, or as name:n for a number or name:b for a boolean.
var definitions = map[string]definition{
	"information_schema.schemata": {columns: "catalog_name schema_name"},
	"information_schema.tables":   {columns: "table_catalog table_schema table_name table_type"},
	"information_schema.columns":  {columns: "table_catalog table_schema table_name column_name ordinal_position:n is_nullable data_type"},

	"pg_roles":     {columns: "oid:n rolname"},
	"pg_database":  {"oid:n datname datdba:n encoding:n datcollate datctype datlocprovider daticulocale", "datacl"},
	"pg_namespace": {"oid:n nspname nspowner:n", "nspacl"},
	"pg_type":      {columns: "oid:n typname typnamespace:n typcollation:n"},
	"pg_collation": {columns: "oid:n collname"},
	"pg_class": {"oid:n relname relnamespace:n relowner:n relkind relpersistence relreplident relnatts:n relam:n reloftype:n reltablespace:n " +
		"reltoastrelid:n relchecks:n relhasindex:b relhasrules:b relhastriggers:b relrowsecurity:b relforcerowsecurity:b relispartition:b relpartbound",
		"relacl reloptions"},
	"pg_attribute": {columns: "attrelid:n attname attnum:n atttypid:n atttypmod:n attcollation:n attidentity attgenerated attnotnull:b atthasdef:b attisdropped:b"},

	// These describe what asapd does not have, so they are empty.
	"pg_am":                    {columns: "oid:n amname"},
	"pg_attrdef":               {columns: "adrelid:n adnum:n adbin"},
	"pg_extension":             {columns: "extname extversion"},
	"pg_inherits":              {columns: "inhrelid:n inhparent:n inhseqno:n inhdetachpending:b"},
	"pg_policy":                {"polname polrelid:n polcmd polpermissive:b polqual polwithcheck", "polroles"},
	"pg_publication":           {columns: "oid:n pubname puballtables:b"},
	"pg_publication_namespace": {columns: "pnpubid:n pnnspid:n"},
	"pg_publication_rel":       {"prpubid:n prrelid:n prqual", "prattrs"},
	"pg_statistic_ext":         {"oid:n stxrelid:n stxname stxnamespace:n stxstattarget:n", "stxkind"},
}

func unqualified(name string) string { return strings.TrimPrefix(name, "pg_catalog.") }

// Columns returns the columns of one of PostgreSQL's own tables, or nil.
func Columns(table string) (columns ir.Schema) {
	for field := range strings.FieldsSeq(definitions[unqualified(table)].columns) {
		name, kind, _ := strings.Cut(field, ":")
		columns = append(columns, ir.Column{Name: name, Type: map[string]ir.Kind{"": ir.Text, "n": ir.Int32, "b": ir.Bool}[kind].Type()})
	}
	return columns
}

// NullArrays names the further columns of such a table, which are arrays in PostgreSQL and always NULL here.
func NullArrays(table string) []string { return strings.Fields(definitions[unqualified(table)].arrays) }
