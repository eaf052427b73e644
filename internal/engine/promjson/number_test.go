package promjson

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func checkValue(t *testing.T, v float64) {
	t.Helper()
	format := byte('f')
	if size := math.Abs(v); size != 0 && (size < 1e-6 || size >= 1e21) {
		format = 'e'
	}
	if got, want := string(AppendValue([]byte("x"), v)), "x"+strconv.FormatFloat(v, format, -1, 64); got != want {
		t.Fatalf("%#x: got %s, want %s", math.Float64bits(v), got, want)
	}
}

func checkAround(t *testing.T, v float64) {
	t.Helper()
	for _, near := range []float64{v, -v, math.Nextafter(v, 0), math.Nextafter(v, math.Inf(1))} {
		checkValue(t, near)
	}
}

func TestValuesAreWrittenAsStrconvWritesThem(t *testing.T) {
	for _, v := range []float64{0, math.NaN(), math.Inf(1), math.MaxFloat64, math.SmallestNonzeroFloat64} {
		checkAround(t, v)
	}
	r := rand.New(rand.NewPCG(1, 2))
	for exponent := -24; exponent <= 72; exponent++ {
		checkAround(t, math.Ldexp(1, exponent))
		checkAround(t, math.Pow10(exponent))
		for range 3000 { // with few bits, a value may lie halfway between two decimals
			mantissa := r.Uint64() >> 11 & (math.MaxUint64 << r.IntN(53))
			checkValue(t, math.Ldexp(float64(mantissa|1<<52), exponent-52))
			checkValue(t, math.Ldexp(float64(r.Uint64()>>11|1<<52), exponent-52))
		}
	}
	for range 100_000 { // short decimals
		checkAround(t, float64(r.Uint64()>>r.IntN(64))/math.Pow10(r.IntN(23)))
	}
}

func FuzzValue(f *testing.F) {
	f.Add(0.3)
	f.Fuzz(checkAround)
}

func BenchmarkAppendValue(b *testing.B) {
	r, values := rand.New(rand.NewPCG(1, 1)), make([]float64, 4096)
	for i := range values {
		values[i] = math.Exp(3 * r.NormFloat64())
	}
	for name, write := range map[string]func([]byte, float64) []byte{
		"asapd":   AppendValue,
		"strconv": func(out []byte, v float64) []byte { return strconv.AppendFloat(out, v, 'f', -1, 64) },
	} {
		b.Run(name, func(b *testing.B) {
			out := make([]byte, 0, 64)
			for i := 0; b.Loop(); i++ {
				write(out, values[i%len(values)])
			}
		})
	}
}
