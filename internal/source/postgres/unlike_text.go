package postgres

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/asapd/asapd/internal/pg/pgparse"
)

// What a query may name for asapd to answer it. None of these depends on a locale, or on a setting but the time zone.
var (
	alikeFunctions = strings.Fields(`
		count sum avg min max bool_and bool_or every percentile_cont percentile_disc mode first last
		variance var_samp var_pop stddev stddev_samp stddev_pop covar_samp covar_pop corr
		regr_slope regr_intercept regr_r2 regr_count regr_avgx regr_avgy regr_sxx regr_syy regr_sxy
		row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value
		abs sign round trunc floor ceil ceiling mod power pow sqrt exp ln log log10 width_bucket
		now date_trunc date_bin time_bucket extract date_part timezone to_timestamp make_interval
		length left right substr substring split_part starts_with replace concat concat_ws btrim ltrim rtrim`)
	alikeOperators = strings.Fields(`= <> < <= > >= + - * / % ^ || ~~ !~~ -> ->>`)
	alikeTypes     = strings.Fields(`bool int2 int4 int8 float4 float8 numeric text varchar date timestamp timestamptz interval jsonb`)
)

// whyTextDiffers returns what a query names that asapd might not read as the server does, or "".
// Lowering leaves no trace of some of it, such as current_user.
func whyTextDiffers(text string, overloaded []string) string {
	statements, err := pgparse.Parse(text)
	if err != nil {
		return err.Error()
	}
	for _, s := range statements {
		if why := whyTreeDiffers(s.ProtoReflect(), overloaded); why != "" {
			return why
		}
	}
	return ""
}

func whyTreeDiffers(tree protoreflect.Message, overloaded []string) string {
	why := whyNodeDiffers(tree.Interface(), overloaded)
	tree.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case why != "" || field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				why = cmp.Or(why, whyTreeDiffers(value.List().Get(i).Message(), overloaded))
			}
		default:
			why = whyTreeDiffers(value.Message(), overloaded)
		}
		return why == ""
	})
	return why
}

func whyNodeDiffers(node protoreflect.ProtoMessage, overloaded []string) string {
	switch n := node.(type) {
	case *pg.FuncCall:
		if nameOf(n.Funcname) == "to_timestamp" && len(n.Args) > 1 {
			return "it reads a time by a template"
		}
		return whyNameDiffers("function", nameOf(n.Funcname), alikeFunctions, overloaded)
	case *pg.A_Expr:
		if name := nameOf(n.Name); !strings.Contains(name, "BETWEEN") {
			return whyNameDiffers("operator", name, alikeOperators, overloaded)
		}
	case *pg.TypeName:
		return whyNameDiffers("type", nameOf(n.Names), alikeTypes, nil)
	case *pg.SQLValueFunction:
		if n.Op != pg.SQLValueFunctionOp_SVFOP_CURRENT_TIMESTAMP && n.Op != pg.SQLValueFunctionOp_SVFOP_CURRENT_DATE {
			return "it asks about the session"
		}
	case *pg.RangeVar:
		if !n.Inh || n.Catalogname != "" || strings.Contains(n.Schemaname+n.Relname, ".") {
			return "it names a table with ONLY, with its database, or with a dot"
		}
	case *pg.CollateClause:
		return "it names a collation"
	case *pg.WithClause:
		if n.Recursive {
			return "it is recursive"
		}
	}
	return ""
}

func whyNameDiffers(kind, name string, alike, overloaded []string) string {
	switch {
	case !slices.Contains(alike, name):
		return "asapd cannot prove that its " + kind + " " + name + " is PostgreSQL's"
	case slices.Contains(overloaded, name):
		return "the database has its own " + kind + " " + name
	}
	return ""
}

func nameOf(parts []*pg.Node) string {
	var words []string
	for _, p := range parts {
		words = append(words, p.GetString_().GetSval())
	}
	return strings.TrimPrefix(strings.Join(words, "."), "pg_catalog.")
}
