package pgcatalog

import (
	"fmt"
	"strings"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// Alias is a type such as regclass, whose values are identifiers that are read and shown as names.
type Alias struct {
	Name   Function // of an identifier
	Find   Function // the identifier of a name, or NULL
	Lookup Function // the same, but it fails if there is none
}

// Aliases are those types, by name.
var Aliases = map[string]Alias{
	"regclass": alias("relation", sqlstate.UndefinedTable,
		`coalesce((SELECT CASE WHEN nspname IN ('public', 'pg_catalog') THEN '' ELSE quote_ident(nspname) || '.' END || quote_ident(relname)
			FROM `+relations+` WHERE c.oid = $1), $1::text)`,
		`(SELECT min(c.oid) FROM `+relations+` WHERE parse_ident($1) = ARRAY[nspname, relname]
			OR parse_ident($1) = ARRAY[relname] AND nspname IN ('public', 'pg_catalog'))`),
	"regnamespace": alias("schema", sqlstate.InvalidSchemaName,
		`coalesce((SELECT quote_ident(nspname) FROM pg_catalog.pg_namespace WHERE oid = $1), $1::text)`,
		`(SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = $1 OR quote_ident(nspname) = $1)`),
	"regtype": alias("type", sqlstate.UndefinedObject, typeName(`$1::text`), typeOID()),
}

const relations = `pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace`

func alias(noun string, missing sqlstate.Code, name, find string) Alias {
	lookup := fmt.Sprintf(`CASE WHEN $1 ~ '^\d+$' THEN $1::oid ELSE coalesce(%s, raise('%s', '%s "' || $1 || '" does not exist')::oid) END`, find, missing, noun)
	return Alias{
		Name:   Function{Parameters: byOID, Body: name},
		Find:   Function{Parameters: byName, Body: find},
		Lookup: Function{Parameters: byName, Body: lookup},
	}
}

func typeOID() string {
	var cases strings.Builder
	for _, t := range listedTypes() {
		fmt.Fprintf(&cases, "WHEN replace(lower($1), 'pg_catalog.', '') IN ('%s', '%s') THEN %d ", t.short, t.name, t.OID)
	}
	return "(CASE " + cases.String() + "END)::oid"
}

func init() {
	for name, a := range Aliases {
		Functions["to_"+name] = []Function{a.Find}
	}
}
