package timeseries

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/state/history"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/stage3"
)

// Upkeep follows use. A metric that requests read is fed in each cycle. The others rest, and are
// fed in turns that are minutes apart, unless they cost next to nothing.

const (
	// watchedFor is how long a metric is fed in each cycle after a request. One that is asked for at
	// longer intervals is fed for a little more than the last of those, up to longestWatch.
	watchedFor   = 90 * time.Second
	longestWatch = 10 * time.Minute
	// idleShare is the share of an upstream core for the unwatched metrics that are fed in each
	// cycle, and restShare for the turns of the others.
	idleShare, restShare = 0.003, 0.004
	// shortestTurn and longestTurn bound the time between a resting metric's turns.
	shortestTurn, longestTurn = 5 * time.Minute, 45 * time.Minute
)

// use is when each metric was last asked for. It is safe for concurrent use.
type use struct {
	mu       sync.Mutex
	byMetric map[string]watching
}

type watching struct{ last, until time.Time }

func (u *use) note(metrics []string, now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, metric := range metrics {
		w, held := u.byMetric[metric]
		if !held {
			continue
		}
		length := watchedFor
		if interval := now.Sub(w.last) * 6 / 5; interval <= longestWatch {
			length = max(length, interval)
		}
		u.byMetric[metric] = watching{last: now, until: later(w.until, now.Add(length))}
	}
}

// follow makes some metrics the only ones that are counted. A new one is watched at first.
func (u *use) follow(metrics []string, now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	before := u.byMetric
	u.byMetric = map[string]watching{}
	for _, metric := range metrics {
		u.byMetric[metric] = cmp.Or(before[metric], watching{until: now.Add(watchedFor)})
	}
}

// renew has all metrics watched for a while, as if they were new.
func (u *use) renew(now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for metric, w := range u.byMetric {
		u.byMetric[metric] = watching{last: w.last, until: later(w.until, now.Add(watchedFor))}
	}
}

func (u *use) isWatched(metric string, now time.Time) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return now.Before(u.byMetric[metric].until)
}

// declaredMetrics returns those that the workload says are asked for regularly, whoever looks.
func (s *Maintainer) declaredMetrics(v *view) map[string]bool {
	declared := map[string]bool{}
	for _, q := range s.Workload.Queries {
		declared[q.Name] = !q.IsPanel()
	}
	metrics := map[string]bool{}
	for _, state := range v.states {
		if slices.ContainsFunc(state.Consumers, func(name string) bool { return declared[name] }) {
			for _, in := range v.inputs[state.ID] {
				metrics[in.scan.Table.Name] = true
			}
		}
	}
	return metrics
}

// noteUse records a request for some metrics, and wakes those that rest.
func (s *Maintainer) noteUse(v *view, metrics []string, now time.Time) {
	s.use.note(metrics, now)
	if slices.ContainsFunc(metrics, func(metric string) bool { return v.restingMetrics[metric] }) {
		s.callCycle()
	}
}

// callCycle has the next cycle begin soon.
func (s *Maintainer) callCycle() {
	if !s.called.Swap(true) {
		s.nudge()
	}
}

// feedCosts returns the upstream's seconds for feeding each metric once, and for comparing its digests once.
func (v *view) feedCosts() (feed, digests map[string]float64) {
	c := stage3.DefaultCosts
	feed = map[string]float64{}
	digests = map[string]float64{}
	for _, state := range v.states {
		count := float64(state.RawSeries)
		if h := v.heads[state.ID]; h != nil {
			count = float64(len(h.Series))
		}
		inputs := v.inputs[state.ID]
		for _, in := range inputs {
			metric := in.scan.Table.Name
			hour := float64(v.samplesIn(history.Spans{{To: time.Hour.Milliseconds()}}))
			digests[metric] = max(digests[metric], 2*c.UpstreamRequest+count*(4*c.UpstreamSeries+hour*c.UpstreamSample))
			if state.Kind == coverage.Head || state.Feed == coverage.PushDown {
				feed[metric] += (c.UpstreamRequest + 2*count*c.ReadSeries) / float64(len(inputs))
			}
		}
	}
	return feed, digests
}

// chooseResting returns the metrics that a cycle leaves out.
func (s *Maintainer) chooseResting(v *view, now time.Time) map[string]bool {
	feed, digests := v.feedCosts()
	round := time.Duration(history.SliceWidth) * time.Millisecond
	share := func(metric string) float64 {
		return feed[metric]/v.timing.Cycle().Seconds() + digests[metric]/round.Seconds()
	}
	cheapestFirst := slices.SortedFunc(maps.Keys(digests), func(a, b string) int { return cmp.Or(cmp.Compare(share(a), share(b)), cmp.Compare(a, b)) })
	resting := map[string]bool{}
	declared := s.declaredMetrics(v)
	var spent, turn float64
	for _, metric := range cheapestFirst {
		if s.use.isWatched(metric, now) || declared[metric] && s.use.isWatched(metric, now.Add(-longestWatch)) {
			continue
		}
		spent += share(metric)
		if spent > idleShare {
			resting[metric] = true
			turn += feed[metric] + digests[metric]
		}
	}
	between := min(max(time.Duration(turn/restShare*float64(time.Second)), shortestTurn), longestTurn)
	if len(resting) == 0 || now.Sub(s.lastTurn) >= between {
		s.lastTurn = now
		return nil
	}
	return resting
}

// rest puts a choice of resting metrics in force. Their states lose what is not final.
func (s *Maintainer) rest(metrics map[string]bool) {
	s.ledger.Rest(func(scan *ir.Scan) bool { return metrics[scan.Table.Name] })
	s.publish(func(v *view) {
		before := v.resting
		v.restingMetrics = metrics
		v.resting = map[string]int64{}
		for _, state := range v.states {
			if !slices.ContainsFunc(v.inputs[state.ID], func(in input) bool { return metrics[in.scan.Table.Name] }) {
				continue
			}
			v.resting[state.ID] = cmp.Or(before[state.ID], v.guardedFor(state))
			if before[state.ID] == 0 {
				v.dropUnguarded(state.ID)
				if cells := v.cells[state.ID]; cells != nil {
					v.cells[state.ID] = cells.WithoutProvisional()
				}
			}
		}
	})
}

// fedUpTo returns the newest instant that a state ought to have guarded.
func (v *view) fedUpTo(s *planfile.State) int64 { return cmp.Or(v.resting[s.ID], v.guardedFor(s)) }
