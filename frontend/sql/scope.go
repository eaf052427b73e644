package sql

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

type column struct {
	name string
	expr ir.Expr
}

// relation is a name that can qualify a column.
type relation struct {
	schema  string // if FROM names one, and gives no alias
	name    string
	columns []column
	labels  ir.Expr // a metric's label set, which answers for the names that are no column
	scalar  ir.Expr // the one column of a function, which its name stands for too
}

// namespace is the names that a FROM item makes visible.
type namespace struct {
	relations []relation
	columns   []column // those that need no qualifier, in the order of *
}

func (n namespace) plus(other namespace, at position) namespace {
	for _, r := range other.relations {
		if r.name != "" && slices.ContainsFunc(n.relations, func(own relation) bool { return own.name == r.name }) {
			at.fail(sqlstate.DuplicateAlias, "table name %q specified more than once", r.name)
		}
	}
	return namespace{slices.Concat(n.relations, other.relations), slices.Concat(n.columns, other.columns)}
}

// scope is the names of one level of a query. Those that it lacks are looked for in its parent.
type scope struct {
	namespace
	parent *scope
	block  *block
	ctes   map[string]*result // a nil entry is one of WITH RECURSIVE that is not defined yet
}

func (s *scope) chain(yield func(*scope) bool) {
	for s != nil && yield(s) {
		s = s.parent
	}
}

func exactly(a, b string) bool { return a == b }

// spellings are the ways in which a name may match, in order. PostgreSQL has only the first, but the
// headers of files are often capitalized, and the second applies only where it would report an error.
var spellings = []func(a, b string) bool{exactly, strings.EqualFold}

func findColumn(columns []column, name string, same func(a, b string) bool, at position) ir.Expr {
	var found ir.Expr
	for _, c := range columns {
		if same(c.name, name) {
			if found != nil {
				at.fail(sqlstate.AmbiguousColumn, "column reference %q is ambiguous", name)
			}
			found = c.expr
		}
	}
	return found
}

func columnNames(columns []column) []string {
	out := make([]string, len(columns))
	for i, c := range columns {
		out[i] = c.name
	}
	return out
}

// qualifiers returns the ways in which a column may name the relation.
func (r relation) qualifiers() []string {
	if r.schema != "" {
		return []string{r.name, r.schema + "." + r.name}
	}
	return []string{r.name, "public." + r.name, "pg_catalog." + r.name}
}

// qualified returns a scope that holds only the relation that the qualifier of a column names.
func (s *scope) qualified(qualifier []string, at position) *scope {
	name := strings.Join(qualifier, ".")
	var known []string
	for _, same := range spellings {
		for level := range s.chain {
			for _, r := range level.relations {
				if slices.ContainsFunc(r.qualifiers(), func(own string) bool { return same(own, name) }) {
					return &scope{namespace: namespace{[]relation{r}, r.columns}, block: level.block}
				}
				known = append(known, r.name)
			}
		}
	}
	at.fail(sqlstate.UndefinedTable, "missing FROM-clause entry for table %q%s", name, suggestion(name, known))
	return nil
}

func isStar(ref *pg.ColumnRef) bool {
	return ref != nil && ref.Fields[len(ref.Fields)-1].GetAStar() != nil
}

// expandStar returns the columns of * or t.*.
func (b *binder) expandStar(ref *pg.ColumnRef, s *scope) []column {
	at := position(ref.Location)
	if path := names(ref.Fields); len(path) > 1 {
		s = s.qualified(path[:len(path)-1], at)
	} else if len(s.relations)+len(s.columns) == 0 {
		at.fail(sqlstate.SyntaxError, "SELECT * with no tables specified is not valid")
	}
	for _, c := range s.columns {
		b.noteUse(c.expr, use{c.name, at, s.block})
	}
	return s.columns
}

func (b *binder) noteUse(e ir.Expr, u use) ir.Expr {
	for _, c := range e.Columns() {
		b.uses[c] = u
	}
	return e
}

func (b *binder) columnRef(ref *pg.ColumnRef, s *scope) ir.Expr {
	at, path := position(ref.Location), names(ref.Fields)
	if isStar(ref) {
		at.unsupported("a whole row as a value")
	}
	name, written := path[len(path)-1], strings.Join(path, ".")
	if len(path) > 1 {
		s = s.qualified(path[:len(path)-1], at)
	}
	for _, same := range spellings {
		for level := range s.chain {
			if e := findColumn(level.columns, name, same, at); e != nil {
				return b.noteUse(e, use{written, at, level.block})
			}
		}
	}
	var known []string
	for level := range s.chain {
		for _, r := range level.relations {
			if r.name == written && r.scalar != nil {
				return b.noteUse(r.scalar, use{written, at, level.block})
			}
		}
		known = append(known, columnNames(level.columns)...)
	}
	// A metric may gain a label at any time, so any name that is not a likely typo is one.
	if _, typo := nearest(name, known); !typo {
		for level := range s.chain {
			if e := findColumn(level.labelColumns(name), name, exactly, at); e != nil {
				return b.noteUse(e, use{written, at, level.block})
			}
		}
	}
	at.fail(sqlstate.UndefinedColumn, "column %q does not exist%s", written, suggestion(name, known))
	return nil
}

func (n namespace) labelColumns(name string) []column {
	var columns []column
	for _, r := range n.relations {
		if r.labels != nil {
			columns = append(columns, column{name, ir.Label(r.labels, name)})
		}
	}
	return columns
}
