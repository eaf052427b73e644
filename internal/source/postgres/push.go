package postgres

import (
	"cmp"
	"slices"
	"time"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// pushed are the functions whose spelling PostgreSQL reads with the IR's meaning, whatever their types.
var pushed = []*ir.Function{
	ir.And, ir.Or, ir.Not, ir.Eq, ir.Ne, ir.Lt, ir.Le, ir.Gt, ir.Ge, ir.Distinct, ir.NotDistinct, ir.In, ir.IsNull, ir.IsNotNull, ir.Like,
	ir.Case, ir.Coalesce, ir.NullIf, ir.Greatest, ir.Least, ir.Cast, ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Neg, ir.Abs, ir.Floor, ir.Ceil,
	ir.DateBin, ir.JSONGet, ir.JSONGetText,
}

// pushedAggregates are the aggregates that PostgreSQL computes for each piece. All roll up.
var pushedAggregates = []*ir.AggregateFunction{ir.Count, ir.Sum, ir.Min, ir.Max, ir.BoolAnd, ir.BoolOr}

// canPush reports whether PostgreSQL gives an expression's spelling the value that asapd gives the expression.
func (t *Table) canPush(e ir.Expr) bool {
	return !ir.Contains(e, func(e ir.Expr) bool {
		if ref, isColumn := e.(*ir.Ref); isColumn {
			return t.understands(ref.Index) == unknown
		}
		call, isCall := e.(*ir.Call)
		switch {
		case e.Type().Kind == ir.Array || e.Type().Kind == ir.OID:
			return true
		case !isCall:
			return e.Traits().Has(ir.Parametric)
		case call.Fn == ir.JSONGet || call.Fn == ir.JSONGetText:
			return call.Args[0].Type().Kind != ir.JSON || call.Args[1].Type().Kind != ir.Text
		case call.Fn == ir.Cast: // the IR has casts that SQL cannot write
			from, to := call.Args[0].Type().Kind, call.Type().Kind
			return !to.IsNumeric() || !from.IsNumeric() && from != ir.Text
		}
		return !slices.Contains(pushed, call.Fn) || whyCallDiffers(call, t.isBytewise()) != ""
	})
}

func (t *Table) isBytewise() bool {
	return !slices.ContainsFunc(t.relation.columns, func(c column) bool { return !c.Bytewise })
}

func (t *Table) terms() []string {
	var terms []string
	for _, c := range t.relation.columns {
		terms = append(terms, c.term())
	}
	return terms
}

// spell writes an expression over the table's columns, if it can be pushed.
func (t *Table) spell(e ir.Expr) (string, bool) {
	if !t.canPush(e) {
		return "", false
	}
	text, err := sql.SpellExpr(e, t.terms())
	return text, err == nil
}

func (t *Table) spellMeasure(m ir.Measure) (string, bool) {
	pushable := slices.Contains(pushedAggregates, m.Fn) && m.Fn.RollUp != nil && !m.Distinct && whyMeasureDiffers(m, t.isBytewise()) == ""
	if !pushable || slices.ContainsFunc(m.Exprs(), func(e ir.Expr) bool { return !t.canPush(e) }) {
		return "", false
	}
	text, err := sql.SpellMeasure(m, t.terms())
	return text, err == nil
}

// Rows implements [remote.Table]. The conditions that PostgreSQL applies are applied here again, with the others.
func (t *Table) Rows(p *remote.Pusher, s remote.Selection, _ *ir.Limit) ir.Node {
	r := t.request(s.Where)
	sent := make([]ir.Expr, len(t.schema.Columns))
	for _, c := range ir.ColumnsOf(slices.Concat(s.Where, s.Columns)...) {
		sent[c] = r.addColumn(c)
	}
	return ir.Select(ir.Where(p.Scan(t, r, r), ir.SubstituteAll(s.Where, sent)...), ir.SubstituteAll(s.Columns, sent)...)
}

// Aggregate implements [remote.Table]. PostgreSQL finds the groups of each piece, and they are rolled up here.
func (t *Table) Aggregate(p *remote.Pusher, n *ir.Aggregate, s remote.Selection) ir.Node {
	r := t.request(s.Where)
	if len(r.where) < len(s.Where) || len(n.Sets) > 0 || len(n.Schema()) == 0 {
		return nil
	}
	outer := ir.Aggregate{}
	for _, key := range n.Keys {
		text, ok := t.spell(key)
		if !ok || key.Type().Kind == ir.JSON {
			return nil
		}
		outer.Keys = append(outer.Keys, r.add(text, key.Type()))
	}
	r.keys = len(n.Keys)
	columns := slices.Clone(n.Schema().Refs()[:len(n.Keys)])
	for _, m := range n.Measures {
		parts := remote.PartsOf(m)
		var results []ir.Expr
		for _, part := range parts.Measures {
			text, ok := t.spellMeasure(part)
			if !ok {
				return nil
			}
			var result ir.Expr = ir.NewRef(len(n.Keys)+len(outer.Measures), part.Type)
			if part.Fn.Counts { // there may be no piece
				result = ir.NewCall(ir.Coalesce, part.Type, result, ir.NewConst(ir.IntValue(0)))
			}
			results = append(results, result)
			outer.Measures = append(outer.Measures, ir.Measure{Fn: part.Fn.RollUp, Type: part.Type, Args: []ir.Expr{r.add(text, part.Type)}})
		}
		columns = append(columns, parts.Finish(results))
	}
	outer.Input = p.Scan(t, r, r)
	return ir.Select(outer.Build(), columns...)
}

// RowsRead returns about how many rows of the table meet a condition without parameters, going by their times.
func (t *Table) RowsRead(where ir.Expr) float64 {
	if t.ledger == nil {
		return cmp.Or(t.schema.Stats.Rows, t.knownRows(), ir.DefaultRows)
	}
	return float64(t.ledger.rowsIn(t.timesOf([]ir.Expr{where})))
}

// EndsBefore reports whether all rows that meet a condition without parameters are older than a time.
func (t *Table) EndsBefore(where ir.Expr, limit time.Time) bool {
	times := t.timesOf([]ir.Expr{where})
	return times.Intersect(remote.Between(limit.UnixMicro(), remote.Unbounded)).IsEmpty() && !times.Null
}
