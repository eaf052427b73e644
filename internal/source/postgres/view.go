package postgres

import (
	"errors"

	"github.com/asapd/asapd/ir"
)

// What it takes to have PostgreSQL hold a state itself.

// overTable returns what makes an expression over a scan's columns one over its table's.
func overTable(scan *ir.Scan) func(ir.Expr) ir.Expr {
	return func(e ir.Expr) ir.Expr { return ir.Remap(e, func(c int) int { return scan.Columns[c] }) }
}

// Computes reports whether PostgreSQL can compute a measure over a scan of the table, in a form that merges.
func (t *Table) Computes(scan *ir.Scan, m ir.Measure) bool {
	_, ok := t.spellMeasure(m.Map(overTable(scan)))
	return ok
}

// Query returns the SELECT of an aggregate over a scan of the table. PostgreSQL must compute each of its measures.
func (t *Table) Query(def *ir.Aggregate) (string, error) {
	scan := def.Input.(*ir.Scan)
	unspellable := errors.New("one of its keys or conditions cannot be written for PostgreSQL")
	r := &request{table: t}
	for _, condition := range ir.Conjuncts(scan.Where) {
		text, ok := t.spell(condition)
		if !ok {
			return "", unspellable
		}
		r.where = append(r.where, "("+text+")")
	}
	for _, key := range def.Keys {
		text, ok := t.spell(overTable(scan)(key))
		if !ok {
			return "", unspellable
		}
		r.columns = append(r.columns, text)
	}
	r.keys = len(def.Keys)
	for _, m := range def.Measures {
		text, _ := t.spellMeasure(m.Map(overTable(scan)))
		r.columns = append(r.columns, text)
	}
	return r.text(r.where), nil
}
