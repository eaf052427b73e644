package summaries

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"github.com/DataDog/sketches-go/ddsketch"

	"github.com/asapd/asapd/ir"
)

var distributions = map[string]func(r *rand.Rand) func() float64{
	"uniform":    func(r *rand.Rand) func() float64 { return r.Float64 },
	"log-normal": func(r *rand.Rand) func() float64 { return func() float64 { return math.Exp(3 * r.NormFloat64()) } },
	"constant":   func(*rand.Rand) func() float64 { return func() float64 { return 42.5 } },
	"signed": func(r *rand.Rand) func() float64 {
		return func() float64 { return math.Round(1000*r.NormFloat64()) / 8 }
	},
	"huge": func(r *rand.Rand) func() float64 {
		return func() float64 { return math.Ldexp(1+r.Float64(), r.IntN(2044)-1022) }
	},
	"ascending": func(*rand.Rand) func() float64 {
		x := 0.0
		return func() float64 { x++; return x }
	},
	"Zipf": func(r *rand.Rand) func() float64 {
		z := rand.NewZipf(r, 1.2, 1, 1e6)
		return func() float64 { return float64(z.Uint64()) }
	},
}

func must[T Summary](s T, err error) T {
	if err != nil {
		panic(err)
	}
	return s
}

func encoded(t testing.TB, s Summary) []byte {
	t.Helper()
	data, err := s.AppendBinary(nil)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// throughBytes merges parts one by one, each after a round trip, and gives the whole after one too.
func throughBytes[T Summary](t *testing.T, parts []T) T {
	t.Helper()
	whole := must(Decode(encoded(t, parts[0])))
	for _, part := range parts[1:] {
		if err := whole.Merge(must(Decode(encoded(t, part)))); err != nil {
			t.Fatal(err)
		}
	}
	return must(Decode(encoded(t, whole))).(T)
}

// eachSample visits merged summaries of many sizes, each with its values in order.
func eachSample(t *testing.T, sketch ir.Sketch, visit func(name string, q Quantiles, sorted []float64)) {
	t.Helper()
	for name, distribution := range distributions {
		for seed := range uint64(40) {
			r := rand.New(rand.NewPCG(seed, 1))
			next, parts := distribution(r), make([]Quantiles, 1+r.IntN(12))
			for i := range parts {
				parts[i] = must(NewQuantiles(sketch))
			}
			all := make([]float64, 1+r.IntN([]int{10, 300, 30_000}[seed%3]))
			groups := make([]int32, len(all))
			for i := range all {
				all[i], groups[i] = next(), int32(r.IntN(len(parts)))
			}
			AddNumbers(parts, groups, all)
			slices.Sort(all)
			whole := throughBytes(t, parts)
			if whole.Count() != float64(len(all)) {
				t.Fatalf("%s: counts %v of %d values", name, whole.Count(), len(all))
			}
			visit(name, whole, all)
		}
	}
}

var fractions = []float64{0, 0.01, 0.25, 0.5, 0.9, 0.99, 0.999, 1}

func exactQuantile(sorted []float64, fraction float64, rule Interpolation) float64 {
	if rule == Discrete {
		return sorted[sort.Search(len(sorted), func(i int) bool { return float64(i+1) >= fraction*float64(len(sorted)) })]
	}
	at := fraction * float64(len(sorted)-1)
	low, high := sorted[int(math.Floor(at))], sorted[int(math.Ceil(at))]
	return low + (high-low)*(at-math.Floor(at))
}

func TestRelativeBounds(t *testing.T) {
	for _, sketch := range []ir.Sketch{{Family: ir.SortedValues}, {Family: ir.DDSketch, Epsilon: 0.01}, {Family: ir.DDSketch, Epsilon: 0.3}} {
		eachSample(t, sketch, func(name string, q Quantiles, sorted []float64) {
			for _, fraction := range fractions {
				for _, rule := range []Interpolation{PromQL, Continuous, Discrete} {
					want := exactQuantile(sorted, fraction, rule)
					got, err := q.Quantile(fraction, rule)
					if errors.Is(err, ErrAssumption) && name == "signed" && fraction == 0.5 && sketch.Epsilon > 0 {
						continue
					}
					if err != nil || !(math.Abs(got-want) <= (sketch.Epsilon+1e-12)*math.Abs(want)) {
						t.Fatalf("%v, %d %s values, fraction %v, rule %d: got %v, %v; want %v", sketch, len(sorted), name, fraction, rule, got, err, want)
					}
				}
			}
		})
	}
}

func TestRankBound(t *testing.T) {
	sketch, misses, trials := ir.Sketch{Family: ir.KLL, Epsilon: 0.02, Delta: 0.01}, 0, 0
	eachSample(t, sketch, func(_ string, q Quantiles, sorted []float64) {
		for _, fraction := range fractions {
			got, err := q.Quantile(fraction, Discrete)
			if trials++; err != nil || got < exactQuantile(sorted, max(0, fraction-sketch.Epsilon), Discrete) || got > exactQuantile(sorted, min(1, fraction+sketch.Epsilon), Discrete) {
				misses++
			}
		}
		if float64(q.Bytes()) > 2*ExpectedBytes(sketch, 1e9) {
			t.Fatalf("holds %d bytes", q.Bytes())
		}
	})
	if float64(misses) > sketch.Delta*float64(trials)/3 { // only a third of the samples are large enough to err
		t.Errorf("%d of %d ranks are off by more than epsilon", misses, trials)
	}
}

func TestDDSketchAgreesWithDataDogs(t *testing.T) {
	theirs, _ := ddsketch.NewDefaultDDSketch(0.01)
	ours, next := must(NewQuantiles(ir.Sketch{Family: ir.DDSketch, Epsilon: 0.01})), distributions["log-normal"](rand.New(rand.NewPCG(1, 2)))
	for range 100_001 {
		x := next()
		if ours.Add(x); theirs.Add(x) != nil {
			t.Fatal(x)
		}
	}
	for _, fraction := range fractions {
		want, _ := theirs.GetValueAtQuantile(fraction)
		if got, _ := ours.Quantile(fraction, Continuous); math.Abs(got/want-1) > 0.0203 {
			t.Errorf("fraction %v: got %v, want about %v", fraction, got, want)
		}
	}
}

func TestOddValues(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, sketch := range []ir.Sketch{{Family: ir.SortedValues}, {Family: ir.DDSketch, Epsilon: 0.01}, {Family: ir.KLL, Epsilon: 0.01, Delta: 0.01}} {
		q := must(NewQuantiles(sketch))
		if got, err := q.Quantile(0.5, PromQL); !math.IsNaN(got) || err != nil {
			t.Errorf("%v over nothing: %v, %v", sketch, got, err)
		}
		for range 200 {
			AddNumbers([]Quantiles{q}, make([]int32, 5), []float64{nan, -inf, 0, 8, inf})
		}
		for rule, want := range map[Interpolation][]float64{Discrete: {-inf, 0, 8, inf, nan}, PromQL: {nan, -inf, 0, 8, inf}} {
			for i, x := range want {
				got, err := throughBytes(t, []Quantiles{q}).Quantile(0.1+0.2*float64(i), rule)
				if errors.Is(err, ErrAssumption) && sketch.Family == ir.KLL && math.IsInf(x, 0) && rule == PromQL {
					continue
				}
				if err != nil || got != x && !(math.IsNaN(x) && math.IsNaN(got)) && !(math.Abs(got/x-1) <= 0.01) {
					t.Errorf("%v, rule %d, fifth %d: got %v, %v; want %v", sketch, rule, i, got, err, x)
				}
			}
		}
	}
}

func TestDDSketchStepsAside(t *testing.T) {
	for name, c := range map[string]struct {
		epsilon float64
		values  []float64
	}{"both signs": {0.01, []float64{-100, 100.5}}, "subnormal": {0.01, []float64{5e-324, 1}}, "too wide": {1e-4, []float64{1e-100, 1e100}}} {
		q := must(NewQuantiles(ir.Sketch{Family: ir.DDSketch, Epsilon: c.epsilon}))
		for range 100 {
			AddNumbers([]Quantiles{q}, []int32{0, 0}, c.values)
		}
		if got, err := throughBytes(t, []Quantiles{q, q}).Quantile(0.5, Continuous); !errors.Is(err, ErrAssumption) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, s := range []ir.Sketch{
		{Family: "x"}, {Family: ir.DDSketch}, {Family: ir.DDSketch, Epsilon: 1e-7}, {Family: ir.KLL, Epsilon: 0.1},
		{Family: ir.HyperLogLog, Epsilon: 1e-4, Delta: 0.01}, {Family: ir.DDSketch, Epsilon: math.NaN()},
	} {
		if _, err := New(s); err == nil {
			t.Errorf("%v is accepted", s)
		}
	}
	all := oneOfEach()
	for i, a := range all {
		if a.Merge(all[(i+1)%len(all)]) == nil {
			t.Errorf("%T merges with another family", a)
		}
		data := encoded(t, a)
		for cut := range data {
			if _, err := Decode(data[:cut]); err == nil {
				t.Fatalf("%T: the first %d of %d bytes decode", a, cut, len(data))
			}
		}
		if _, err := Decode(append([]byte{version + 1}, data[1:]...)); err == nil {
			t.Errorf("%T: a later version decodes", a)
		}
	}
}

func oneOfEach() []Summary {
	top := must(NewTopK(0.1))
	all := []Summary{top}
	for _, sketch := range []ir.Sketch{
		{Family: ir.SortedValues}, {Family: ir.DistinctSet}, {Family: ir.DDSketch, Epsilon: 0.1},
		{Family: ir.KLL, Epsilon: 0.2, Delta: 0.1}, {Family: ir.HyperLogLog, Epsilon: 0.2, Delta: 0.1},
	} {
		all = append(all, must(New(sketch)))
	}
	for i := range 200 {
		for _, s := range all {
			switch s := s.(type) {
			case Quantiles:
				s.Add(float64(i - 50))
			case Distinct:
				s.AddWord(uint64(i))
				s.AddText(string(rune('a' + i%26)))
			}
		}
		_ = top.Add(string(rune('a'+i%26)), 1) // the weight is valid
	}
	return all
}

func TestABoundOfMinusZeroIsCorrupt(t *testing.T) {
	for _, signByte := range []int{9, 17} {
		data := encoded(t, &values{all: []float64{1}})
		data[signByte] = 0x80
		if _, err := Decode(data); !errors.Is(err, errCorrupt) {
			t.Errorf("with byte %d set, got %v", signByte, err)
		}
	}
}

// FuzzDecode wants whatever decodes to be usable, and its encoding to decode too.
func FuzzDecode(f *testing.F) {
	for _, s := range oneOfEach() {
		f.Add(encoded(f, s))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := Decode(data)
		if err != nil {
			return
		}
		twin, err := Decode(encoded(t, s))
		if err != nil || !bytes.Equal(encoded(t, s)[:18], data[:18]) || s.Merge(twin) != nil {
			t.Fatalf("%T does not come back: %v", s, err)
		}
		switch s := s.(type) {
		case Quantiles:
			if _, err := s.Quantile(0.7, Continuous); err != nil && !errors.Is(err, ErrAssumption) {
				t.Fatal(err)
			}
		case Distinct:
			if s.Estimate() < 0 {
				t.Fatal("a negative count")
			}
		}
	})
}
