package kernel

import (
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func exactValue(t ir.Type, n *big.Int) ir.Value {
	if t.Kind == ir.Decimal {
		return ir.DecimalValue(t, n)
	}
	return ir.Value{Type: t, Int: n.Int64()}
}

func powerOfTen(n uint8) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

func holdsExactly(t ir.Type, n *big.Int) bool {
	if t.Kind == ir.Decimal {
		return n.CmpAbs(powerOfTen(t.Precision)) < 0
	}
	if n.Sign() < 0 {
		n = new(big.Int).Not(n)
	}
	return n.BitLen() < 16<<(t.Kind-ir.Int16)
}

// edgy returns a value of t near a power of two or ten, where overflows begin.
func edgy(r *rand.Rand, t ir.Type) *big.Int {
	for {
		n := new(big.Int).Lsh(big.NewInt(1), r.UintN(128))
		if r.IntN(2) == 0 {
			n = powerOfTen(uint8(r.IntN(39)))
		}
		n.Mul(n, big.NewInt([]int64{-5, -1, 1, 5}[r.IntN(4)])).Add(n, big.NewInt(r.Int64N(3)-1))
		if holdsExactly(t, n) {
			return n
		}
	}
}

func exactType(r *rand.Rand) ir.Type {
	if r.IntN(3) == 0 {
		return (ir.Int16 + ir.Kind(r.IntN(3))).Type()
	}
	precision := []int{3, 17, 18, 19, 20, 30, 38}[r.IntN(7)]
	return ir.DecimalType(precision, r.IntN(precision+1))
}

func checkExact(t *testing.T, e ir.Expr, want *big.Int) {
	t.Helper()
	got, err := Evaluate(e)
	if !holdsExactly(e.Type(), want) {
		if sqlstate.Of(err, "") != sqlstate.NumericValueOutOfRange {
			t.Fatalf("%s as %s: got %v, %v; want an overflow", e, e.Type(), got, err)
		}
	} else if err != nil || got != exactValue(e.Type(), want) {
		t.Fatalf("%s as %s: got %v, %v; want %v", e, e.Type(), got, err, want)
	}
}

func TestExactArithmeticAgreesWithBigIntegers(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 6000 {
		types := [3]ir.Type{exactType(r), exactType(r), exactType(r)}
		for i := range types {
			if types[i].Scale = 0; types[0].Kind != ir.Decimal || types[i].Kind != ir.Decimal {
				types[i] = types[0]
			}
		}
		a, b := edgy(r, types[0]), edgy(r, types[1])
		x, y := ir.NewConst(exactValue(types[0], a)), ir.NewConst(exactValue(types[1], b))
		checkExact(t, ir.NewCall(ir.Add, types[2], x, y), new(big.Int).Add(a, b))
		checkExact(t, ir.NewCall(ir.Sub, types[2], x, y), new(big.Int).Sub(a, b))
		checkExact(t, ir.NewCall(ir.Mul, types[2], x, y), new(big.Int).Mul(a, b))
		checkExact(t, ir.NewCall(ir.Neg, types[0], x), new(big.Int).Neg(a))
		if b.Sign() != 0 {
			checkExact(t, ir.NewCall(ir.Mod, types[2], x, y), new(big.Int).Rem(a, b))
		}
		if b.Sign() != 0 && types[0].Kind != ir.Decimal {
			checkExact(t, ir.NewCall(ir.Div, types[2], x, y), new(big.Int).Quo(a, b))
		}
	}
}

func TestExactCastsAgreeWithRationals(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 1))
	for range 6000 {
		from, to := exactType(r), exactType(r)
		n := edgy(r, from)
		x, value := ir.NewConst(exactValue(from, n)), new(big.Rat).SetFrac(n, powerOfTen(from.Scale))
		want, _ := new(big.Int).SetString(strings.Replace(value.FloatString(int(to.Scale)), ".", "", 1), 10)
		checkExact(t, ir.NewCast(x, to), want)
		nearest, _ := value.Float64()
		if got, err := Evaluate(ir.NewCast(x, ir.Float64.Type())); err != nil || got.Float != nearest {
			t.Fatalf("%s as a double: got %v, %v; want %v", x, got, err, nearest)
		}
	}
}

func TestLikeAgreesWithRegexp(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 1))
	pieces := [][2]string{{"a", "a"}, {"b", "b"}, {"é", "é"}, {`\%`, "%"}, {"_", "."}, {"%", ".*"}, {"%", ".*"}}
	for range 10000 {
		var text, pattern, source string
		for range r.IntN(6) {
			p := pieces[r.IntN(len(pieces))]
			pattern, source = pattern+p[0], source+p[1]
		}
		for range r.IntN(6) {
			text += pieces[r.IntN(4)][1]
		}
		got, err := Evaluate(ir.Predicate(ir.Like, ir.NewConst(ir.TextValue(text)), ir.NewConst(ir.TextValue(pattern))))
		if want := regexp.MustCompile("^" + source + "$").MatchString(text); err != nil || got != ir.BoolValue(want) {
			t.Fatalf("%q LIKE %q: got %v, %v", text, pattern, got, err)
		}
	}
}

func column(e ir.Expr, v *vector.Vector) string {
	out, err := Compile(e).Run(&vector.Batch{Rows: v.Len(), Columns: []*vector.Vector{v}})
	if err != nil {
		return string(sqlstate.Of(err, "no code"))
	}
	var cells []string
	for i := range v.Len() {
		cells = append(cells, out[0].Value(i, e.Type()).String())
	}
	return strings.Join(cells, " ")
}

func TestLogicAndGuards(t *testing.T) {
	bigint, double := ir.Int64.Type(), ir.Float64.Type()
	n := func(i int64) ir.Expr { return ir.NewConst(ir.IntValue(i)) }
	f := func(x float64) ir.Expr { return ir.NewConst(ir.FloatValue(x)) }
	x, null, unknown := ir.NewRef(0, bigint), ir.NewConst(ir.NullValue(bigint)), ir.NewConst(ir.NullValue(ir.Bool.Type()))
	zero, ratio, xf := ir.Predicate(ir.Eq, x, n(0)), ir.NewCall(ir.Div, bigint, n(6), x), ir.NewCast(x, double)
	large := ir.Predicate(ir.Gt, ratio, n(2))
	input := vector.FromValues(bigint, ir.IntValue(0), ir.IntValue(2), ir.NullValue(bigint), ir.IntValue(3))
	for _, c := range []struct {
		e    ir.Expr
		want string
	}{
		{ratio, "22012"},
		{ir.NewCall(ir.Case, bigint, zero, n(-1), large, ratio, x), "-1 3 NULL 3"},
		{ir.NewCall(ir.Coalesce, bigint, ir.NewCall(ir.NullIf, bigint, x, n(2)), ratio, n(9)), "0 3 9 3"},
		{ir.AnyOf(zero, large), "true true NULL false"},
		{ir.AnyOf(unknown, zero, large), "true true NULL NULL"},
		{ir.AllOf(unknown, ir.Predicate(ir.Not, zero), large), "false NULL NULL false"},
		{ir.Predicate(ir.Distinct, x, n(2)), "true false true true"},
		{ir.Predicate(ir.In, x, n(2), null), "NULL true NULL NULL"},
		{ir.Predicate(ir.In, x, n(2), n(4), n(5), n(6), n(7), n(8), ir.NewCall(ir.Neg, bigint, x)), "true true NULL false"},
		{ir.Predicate(ir.In, x, n(2), n(4), n(5), n(6), n(7), n(8), null), "NULL true NULL NULL"},
		{ir.Predicate(ir.Lt, xf, f(math.NaN())), "true true NULL true"},
		{ir.Predicate(ir.Le, f(math.NaN()), xf), "false false NULL false"},
		{ir.NewCall(ir.Mul, double, xf, f(1e308)), "22003"},
		{ir.NewCall(ir.Div, double, f(1), xf), "22012"},
		{ir.NewCast(ir.NewCall(ir.Add, double, xf, f(0.5)), bigint), "0 2 NULL 4"},
		{ir.NewCast(ir.NewCall(ir.Add, double, xf, f(0.285)), ir.DecimalType(5, 2)), "0.29 2.29 NULL 3.29"},
	} {
		if got := column(c.e, input); got != c.want {
			t.Errorf("%s: got %s, want %s", c.e, got, c.want)
		}
	}
}

func TestDictionaryEntriesThatNoRowHasRaiseNothing(t *testing.T) {
	v := vector.Of("a%", "b", "", "a%")
	v.SetNull(2)
	pattern := ir.NewRef(0, ir.Text.Type())
	for _, unused := range []string{"c", `ends in \`} {
		v.Dict, v.Codes = vector.Of(unused, "b", "a%"), []int32{2, 1, 0, 2}
		if got := column(ir.Predicate(ir.Like, ir.NewConst(ir.TextValue("ab")), pattern), v); got != "true false NULL true" {
			t.Errorf("beside %q: got %s", unused, got)
		}
	}
}
