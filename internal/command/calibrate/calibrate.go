package calibrate

import (
	"context"
	"math"
	"time"

	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/stage3"
)

// Result is fitted costs, and how well they predict the runs that they were fitted to.
type Result struct {
	Costs stage3.Costs
	Runs  int
	// Typical and Worst are the factors by which a prediction misses: their geometric mean, and the largest.
	Typical, Worst float64
}

// Run measures and fits. Without an upstream, Prometheus's engine in this process stands in for one.
// A real upstream is only read: a few of its smaller metrics, over the last hour.
func Run(ctx context.Context, upstream *prom.Client) (r Result, err error) {
	c := &calibration{}
	if err := c.tables(ctx); err != nil {
		return r, err
	}
	if err := c.metrics(ctx, upstream); err != nil {
		return r, err
	}
	if r.Costs, err = stage3.Fit(stage3.DefaultCosts, c.runs); err != nil {
		return r, err
	}
	var sum, worst float64
	for _, run := range c.runs {
		miss := math.Abs(math.Log(run.Predict(r.Costs) / run.Seconds))
		sum, worst = sum+miss, max(worst, miss)
	}
	r.Runs, r.Typical, r.Worst = len(c.runs), math.Exp(sum/float64(len(c.runs))), math.Exp(worst)
	return r, nil
}

type calibration struct{ runs []stage3.Run }

// measure records the best of a few timings, since noise only adds.
func (c *calibration) measure(model stage3.Model, predict func(*stage3.Model) float64, do func() error) error {
	const repeats, enough = 3, 300 * time.Millisecond
	best, began := time.Duration(math.MaxInt64), time.Now()
	for i := 0; i < repeats && time.Since(began) < enough; i++ {
		start := time.Now()
		if err := do(); err != nil {
			return err
		}
		best = min(best, time.Since(start))
	}
	c.runs = append(c.runs, stage3.Run{Seconds: max(best, time.Microsecond).Seconds(), Predict: func(costs stage3.Costs) float64 {
		priced := model
		priced.Costs = costs
		return predict(&priced)
	}})
	return nil
}
