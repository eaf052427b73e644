package tables

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/server/audit"
	"github.com/asapd/asapd/internal/server/learn"
	"github.com/asapd/asapd/internal/server/measure"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/postgres"
	"github.com/asapd/asapd/internal/state/datadir"
	"github.com/asapd/asapd/stage3"
	"github.com/asapd/asapd/workload"
)

// Config is what a service is started with.
type Config struct {
	Workload *workload.Workload // its queries do not count
	Costs    stage3.Costs
	// DisabledRules names rules of Pass 1 that no query is rewritten by.
	DisabledRules []string
	Series        *timeseries.Maintainer // nil if there is no upstream
	Postgres      *postgres.Server       // nil if there is none
	Shadow        bool                   // answer without states, and only compare
	Audits        *audit.Log
	Requests      *measure.Log
	Pool          *memory.Pool
	Learner       *learn.Learner // nil to learn nothing
	Dir           *datadir.Dir   // nil to refuse appends
	Log           *slog.Logger
}

// Service answers SQL over a set of tables, from the states that a maintainer keeps. It is safe for concurrent use.
type Service struct {
	*Maintainer
	config      Config
	audits      audits
	answerTimes *prometheus.HistogramVec
}

// New opens the workload's tables. The service scans them until it has a plan, and has been stepped.
func New(ctx context.Context, c Config) (*Service, error) {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.Audits = cmp.Or(c.Audits, audit.NewLog())
	c.Requests = cmp.Or(c.Requests, measure.NewLog())
	set := &Set{dir: c.Dir, log: c.Log, postgres: c.Postgres}
	set.setup.Store(&setup{})
	return &Service{Maintainer: newMaintainer(set, c.Pool), config: c, answerTimes: newAnswerTimes()}, set.Reload(ctx, c.Workload)
}
