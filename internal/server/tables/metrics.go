package tables

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/asapd/asapd/internal/server/status"
)

func newAnswerTimes() *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "asapd_sql_answer_duration_seconds", Help: "Time to answer a SQL query, by where the answer came from.",
		Buckets: prometheus.ExponentialBuckets(time.Millisecond.Seconds()/4, 4, 10),
	}, []string{"source"})
}

// CountAnswer records how long an answer from a source took. The service counts those that it gives itself.
func (s *Service) CountAnswer(source string, took time.Duration) {
	s.answerTimes.WithLabelValues(source).Observe(took.Seconds())
}

// Register adds the service's metrics to a registry.
func (s *Service) Register(r prometheus.Registerer) {
	r.MustRegister(s.answerTimes)
	gauge := func(name, help string, of func(status.State) float64) {
		r.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() (sum float64) {
			var all status.Status
			s.Describe(&all)
			for _, state := range all.States {
				sum += of(state)
			}
			return sum
		}))
	}
	gauge("asapd_table_states", "States of tables in the plan.", func(status.State) float64 { return 1 })
	gauge("asapd_table_state_bytes", "Memory that the states of tables hold.", func(s status.State) float64 { return float64(s.Bytes) })
	gauge("asapd_faulty_table_states", "States of tables that are evicted or cannot be built.", func(s status.State) float64 {
		if s.Fault != "" {
			return 1
		}
		return 0
	})
}
