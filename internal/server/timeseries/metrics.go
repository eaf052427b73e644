package timeseries

import "github.com/prometheus/client_golang/prometheus"

type counters struct {
	withdrawals, evictions, saveFailures prometheus.Counter
	changes, serverChanges               prometheus.Counter
	fromSamples                          prometheus.Counter
}

func newCounters() counters {
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return counters{
		withdrawals:   counter("asapd_state_withdrawals_total", "States that were emptied because an audit found a difference."),
		changes:       counter("asapd_history_changes_total", "Blocks of time whose samples changed after they were sealed, and were read again."),
		serverChanges: counter("asapd_server_changes_total", "Times that all states were rebuilt because another replica took over."),
		fromSamples:   counter("asapd_answers_from_samples_total", "Answers that were computed wholly or in part from raw samples, rather than from cells."),
		evictions:     counter("asapd_state_evictions_total", "States that were dropped to stay within the memory budget."),
		saveFailures:  counter("asapd_save_failures_total", "Failed attempts to write the data directory."),
	}
}

// Register adds the maintainer's metrics to a registry.
func (s *Maintainer) Register(r prometheus.Registerer) {
	gauge := func(name, help string, of func(v *view) float64) {
		r.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			if v := s.view.Load(); v.plan != nil {
				return of(v)
			}
			return 0
		}))
	}
	r.MustRegister(s.counters.withdrawals, s.counters.evictions, s.counters.saveFailures, s.counters.changes, s.counters.serverChanges)
	r.MustRegister(s.counters.fromSamples)
	gauge("asapd_resting_states", "States that are fed seldom, since nobody asks for them.", func(v *view) float64 { return float64(len(v.resting)) })
	gauge("asapd_state_bytes", "Memory that the states and heads hold.", func(v *view) float64 { return float64(v.used) })
	gauge("asapd_rendered_bytes", "Memory that rendered answers hold.", func(v *view) float64 { return float64(v.routes.renderedBytes.Load()) })
	gauge("asapd_budget_bytes", "The memory budget.", func(v *view) float64 { return float64(v.plan.Budget) })
	gauge("asapd_states", "States in the plan.", func(v *view) float64 { return float64(len(v.plan.States)) })
	gauge("asapd_faulty_states", "States that are evicted or cannot be fed.", func(v *view) float64 { return float64(len(v.faults)) })
	gauge("asapd_feed_lag_seconds", "Time since the last feed cycle began.", func(v *view) float64 {
		if v.asOf.IsZero() {
			return 0
		}
		return s.Now().Sub(v.asOf).Seconds()
	})
	gauge("asapd_upstream_up", "Whether the last attempt to feed from the upstream worked.", func(v *view) float64 {
		if v.trouble != "" {
			return 0
		}
		return 1
	})
}
