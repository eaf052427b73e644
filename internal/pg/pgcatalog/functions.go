package pgcatalog

import (
	"fmt"
	"strings"

	"github.com/asapd/asapd/ir"
)

// Function is defined by an expression in SQL, in which $1, $2, ... are its arguments.
type Function struct {
	Parameters []ir.Kind
	Optional   int // how many of the last may be left out
	Body       string
}

var oid = []ir.Kind{ir.Int64}

// Functions are the catalog's functions, by name.
var Functions = map[string]Function{
	"pg_get_userbyid":     {Parameters: oid, Body: `coalesce((SELECT rolname FROM pg_catalog.pg_roles WHERE oid = $1), 'unknown (OID=' || $1 || ')')`},
	"pg_table_is_visible": {Parameters: oid, Body: fmt.Sprintf(`(SELECT relnamespace = %d FROM pg_catalog.pg_class WHERE oid = $1)`, publicOID)},
	"pg_encoding_to_char": {Parameters: oid, Body: fmt.Sprintf(`CASE WHEN $1 = %d THEN 'UTF8' WHEN $1 IS NOT NULL THEN '' END`, utf8Encoding)},
	"format_type": {Parameters: []ir.Kind{ir.Int64, ir.Int64}, Body: typeName(`'???'`) +
		fmt.Sprintf(` || CASE WHEN $1 = %d AND $2 >= 4 THEN '(' || ($2 - 4) / 65536 || ',' || ($2 - 4) %% 65536 || ')' ELSE '' END`, types[ir.Decimal].OID)},

	// There are no stored expressions, statistics objects or publications.
	"pg_get_expr":                     {Parameters: []ir.Kind{ir.Text, ir.Int64, ir.Bool}, Optional: 1, Body: `NULL::text`},
	"pg_get_statisticsobjdef_columns": {Parameters: oid, Body: `NULL::text`},
	"pg_relation_is_publishable":      {Parameters: oid, Body: `false`},
}

// Casts are the types that show an identifier as a name. Here the name is a text.
var Casts = map[string]Function{
	"regtype":      {Parameters: oid, Body: typeName(`$1::text`)},
	"regnamespace": {Parameters: oid, Body: `coalesce((SELECT nspname FROM pg_catalog.pg_namespace WHERE oid = $1), $1::text)`},
	"regclass": {Parameters: oid, Body: `coalesce((SELECT concat_ws('.', nullif(nspname, 'public'), relname)
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.OID = relnamespace WHERE c.OID = $1), $1::text)`},
}

func typeName(otherwise string) string {
	var cases strings.Builder
	for _, t := range typesInOrder() {
		fmt.Fprintf(&cases, "WHEN $1 = %d THEN '%s' ", t.OID, t.name)
	}
	return "CASE " + cases.String() + "WHEN $1 IS NOT NULL THEN " + otherwise + " END"
}
