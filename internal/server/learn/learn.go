// Package learn turns the queries that are asked, in either language, into a workload to plan for.
package learn

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/workload"
)

const (
	// enoughRequests is how often a query comes before it is planned for.
	enoughRequests = 3
	// The most that is remembered.
	maxQueries, maxBytes = 5000, 8 << 20
)

// horizon is how long requests count.
type horizon struct {
	// decay is the time over which a request's weight in its query's rate falls to 1/e.
	decay time.Duration
	// forget is how long a query that is no longer asked keeps its states.
	forget time.Duration
	// shortest is the least time over which a rate is taken.
	shortest time.Duration
}

// A table's state costs next to nothing while the table rests, so it is worth keeping for a weekly report.
var (
	promQLHorizon = horizon{decay: 15 * time.Minute, forget: time.Hour, shortest: 30 * time.Second}
	sqlHorizon    = horizon{decay: 24 * time.Hour, forget: 7 * 24 * time.Hour, shortest: 3 * time.Second}
)

// key tells learned queries apart: PromQL by its text and grid, and SQL by its text without its times.
type key struct {
	Query string        `json:"query"`
	Step  time.Duration `json:"step"`
	Phase time.Duration `json:"phase"`
	SQL   bool          `json:"sql,omitempty"`
}

func (k key) horizon() horizon {
	if k.SQL {
		return sqlHorizon
	}
	return promQLHorizon
}

// learnedQuery is what has been seen of one query.
type learnedQuery struct {
	key
	Text     string        `json:"text,omitempty"` // of SQL: the first that came, with its times
	Range    time.Duration `json:"range"`
	First    time.Time     `json:"first"`
	Last     time.Time     `json:"last"`
	Count    int           `json:"count"`
	Weight   float64       `json:"weight"`   // the requests, each counting less as it ages
	Upstream float64       `json:"upstream"` // the seconds that forwarding it has lately taken
	// Every is the interval that it was last planned with. It follows the rate only when that has
	// moved far, so that the plan does not flap.
	Every time.Duration `json:"every"`

	shape         string // the query without its matchers' values
	values        []string
	templateEvery time.Duration // Every of the template that it belongs to
}

// Learner is safe for concurrent use. One that is nil learns nothing.
type Learner struct {
	mu      sync.Mutex
	queries map[key]*learnedQuery
	bytes   int
	news    bool
}

// New returns a learner that has seen nothing.
func New() *Learner { return &Learner{queries: map[key]*learnedQuery{}} }

// SawPromQL counts a request. Its grid's step is 0 for an instant query, and upstream is how long it took if it was forwarded.
func (l *Learner) SawPromQL(query string, grid series.Grid, end int64, now time.Time, upstream time.Duration) {
	if l == nil {
		return
	}
	k, age := key{Query: query}, now.Sub(time.UnixMilli(grid.Start))
	if grid.Step > 0 {
		k.Step = time.Duration(grid.Step) * time.Millisecond
		k.Phase = time.Duration(grid.Start%grid.Step) * time.Millisecond
	}
	// A state that moves with the present could not serve a fixed time in the past.
	if k.Phase < 0 || now.Sub(time.UnixMilli(end)) > max(age/2, 2*k.Step, time.Minute) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.count(k, now)
	if q == nil {
		return
	}
	if k.Step > 0 {
		q.Range = max(q.Range, (age - k.Step).Truncate(time.Minute), time.Duration(end-grid.Start)*time.Millisecond, k.Step)
	}
	if upstream > 0 {
		q.Upstream = (cmp.Or(q.Upstream, upstream.Seconds()) + upstream.Seconds()) / 2
	}
}

// SawSQL counts a request.
func (l *Learner) SawSQL(text string, now time.Time) {
	const longest = 16 << 10
	if l == nil || len(text) > longest {
		return
	}
	k := key{Query: routing.Timeless(text), SQL: true}
	l.mu.Lock()
	defer l.mu.Unlock()
	if q := l.count(k, now); q != nil {
		q.Text = cmp.Or(q.Text, text)
		l.news = l.news || q.Count == enoughRequests
	}
}

// count adds a request to a query, and returns that, or nil if there is no room for it.
func (l *Learner) count(k key, now time.Time) *learnedQuery {
	full := func() bool { return len(l.queries) >= maxQueries || l.bytes+len(k.Query) > maxBytes }
	if l.queries[k] == nil && full() {
		l.forget(func(q *learnedQuery) bool { return q.Count < enoughRequests })
	}
	if l.queries[k] == nil && !full() {
		l.add(&learnedQuery{key: k, First: now, Last: now})
	}
	q := l.queries[k]
	if q != nil {
		q.Weight = q.weightAt(now) + 1
		q.Count++
		q.Last = now
	}
	return q
}

func (l *Learner) add(q *learnedQuery) {
	if l.queries[q.key] == nil {
		l.bytes += len(q.Query)
	}
	l.queries[q.key] = q
}

func (l *Learner) forget(which func(*learnedQuery) bool) {
	for k, q := range l.queries {
		if which(q) {
			l.bytes -= len(k.Query)
			delete(l.queries, k)
		}
	}
}

func (q *learnedQuery) weightAt(now time.Time) float64 {
	return q.Weight * math.Exp(-now.Sub(q.Last).Seconds()/q.horizon().decay.Seconds())
}

// rate returns the requests each second.
func (q *learnedQuery) rate(now time.Time) float64 {
	watched := max(now.Sub(q.First), q.horizon().shortest).Seconds()
	decay := q.horizon().decay.Seconds()
	return q.weightAt(now) / (decay * -math.Expm1(-watched/decay))
}

// pace returns the interval to plan with: a power of two of seconds, which stays as it was until
// the rate is four times higher or, once it has been watched for long, sixteen times lower.
func pace(rate float64, was, watched time.Duration) time.Duration {
	const long = 30 * time.Minute
	every := time.Duration(math.Exp2(math.Round(-math.Log2(max(rate, 1e-6)))) * float64(time.Second))
	if was > 0 && every > was/4 && (every < 16*was || watched < long) {
		return was
	}
	return max(every, time.Millisecond)
}

// HasNews reports whether a SQL query has just come often enough. It is not worth waiting for
// others, as it is for the panels of a dashboard.
func (l *Learner) HasNews() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.news
}

// Queries returns what was learned as a workload's queries. One that took longer upstream than the
// last plan expected counts as asked more often, since each answer saves more.
func (l *Learner) Queries(now time.Time, planned []planfile.Query) (all []workload.Query) {
	expected := map[key]float64{}
	for _, q := range planned {
		expected[key{Query: q.Text, Step: time.Duration(q.Step)}] = q.BaselineSeconds
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.news = false
	l.forget(func(q *learnedQuery) bool { return now.Sub(q.Last) > q.horizon().forget })
	queries := slices.SortedFunc(maps.Values(l.queries), func(a, b *learnedQuery) int {
		return cmp.Or(cmp.Compare(a.Query, b.Query), cmp.Compare(a.Step, b.Step), cmp.Compare(a.Phase, b.Phase))
	})
	for _, q := range queries {
		if q.Count < enoughRequests || !q.SQL && !q.parses() {
			continue
		}
		dearer := 1.0
		if seconds := expected[key{Query: q.Query, Step: q.Step}]; seconds > 0 && q.Upstream > 0 {
			dearer = min(max(q.Upstream/seconds, 0.25), 16)
		}
		q.Every = pace(q.rate(now)*dearer, q.Every, now.Sub(q.First))
		all = append(all, q.asWorkload(len(all)+1, false))
	}
	for _, q := range templates(queries, now) {
		all = append(all, q.asWorkload(len(all)+1, true))
	}
	return all
}

func (q *learnedQuery) asWorkload(number int, variables bool) workload.Query {
	out := workload.Query{
		Name: fmt.Sprint("learned_", number), Group: "Learned from traffic", Language: workload.PromQL,
		Text: q.Query, Every: q.Every, Range: q.Range, Step: q.Step,
	}
	if q.SQL {
		out.Name = fmt.Sprintf("learned-sql-%016x", xxh3.HashString(q.Query))
		out.Language = workload.SQL
		out.Text = q.Text
		out.Range = workload.DefaultRange
	}
	if variables || q.Phase != 0 {
		out.Forms = []workload.Form{{Text: q.Query, Every: q.Every, Range: q.Range, Step: q.Step, Phase: q.Phase}}
	}
	return out
}
