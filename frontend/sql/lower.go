package sql

import (
	"cmp"
	"strconv"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Options are what a query may refer to.
type Options struct {
	// Catalog holds the tables. Without one there are none.
	Catalog ir.Catalog
	// PromQL lowers the expression in promql('...', start, end, step). Without it, that is refused.
	PromQL func(expr string) (ir.Node, error)
	// Parameters are the types of $1, $2, ... One that is missing or [ir.Unknown] follows from its use.
	Parameters []ir.Type
	// Zone is the session's time zone, or nil for UTC. The plan names it wherever it matters.
	Zone *time.Location
	// Definition marks the text of a state's definition, which spells some operators as internal functions.
	Definition bool
}

// Lower turns one query into a plan. Its error is an [*Error].
func Lower(text string, opts Options) (q ir.Query, err error) {
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case *Error:
			fault.locate(text)
			err = fault
		default:
			panic(fault)
		}
	}()
	opts.Zone = cmp.Or(opts.Zone, time.UTC)
	tree := parse(text)
	q = lowerTree(tree, opts)
	if types, agree := parameterTypes(q.Root); !agree {
		// Each use of a placeholder chose its own type. The first decides for all.
		for i, given := range opts.Parameters[:min(len(types), len(opts.Parameters))] {
			if given.Kind != ir.Unknown {
				types[i] = given
			}
		}
		opts.Parameters = types
		q = lowerTree(tree, opts)
	}
	return q, nil
}

func lowerTree(tree *pg.SelectStmt, opts Options) ir.Query {
	b := &binder{opts: opts, uses: map[int]use{}, subqueries: map[int]*subquery{}}
	r := b.query(tree, &scope{})
	for _, c := range r.plan.Free() {
		b.uses[c].at.fail(sqlstate.InternalError, "lowering lost the column %q; please report this query", b.uses[c].name)
	}
	root := ir.Transform(r.plan.Node(), func(n ir.Node) ir.Node { return n.MapExprs(b.inZone) })
	return ir.Query{Root: root, Names: r.names}
}

func (b *binder) inZone(e ir.Expr) ir.Expr { return typing.InZone(e, b.opts.Zone) }

// Parameters returns the types of a plan's placeholders, $1 first. One that it does not read is [ir.Unknown].
func Parameters(root ir.Node) []ir.Type {
	types, _ := parameterTypes(root)
	return types
}

func parameterTypes(root ir.Node) (types []ir.Type, agree bool) {
	agree = true
	note := func(e ir.Expr) bool {
		if p, ok := e.(*ir.Param); ok {
			if n, err := strconv.Atoi(p.Name); err == nil && n > 0 {
				if types = append(types, make([]ir.Type, max(0, n-len(types)))...); types[n-1].Kind == ir.Unknown {
					types[n-1] = p.Type()
				}
				agree = agree && types[n-1] == p.Type()
			}
		}
		return false
	}
	ir.Walk(root, func(n ir.Node) {
		if n.OwnTraits().Has(ir.Parametric) {
			for _, e := range ir.ExprsOf(n) {
				ir.Contains(e, note)
			}
		}
	})
	return types, agree
}

// ParseValue reads a value of type t from PostgreSQL's text form, in UTC.
func ParseValue(text string, t ir.Type) (ir.Value, error) { return typing.Parse(text, t) }

// binder resolves the names and types of one query.
type binder struct {
	logical.Builder
	opts       Options
	uses       map[int]use       // for each column, where it was last named
	subqueries map[int]*subquery // by result column, those not yet joined to the plan that reads them
	inlined    []ir.Expr         // the arguments of the function whose body is being bound
	sublinks   int               // subqueries in expressions so far
	rounds     int               // of recursive queries so far
	sites      int               // calls of volatile functions so far
}

// use is a mention of a column.
type use struct {
	name  string
	at    position
	block *block // the SELECT that the column belongs to
}
