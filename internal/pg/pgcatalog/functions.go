package pgcatalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Function is defined by an expression in SQL, in which $1, $2, ... are its arguments.
type Function struct {
	Parameters []ir.Kind // Unknown takes any type
	Optional   int       // how many of the last may be left out
	Body       string
}

var (
	byOID  = []ir.Kind{ir.Int64}
	byName = []ir.Kind{ir.Text}
)

// Functions are the ways to call each of the catalog's functions.
var Functions = map[string][]Function{
	"pg_get_userbyid":         ofOID(`coalesce((SELECT rolname FROM pg_catalog.pg_roles WHERE oid = $1), 'unknown (OID=' || $1 || ')')`),
	"pg_table_is_visible":     ofOID(fmt.Sprintf(`(SELECT relnamespace IN (%d, %d) FROM pg_catalog.pg_class WHERE oid = $1)`, publicOID, catalogOID)),
	"pg_type_is_visible":      ofOID(`(SELECT true FROM pg_catalog.pg_type WHERE oid = $1)`),
	"pg_collation_is_visible": ofOID(`(SELECT true FROM pg_catalog.pg_collation WHERE oid = $1)`),
	"pg_encoding_to_char":     ofOID(fmt.Sprintf(`CASE WHEN $1 = %d THEN 'UTF8' WHEN $1 IS NOT NULL THEN '' END`, utf8Encoding)),
	"pg_char_to_encoding":     {{Parameters: byName, Body: fmt.Sprintf(`CASE WHEN upper($1) = 'UTF8' THEN %d WHEN $1 IS NOT NULL THEN -1 END`, utf8Encoding)}},
	"getdatabaseencoding":     {{Body: `'UTF8'::text`}},
	"pg_tablespace_location":  ofOID(`''::text`),
	"format_type": {{Parameters: []ir.Kind{ir.Int64, ir.Int64}, Body: typeName(`'???'`) +
		fmt.Sprintf(` || CASE WHEN $1 = %d AND $2 >= 4 THEN '(' || ($2 - 4) / 65536 || ',' || ($2 - 4) %% 65536 || ')' ELSE '' END`, pgtype.NumericOID)}},
	"pg_size_pretty": {{Parameters: byOID, Body: prettySize()}},

	// The PostgreSQL port adds the first argument: an object of the session's settings.
	"current_setting": {
		{Parameters: []ir.Kind{ir.JSON, ir.Text}, Body: `current_setting($1, $2, false)`},
		{Parameters: []ir.Kind{ir.JSON, ir.Text, ir.Bool}, Body: fmt.Sprintf(
			`coalesce($1 ->> lower($2), raise('%s', CASE WHEN NOT $3 THEN 'unrecognized configuration parameter "' || $2 || '"' END)::text)`, sqlstate.UndefinedObject)},
	},

	"current_schemas":        {{Parameters: []ir.Kind{ir.Bool}, Body: `CASE WHEN $1 THEN ARRAY['pg_catalog', 'public'] WHEN NOT $1 THEN ARRAY['public'] END`}},
	"pg_is_in_recovery":      {{Body: `false`}},
	"pg_my_temp_schema":      {{Body: `0::oid`}},
	"pg_advisory_unlock_all": {{Body: `''::text`}}, // no lock can be taken

	"has_table_privilege":      privilege(`'select'`, "regclass"),
	"has_any_column_privilege": privilege(`'select'`, "regclass"),
	"has_schema_privilege":     privilege(`'usage'`, "regnamespace"),
	"has_database_privilege":   privilege(`'connect'`, ""),
	"has_column_privilege": {
		{Parameters: []ir.Kind{ir.Unknown, ir.Unknown, ir.Text}, Body: `has_table_privilege($1, $3)`},
		{Parameters: []ir.Kind{ir.Unknown, ir.Unknown, ir.Unknown, ir.Text}, Body: `has_table_privilege($2, $4)`},
	},

	// The sizes of files are not known here.
	"pg_table_size":          unknown("bigint", 0, ir.Unknown),
	"pg_total_relation_size": unknown("bigint", 0, ir.Unknown),
	"pg_relation_size":       unknown("bigint", 1, ir.Unknown, ir.Text),
	"pg_database_size":       unknown("bigint", 0, ir.Unknown),
	"pg_tablespace_size":     unknown("bigint", 0, ir.Unknown),

	// These describe what asapd does not have.
	"pg_indexes_size":                    {{Parameters: []ir.Kind{ir.Unknown}, Body: `0::bigint`}},
	"pg_relation_is_publishable":         ofOID(`false`),
	"obj_description":                    unknown("text", 1, ir.Unknown, ir.Text),
	"shobj_description":                  unknown("text", 0, ir.Unknown, ir.Text),
	"col_description":                    unknown("text", 0, ir.Unknown, ir.Int64),
	"pg_get_expr":                        unknown("text", 1, ir.Text, ir.Int64, ir.Bool),
	"pg_get_constraintdef":               unknown("text", 1, ir.Int64, ir.Bool),
	"pg_get_indexdef":                    unknown("text", 2, ir.Int64, ir.Int64, ir.Bool),
	"pg_get_viewdef":                     unknown("text", 1, ir.Unknown, ir.Unknown),
	"pg_get_ruledef":                     unknown("text", 1, ir.Int64, ir.Bool),
	"pg_get_triggerdef":                  unknown("text", 1, ir.Int64, ir.Bool),
	"pg_get_partkeydef":                  unknown("text", 0, ir.Int64),
	"pg_get_serial_sequence":             unknown("text", 0, ir.Text, ir.Text),
	"pg_get_statisticsobjdef_columns":    unknown("text", 0, ir.Int64),
	"pg_get_function_sqlbody":            unknown("text", 0, ir.Int64),
	"pg_get_functiondef":                 unknown("text", 0, ir.Int64),
	"pg_get_function_result":             unknown("text", 0, ir.Int64),
	"pg_get_function_arguments":          unknown("text", 0, ir.Int64),
	"pg_get_function_identity_arguments": unknown("text", 0, ir.Int64),
	"pg_conversion_is_visible":           unknown("boolean", 0, ir.Int64),
	"pg_operator_is_visible":             unknown("boolean", 0, ir.Int64),
	"pg_statistics_obj_is_visible":       unknown("boolean", 0, ir.Int64),
	"pg_ts_config_is_visible":            unknown("boolean", 0, ir.Int64),
	"pg_function_is_visible":             unknown("boolean", 0, ir.Int64),
}

func ofOID(body string) []Function { return []Function{{Parameters: byOID, Body: body}} }

func unknown(result string, optional int, parameters ...ir.Kind) []Function {
	return []Function{{Parameters: parameters, Optional: optional, Body: "NULL::" + result}}
}

// privilege defines a function of ([user,] object, privileges). Everyone has one privilege on every object that exists.
func privilege(granted, objectType string) []Function {
	var overloads []Function
	for _, object := range []int{1, 2} {
		exists := fmt.Sprintf("$%d IS NOT NULL", object)
		if objectType != "" {
			exists = fmt.Sprintf("$%d::%s::oid IS NOT NULL", object, objectType)
		}
		overloads = append(overloads, Function{
			Parameters: append(slices.Repeat([]ir.Kind{ir.Unknown}, object), ir.Text),
			Body:       fmt.Sprintf(`CASE WHEN %s THEN %s = ANY (string_to_array(replace(lower($%d), ' ', ''), ',')) END`, exists, granted, object+1),
		})
	}
	return overloads
}

// prettySize moves to the next unit at about ten of that.
func prettySize() string {
	body := `CASE WHEN abs($1) < 10240 THEN $1 || ' bytes'`
	for i, unit := range []string{"kB", "MB", "GB", "TB"} {
		size := int64(1) << (10 * (i + 1))
		body += fmt.Sprintf(` WHEN abs($1) < %d THEN round($1::numeric / %d) || ' %s'`, 10240*size-size/2, size, unit)
	}
	return body + fmt.Sprintf(` ELSE round($1::numeric / %d) || ' PB' END`, int64(1)<<50)
}

func typeName(otherwise string) string {
	var cases strings.Builder
	for _, t := range listedTypes() {
		fmt.Fprintf(&cases, "WHEN $1 = %d THEN '%s' ", t.OID, t.name)
	}
	return "CASE " + cases.String() + "WHEN $1 = 0 THEN '-' WHEN $1 IS NOT NULL THEN " + otherwise + " END"
}
