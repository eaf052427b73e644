package stage3

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/mat"
)

// Run is something that was timed, and what the model makes of it. Predict must be linear in the costs.
type Run struct {
	Seconds float64
	Predict func(Costs) float64
}

func (c *Costs) all() []*float64 {
	return []*float64{
		&c.UpstreamRequest, &c.UpstreamSeries, &c.UpstreamSample, &c.UpstreamPoint, &c.UpstreamWindow, &c.UpstreamOutput,
		&c.ReadSeries, &c.ReadSample, &c.Request, &c.Row, &c.Cell, &c.Sample, &c.Output, &c.TableValue, &c.TableRow, &c.SummaryByte,
	}
}

// Fit returns the costs that predict some runs best. It is a regression on the logarithms, by
// Gauss-Newton, so every run counts by its relative error and no cost turns negative. A cost that
// the runs say nothing about stays as it is in the prior, whose costs must be positive.
func Fit(prior Costs, runs []Run) (Costs, error) {
	const rounds, pull, damping = 60, 0.1, 0.5
	fitted := prior
	costs, priors := fitted.all(), prior.all()
	work := mat.NewDense(max(1, len(runs)), len(costs), nil) // the units of each kind in each run
	for j := range costs {
		var unit Costs
		*unit.all()[j] = 1
		for i, run := range runs {
			work.Set(i, j, run.Predict(unit))
		}
	}
	for range rounds {
		slopes, misses := mat.NewDense(len(runs)+len(costs), len(costs), nil), mat.NewVecDense(len(runs)+len(costs), nil)
		for i, run := range runs {
			var predicted float64
			for j, cost := range costs {
				predicted += work.At(i, j) * *cost
			}
			if !(predicted > 0 && run.Seconds > 0) {
				return prior, errors.New("a run took no time, or no work")
			}
			for j, cost := range costs {
				slopes.Set(i, j, work.At(i, j)**cost/predicted)
			}
			misses.SetVec(i, math.Log(run.Seconds/predicted))
		}
		for j, cost := range costs {
			slopes.Set(len(runs)+j, j, pull)
			misses.SetVec(len(runs)+j, pull*math.Log(*priors[j] / *cost))
		}
		var step mat.VecDense
		if err := step.SolveVec(slopes, misses); err != nil {
			return prior, err
		}
		for j, cost := range costs {
			*cost *= math.Exp(damping * min(1, max(-1, step.AtVec(j))))
		}
	}
	return fitted, nil
}
