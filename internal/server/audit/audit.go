// Package audit keeps what came of comparing served answers with their reference, in both languages.
package audit

import (
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/ir"
)

// The results of an audit.
const (
	Equal     = "equal" // or within its bound
	Different = "different"
	Undecided = "undecided" // rounding, a tie or new data may explain it, or the reference could not say
)

// mostKept is how many queries have their last audit listed.
const mostKept = 100

// Log is safe for concurrent use.
type Log struct {
	results *prometheus.CounterVec
	shares  prometheus.Histogram

	mu     sync.Mutex
	counts status.AuditCounts
	last   []status.Audit // the newest first
}

// NewLog returns one that has no audits.
func NewLog() *Log {
	l := &Log{
		results: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "asapd_audits_total", Help: "Comparisons of served answers with their reference, by result.",
		}, []string{"result"}),
		shares: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "asapd_audit_error_share", Help: "The largest relative error in an audited estimate, as a share of the bound that it promised.",
			Buckets: []float64{0.1, 0.25, 0.5, 0.75, 1, 2},
		}),
	}
	for _, result := range []string{Equal, Different, Undecided} {
		l.results.WithLabelValues(result)
	}
	return l
}

// Register adds the log's metrics to a registry.
func (l *Log) Register(r prometheus.Registerer) { r.MustRegister(l.results, l.shares) }

// Record adds an audit of an answer that had promised a guarantee.
func (l *Log) Record(a status.Audit, promised ir.Guarantee) {
	a.Promised = promised.String()
	l.results.WithLabelValues(a.Result).Inc()
	if promised.Kind == ir.RelativeError && a.ErrorSeen != nil {
		l.shares.Observe(*a.ErrorSeen / promised.Epsilon)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch a.Result {
	case Equal:
		l.counts.Equal++
	case Different:
		l.counts.Different++
	default:
		l.counts.Undecided++
	}
	others := slices.DeleteFunc(l.last, func(old status.Audit) bool { return old.Query == a.Query })
	l.last = slices.Insert(others[:min(len(others), mostKept-1)], 0, a)
}

// Describe adds the audits to a status.
func (l *Log) Describe(all *status.Status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	all.AuditCounts = l.counts
	all.Audits = slices.Clone(l.last)
}
