package ir

import "testing"

func TestColumnNamedByAnExpressionReadsAsOneOperand(t *testing.T) {
	z := NewRef(0, Int64.Type())
	for name, want := range map[string]string{
		"x + y":       "(x + y) > (x + y)",
		"sum(x + y)":  "sum(x + y) > sum(x + y)",
		"f(')') || y": "(f(')') || y) > (f(')') || y)",
	} {
		if got := FormatExpr(Predicate(Gt, z, z), []string{name}); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if got := FormatExpr(z, []string{name}); got != name {
			t.Errorf("alone, got %s, want %s", got, name)
		}
	}
}
