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
	Register(ir.EstimateContDown, estimateQuantile(summaries.ContinuousDown))
	Register(ir.EstimateDiscDown, estimateQuantile(summaries.DiscreteDown))
	Register(ir.FirstOf, pickValue(func(s *summaries.First, _ []*vector.Vector, _ int) (string, bool) { return s.Value() }))
	Register(ir.ModeOf, pickValue(func(s *summaries.Frequencies, args []*vector.Vector, i int) (string, bool) {
		return s.Mode(At[bool](args[1], i))
	}))
	Register(ir.PercentileOf, pickValue(func(s *summaries.Frequencies, args []*vector.Vector, i int) (string, bool) {
		return s.Percentile(At[float64](args[2], i), At[bool](args[1], i))
	}))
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

// pickValue makes the kernel of a function that gives one of the values in a summary, its first argument, or NULL.
func pickValue[S summaries.Summary](pick func(s S, args []*vector.Vector, i int) (encoded string, ok bool)) Builder {
	return func(c *ir.Call) (Func, error) {
		decode := remembering(decodeSummary[S])
		return func(out *vector.Vector, args []*vector.Vector, n int) error {
			out.SetAllNull(vector.KindOfType(c.Type()), n)
			for i := range n {
				if args[0].IsNull(i) {
					continue
				}
				s, err := decode(At[string](args[0], i))
				if err != nil {
					return err
				}
				if encoded, ok := pick(s, args, i); ok {
					_, err = out.SetEncoded(i, encoded)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}, nil
	}
}
