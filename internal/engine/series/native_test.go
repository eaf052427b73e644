package series

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/testkit/synth"
	"github.com/asapd/asapd/ir"
)

type heldSeries []samples.Series

func (h heldSeries) Select(context.Context, *ir.Scan, int64, int64) ([]samples.Series, error) {
	return h, nil
}

func BenchmarkQuantileOfNativeHistograms(b *testing.B) {
	const pods, chunks, perChunk, interval = 50, 10, 120, 15_000
	var held heldSeries
	for pod := range pods {
		s := samples.Series{Labels: labelset.Empty.With("pod", fmt.Sprint(pod))}
		l := synth.NewLatencies(uint64(pod), 3)
		for chunk := range chunks {
			var m samples.Mixed
			for i := range perChunk {
				l.Observe(40)
				m.Add(int64(chunk*perChunk+i)*interval, 0, l.Exponential())
			}
			var err error
			if s.Chunks, err = samples.AppendChunks(s.Chunks, m); err != nil {
				b.Fatal(err)
			}
		}
		held = append(held, s)
	}
	lowered, err := promql.Lower(`histogram_quantile(0.99, sum(rate(latency[5m])))`, promql.Options{})
	if err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		e := NewEvaluator(Env{Semantics: Semantics{Lookback: 5 * time.Minute}, Raw: held})
		if _, err := e.Vector(b.Context(), lowered.Root, NewGrid(0, chunks*perChunk*interval, 2*interval)); err != nil {
			b.Fatal(err)
		}
	}
}
