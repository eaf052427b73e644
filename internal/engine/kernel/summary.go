package kernel

import (
	"errors"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/summaries"
)

func init() {
	Register(ir.EstimateCont, estimateQuantile(summaries.Continuous))
	Register(ir.EstimateDisc, estimateQuantile(summaries.Discrete))
	Register(ir.EstimateQuantile, estimateQuantile(summaries.PromQL))
	Register(ir.EstimateDistinct, Fixed(Unary(func(encoded string) (int64, error) {
		s, err := decodeSummary[summaries.Distinct](encoded)
		if err != nil {
			return 0, err
		}
		return s.Estimate(), nil
	})))
}

func decodeSummary[S summaries.Summary](encoded string) (S, error) {
	decoded, err := summaries.Decode([]byte(encoded))
	s, ok := decoded.(S)
	if err == nil && !ok {
		err = errors.New("the summary's family cannot give this estimate")
	}
	return s, err
}

func estimateQuantile(rule summaries.Interpolation) Builder {
	return Fixed(Rows(func(args []*vector.Vector, i int) (float64, bool, error) {
		s, err := decodeSummary[summaries.Quantiles](At[string](args[0], i))
		if err != nil {
			return 0, false, err
		}
		x, err := s.Quantile(At[float64](args[1], i), rule)
		return x, s.Count() > 0 || rule == summaries.PromQL, err
	}))
}
