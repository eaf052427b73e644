package typing

import (
	"testing"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

var (
	bigintColumn      = ir.NewRef(0, ir.Int64.Type())
	floatColumn       = ir.NewRef(1, ir.Float64.Type())
	priceColumn       = ir.NewRef(2, ir.DecimalType(12, 2))
	textColumn        = ir.NewRef(3, ir.Text.Type())
	dateColumn        = ir.NewRef(4, ir.Date.Type())
	timestampColumn   = ir.NewRef(5, ir.Timestamp.Type())
	timestamptzColumn = ir.NewRef(6, ir.TimestampTZ.Type())
	intervalColumn    = ir.NewRef(7, ir.Interval.Type())
)

// outcome is the name of an expression's type, or the code of its error. The tests want PostgreSQL's.
func outcome(e ir.Expr, err error) string {
	if err != nil {
		return string(sqlstate.Of(err, "no code"))
	}
	return Name(e.Type())
}

func TestOperators(t *testing.T) {
	for _, c := range []struct {
		left  ir.Expr
		op    string
		right ir.Expr
		want  string
	}{
		{bigintColumn, "/", bigintColumn, "bigint"},
		{bigintColumn, "+", priceColumn, "numeric"},
		{priceColumn, "/", bigintColumn, "numeric"},
		{priceColumn, "*", floatColumn, "double precision"},
		{bigintColumn, "+", Literal("1"), "bigint"},
		{bigintColumn, "+", Literal("1.5"), "22P02"},
		{bigintColumn, "=", textColumn, "42883"},
		{floatColumn, "%", floatColumn, "double precision"}, // which PostgreSQL lacks
		{textColumn, "||", bigintColumn, "text"},
		{dateColumn, "-", dateColumn, "integer"},
		{dateColumn, "+", intervalColumn, "timestamp without time zone"},
		{timestamptzColumn, "-", timestampColumn, "interval"},
		{timestampColumn, "+", timestampColumn, "42883"},
		{intervalColumn, "*", floatColumn, "interval"},
		{dateColumn, "<", timestamptzColumn, "boolean"},
	} {
		if got := outcome(Operator(c.op, c.left, c.right)); got != c.want {
			t.Errorf("%s %s %s: got %s, want %s", Name(c.left.Type()), c.op, Name(c.right.Type()), got, c.want)
		}
	}
}

func TestFunctionsChooseTheirOverload(t *testing.T) {
	for i, c := range []struct {
		name string
		args []ir.Expr
		want string
	}{
		{"abs", []ir.Expr{bigintColumn}, "bigint"},
		{"sqrt", []ir.Expr{bigintColumn}, "double precision"},
		{"sqrt", []ir.Expr{priceColumn}, "numeric"},
		{"round", []ir.Expr{priceColumn, Int(1)}, "numeric"},
		{"date_trunc", []ir.Expr{Literal("day"), timestampColumn}, "timestamp without time zone"},
		{"date_trunc", []ir.Expr{Literal("day"), dateColumn}, "timestamp with time zone"},
		{"lower", []ir.Expr{bigintColumn}, "42883"},
		{"lower", []ir.Expr{textColumn, textColumn}, "42883"},
	} {
		if got := outcome(Call(c.name, c.args...)); got != c.want {
			t.Errorf("case %d, %s: got %s, want %s", i, c.name, got, c.want)
		}
	}
}

func TestArmsTakeACommonType(t *testing.T) {
	for _, c := range []struct {
		first, second ir.Expr
		want          string
	}{
		{bigintColumn, priceColumn, "numeric"},
		{priceColumn, floatColumn, "double precision"},
		{dateColumn, timestamptzColumn, "timestamp with time zone"},
		{Null, dateColumn, "date"},
		{Literal("x"), bigintColumn, "22P02"},
		{bigintColumn, textColumn, "42804"},
	} {
		arms, err := Common("CASE", c.first, c.second)
		if err != nil {
			arms = []ir.Expr{nil}
		}
		for _, arm := range arms {
			if got := outcome(arm, err); got != c.want {
				t.Errorf("%s and %s: got %s, want %s", Name(c.first.Type()), Name(c.second.Type()), got, c.want)
			}
		}
	}
}

func TestANumberTakesTheFirstTypeThatHoldsIt(t *testing.T) {
	for literal, want := range map[string]string{
		"2147483647": "integer", "2147483648": "bigint", "9223372036854775808": "numeric", "1.0": "numeric", "1e3": "numeric",
	} {
		if got := outcome(Number(literal)); got != want {
			t.Errorf("%s: got %s, want %s", literal, got, want)
		}
	}
}
