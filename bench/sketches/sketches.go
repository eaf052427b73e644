package sketches

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/apache/datasketches-go/common"
	"github.com/apache/datasketches-go/frequencies"
	"github.com/apache/datasketches-go/kll"
	"github.com/axiomhq/hyperloglog"

	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

const (
	values         = 2_000_000
	epsilon, delta = 0.01, 0.01
)

// contender is one sketch, to be given the values one at a time.
type contender struct {
	name   string
	add    func(x float64)
	encode func() ([]byte, error)
	off    func() (float64, error) // its error, of the kind that it bounds
	merge  func(other sketch) error
	sketch sketch
}

// sketch is what a contender holds, for another of its kind to merge.
type sketch struct {
	ours  summaries.Summary
	dd    *ddsketch.DDSketch
	ranks *kll.ItemsSketch[float64]
	hll   *hyperloglog.Sketch
	heavy *frequencies.ItemsSketch[string]
}

// contenders returns an empty sketch of each family, each followed by its peer.
func contenders(sorted []float64) (all []contender, err error) {
	ours, ourErr := ourContenders(sorted)
	theirs, theirErr := libraries(sorted)
	for i := range ours {
		all = append(all, ours[i], theirs[i])
	}
	heavy, err := heavyHitters(sorted)
	return append(all, heavy...), cmp.Or(ourErr, theirErr, err)
}

// timeMerges returns the time that it takes to merge one of a hundred parts of the data into the others.
func timeMerges(kind int, data []float64) (time.Duration, error) {
	parts := make([]contender, 100)
	for i := range parts {
		all, err := contenders(nil)
		if err != nil {
			return 0, err
		}
		parts[i] = all[kind]
		for _, x := range data[i*len(data)/len(parts) : (i+1)*len(data)/len(parts)] {
			parts[i].add(x)
		}
	}
	runtime.GC()
	start := time.Now()
	for i := 1; i < len(parts); i++ {
		if err := parts[0].merge(parts[i].sketch); err != nil {
			return 0, err
		}
	}
	return time.Since(start) / time.Duration(len(parts)-1), nil
}

// Run prints a table. All the sketches are sized for 1%, and see the same log-normal values.
func Run(ctx context.Context, _ string, out io.Writer) error {
	r, data := rand.New(rand.NewPCG(1, 1)), make([]float64, values)
	for i := range data {
		data[i] = math.Exp(2 * r.NormFloat64())
	}
	sorted := slices.Sorted(slices.Values(data))
	all, err := contenders(sorted)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "sketch of %d M values\tns a value\tµs a merge\tencoded bytes\tworst error\n", values/1_000_000)
	for kind, c := range all {
		start := time.Now()
		for _, x := range data {
			c.add(x)
		}
		took := time.Since(start)
		merge, mergeErr := timeMerges(kind, data)
		encoded, encodeErr := c.encode()
		off, err := c.off()
		if err := cmp.Or(mergeErr, encodeErr, err, ctx.Err()); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Fprintf(table, "%s\t%.1f\t%.1f\t%d\t%.2f%%\n", c.name, float64(took.Nanoseconds())/values, 1e6*merge.Seconds(), len(encoded), 100*off)
	}
	return table.Flush()
}

// worst returns the largest error of the percentiles, in value or in rank.
func worst(sorted []float64, byRank bool, quantile func(float64) (float64, error)) func() (float64, error) {
	return func() (most float64, err error) {
		for p := 1; p < 100; p++ {
			fraction := float64(p) / 100
			got, err := quantile(fraction)
			if err != nil {
				return 0, err
			}
			off := got/sorted[int(fraction*float64(len(sorted)-1))] - 1
			if rank, _ := slices.BinarySearch(sorted, got); byRank {
				off = float64(rank)/float64(len(sorted)) - fraction
			}
			most = max(most, math.Abs(off))
		}
		return most, nil
	}
}

func countError(sorted []float64, estimate func() float64) func() (float64, error) {
	return func() (float64, error) {
		return math.Abs(estimate()/float64(len(slices.Compact(slices.Clone(sorted)))) - 1), nil
	}
}

func ourContenders(sorted []float64) (all []contender, err error) {
	for _, family := range []ir.Sketch{
		{Family: ir.DDSketch, Epsilon: epsilon}, {Family: ir.KLL, Epsilon: epsilon, Delta: delta}, {Family: ir.HyperLogLog, Epsilon: epsilon, Delta: delta},
	} {
		s, err := summaries.New(family)
		if err != nil {
			return nil, err
		}
		c := contender{name: string(family.Family) + ", asapd", encode: func() ([]byte, error) { return s.AppendBinary(nil) }}
		c.merge, c.sketch.ours = func(other sketch) error { return s.Merge(other.ours) }, s
		switch s := s.(type) {
		case summaries.Quantiles:
			c.add, c.off = s.Add, worst(sorted, family.Family == ir.KLL, func(f float64) (float64, error) { return s.Quantile(f, summaries.Discrete) })
		case summaries.Distinct:
			c.add, c.off = func(x float64) { s.AddWord(math.Float64bits(x)) }, countError(sorted, func() float64 { return float64(s.Estimate()) })
		}
		all = append(all, c)
	}
	return all, nil
}

func libraries(sorted []float64) ([]contender, error) {
	const width, smallestLevel, precision = 270, 8, 17 // DataSketches' own sizing for 1% at 99%; our registers
	dd, ddErr := ddsketch.NewDefaultDDSketch(epsilon)
	ranks, kllErr := kll.NewKllItemsSketch[float64](width, smallestLevel, common.ItemSketchDoubleComparator(false), common.ItemSketchDoubleSerDe{})
	hll, hllErr := hyperloglog.NewSketch(precision, true)
	word := make([]byte, 8)
	return []contender{
		{
			"ddsketch, DataDog/sketches-go", func(x float64) { _ = dd.Add(x) }, // it refuses only NaN and infinities
			func() (b []byte, _ error) { dd.Encode(&b, false); return b, nil },
			worst(sorted, false, func(f float64) (float64, error) { return dd.GetValueAtQuantile(f) }),
			func(other sketch) error { return dd.MergeWith(other.dd) }, sketch{dd: dd},
		},
		{
			"kll, apache/datasketches-go", func(x float64) { ranks.Update(x) }, func() ([]byte, error) { return ranks.ToSlice() },
			worst(sorted, true, func(f float64) (float64, error) { return ranks.GetQuantile(f, true) }),
			func(other sketch) error { ranks.Merge(other.ranks); return nil }, sketch{ranks: ranks},
		},
		{
			"hyperloglog, axiomhq/hyperloglog", func(x float64) { hll.Insert(binary.LittleEndian.AppendUint64(word[:0], math.Float64bits(x))) },
			func() ([]byte, error) { return hll.MarshalBinary() }, countError(sorted, func() float64 { return float64(hll.Estimate()) }),
			func(other sketch) error { return hll.Merge(other.hll) }, sketch{hll: hll},
		},
	}, cmp.Or(ddErr, kllErr, hllErr)
}
