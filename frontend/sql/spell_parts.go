package sql

import "github.com/asapd/asapd/ir"

// SpellExpr is [Spell] for an expression, given the SQL of each column that it may read.
func SpellExpr(e ir.Expr, columns []string) (string, error) {
	s := &speller{}
	text := s.bare(e, columns)
	return text, s.err
}

// SpellMeasure is [SpellExpr] for a measure.
func SpellMeasure(m ir.Measure, columns []string) (string, error) {
	s := &speller{}
	text := s.measure(m, columns)
	return text, s.err
}
