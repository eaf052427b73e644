package kernel

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// What these functions give is checked against PostgreSQL in internal/e2e/sqltest.

func awkwardValue(r *rand.Rand, kind ir.Kind) ir.Value {
	v := ir.Value{Type: kind.Type()}
	switch kind {
	case ir.Int32:
		v.Int = []int64{0, 1, -1, math.MinInt32, math.MaxInt32}[r.IntN(5)]
	case ir.Int64:
		v.Int = []int64{0, 1, -1, 3, 1 << 40, math.MinInt64, math.MaxInt64}[r.IntN(7)]
	case ir.Float64:
		v.Float = []float64{0, -1.5, 1, 1e308, 5e-324, math.NaN(), math.Inf(-1)}[r.IntN(7)]
	case ir.Decimal:
		v = ir.DecimalValue(ir.DecimalType(18, 3), big.NewInt([]int64{0, -1500, 999999999999999999}[r.IntN(3)]))
	case ir.Text:
		texts := []string{"", "é", "\xff", `\`, "(", "a*", "day", "epoch", "UTC", "g", `"`, "FM", "YYYYMMDDth", "TZH", "9,999.0", "[1]", "20240101"}
		v.Text = texts[r.IntN(len(texts))]
	case ir.JSON:
		v.Text = []string{"null", "[]", `{"é": [1e400]}`}[r.IntN(3)]
	case ir.Interval:
		v.Months, v.Days, v.Int = []int32{0, 0, 1, math.MinInt32}[r.IntN(4)], []int32{0, -1, math.MaxInt32}[r.IntN(3)], []int64{0, 1, -9e15}[r.IntN(3)]
	case ir.Date:
		v.Int = []int64{0, -2440588, 72328972}[r.IntN(3)]
	default:
		v.Int = []int64{0, -1, -2e17, 6e18}[r.IntN(4)]
	}
	return v
}

// Rules move a call freely if its traits say that it cannot fail, so the traits must be true.
func TestSQLFunctionsFailOnlyAsTheirTraitsSay(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, name := range ir.OverloadedNames() {
		fn := ir.FunctionNamed(name)
		if !Has(fn) {
			t.Fatalf("%s has no kernel", name)
		}
		for _, s := range fn.Signatures() {
			for range 300 {
				var args []ir.Expr
				for _, kind := range s.Args {
					args = append(args, ir.NewConst(awkwardValue(r, kind)))
				}
				result := s.Result.Type()
				if s.Result == ir.Decimal {
					result = ir.DecimalType(ir.MaxPrecision, 3)
				}
				if fn == ir.Extract {
					args[0], result = ir.NewConst(ir.TextValue("epoch")), ir.DecimalType(18, 6)
				}
				c := ir.NewCall(fn, result, args...)
				v, err := Evaluate(c)
				if err != nil && (!c.Traits().Has(ir.Raises|ir.Overflows) || sqlstate.Of(err, "") == "") {
					t.Fatalf("%s: %v", c, err)
				}
				if err == nil && v.Null && fn.Nulls == ir.NullIfAnyIs {
					t.Fatalf("%s is NULL", c)
				}
			}
		}
	}
}
