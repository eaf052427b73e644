package timeseries

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/workload"
)

const (
	// memorySpan is the time over which a request's weight in its query's rate falls to 1/e.
	memorySpan = 15 * time.Minute
	// forgetAfter is how long a query that is no longer asked keeps its states.
	forgetAfter = time.Hour
	// enoughRequests make a habit.
	enoughRequests = 3
	// The most that is remembered.
	maxHabits, maxHabitBytes = 5000, 8 << 20
)

// way is a query on a grid.
type way struct {
	Query string        `json:"query"`
	Step  time.Duration `json:"step"`
	Phase time.Duration `json:"phase"`
}

// habit is what has been seen of one way of asking.
type habit struct {
	way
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

// traffic is the habits of the users. It is safe for concurrent use.
type traffic struct {
	mu     sync.Mutex
	habits map[way]*habit
	bytes  int
}

func (t *traffic) saw(r Request, now time.Time, upstream time.Duration) {
	w, age := way{Query: r.Query}, now.Sub(time.UnixMilli(r.Grid.Start))
	if !r.Instant {
		w.Step = time.Duration(r.Grid.Step) * time.Millisecond
		w.Phase = time.Duration(r.Grid.Start%r.Grid.Step) * time.Millisecond
	}
	// A look at a fixed time in the past is no habit that a moving state could serve.
	if w.Phase < 0 || now.Sub(time.UnixMilli(r.End)) > max(age/2, 2*w.Step, time.Minute) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.habits[w]
	if h == nil {
		if len(t.habits) >= maxHabits || t.bytes+len(w.Query) > maxHabitBytes {
			t.forget(func(h *habit) bool { return h.Count < enoughRequests })
		}
		if len(t.habits) >= maxHabits || t.bytes+len(w.Query) > maxHabitBytes {
			return
		}
		h = &habit{way: w, First: now, Last: now}
		t.habits[w], t.bytes = h, t.bytes+len(w.Query)
	}
	h.Count, h.Weight, h.Last = h.Count+1, h.weightAt(now)+1, now
	if !r.Instant {
		h.Range = max(h.Range, (age - w.Step).Truncate(time.Minute), time.Duration(r.End-r.Grid.Start)*time.Millisecond, w.Step)
	}
	if upstream > 0 {
		h.Upstream = (cmp.Or(h.Upstream, upstream.Seconds()) + upstream.Seconds()) / 2
	}
}

func (t *traffic) forget(which func(*habit) bool) {
	maps.DeleteFunc(t.habits, func(w way, h *habit) bool {
		if which(h) {
			t.bytes -= len(w.Query)
		}
		return which(h)
	})
}

func (h *habit) weightAt(now time.Time) float64 {
	return h.Weight * math.Exp(-now.Sub(h.Last).Seconds()/memorySpan.Seconds())
}

// rate returns the requests each second.
func (h *habit) rate(now time.Time) float64 {
	watched := max(now.Sub(h.First), 30*time.Second).Seconds()
	return h.weightAt(now) / (memorySpan.Seconds() * -math.Expm1(-watched/memorySpan.Seconds()))
}

// pace returns the interval to plan with: a power of two of seconds, which stays as it was until
// the rate is four times higher or, once it has been watched for long, sixteen times lower.
func pace(rate float64, was, watched time.Duration) time.Duration {
	every := time.Duration(math.Exp2(math.Round(-math.Log2(max(rate, 1e-6)))) * float64(time.Second))
	if was > 0 && every > was/4 && (every < 16*was || watched < 2*memorySpan) {
		return was
	}
	return max(every, time.Millisecond)
}

// queries returns the habits as a workload's queries. A query that took longer upstream than the
// last plan expected counts as asked more often, since each answer saves more.
func (t *traffic) queries(now time.Time, last *planner.Plan) (all []workload.Query) {
	expected := map[way]float64{}
	if last != nil {
		for _, q := range last.Queries {
			expected[way{Query: q.Text, Step: time.Duration(q.Step)}] = q.BaselineSeconds
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forget(func(h *habit) bool { return now.Sub(h.Last) > forgetAfter })
	habits := slices.SortedFunc(maps.Values(t.habits), func(a, b *habit) int {
		return cmp.Or(cmp.Compare(a.Query, b.Query), cmp.Compare(a.Step, b.Step), cmp.Compare(a.Phase, b.Phase))
	})
	add := func(w way, span, every time.Duration, variables bool) {
		q := workload.Query{Name: fmt.Sprint("learned_", len(all)+1), Group: "Learned from traffic", Language: workload.PromQL, Text: w.Query, Every: every, Range: span, Step: w.Step}
		if variables || w.Phase != 0 {
			q.Forms = []workload.Form{{Text: w.Query, Every: every, Range: span, Step: w.Step, Phase: w.Phase}}
		}
		all = append(all, q)
	}
	var shapes []way
	alike := map[way][]*habit{}
	for _, h := range habits {
		if h.shape == "" {
			h.shape, h.values, _ = promql.Template(h.Query, func(int) bool { return true }) // one that does not parse has no shape
		}
		if h.shape == "" {
			continue
		}
		shape := way{h.shape, h.Step, h.Phase}
		if alike[shape] = append(alike[shape], h); len(alike[shape]) == 1 {
			shapes = append(shapes, shape)
		}
		if h.Count >= enoughRequests {
			dearer := 1.0
			if seconds := expected[way{Query: h.Query, Step: h.Step}]; seconds > 0 && h.Upstream > 0 {
				dearer = min(max(h.Upstream/seconds, 0.25), 16)
			}
			h.Every = pace(h.rate(now)*dearer, h.Every, now.Sub(h.First))
			add(h.way, h.Range, h.Every, false)
		}
	}
	for _, shape := range shapes {
		if w, span, every, ok := template(alike[shape], now); ok {
			add(w, span, every, true)
		}
	}
	return all
}

// template returns the query that some habits are, with a variable for each value that they differ in.
// Its states also serve the values that nobody has asked for yet.
func template(habits []*habit, now time.Time) (w way, span, every time.Duration, ok bool) {
	count, rate, first := 0, 0.0, habits[0]
	for _, h := range habits {
		count, rate, span = count+h.Count, rate+h.rate(now), max(span, h.Range)
	}
	differs := false
	text, _, err := promql.Template(first.Query, func(i int) bool {
		open := slices.ContainsFunc(habits, func(h *habit) bool { return h.values[i] != first.values[i] })
		differs = differs || open
		return open
	})
	if !differs || err != nil || count < enoughRequests {
		return w, 0, 0, false
	}
	for _, h := range habits {
		every = cmp.Or(every, h.templateEvery)
	}
	every = pace(rate, every, now.Sub(first.First))
	for _, h := range habits {
		h.templateEvery = every
	}
	return way{text, first.Step, first.Phase}, span, every, true
}

// Forwarded tells the sidecar how long the upstream took to answer a request that it passed on.
func (s *Sidecar) Forwarded(r Request, took time.Duration) {
	if s.forwarded.Add(1); s.Learn {
		s.traffic.saw(r, s.Now(), took)
	}
}

// learnEvery is how often the traffic is compared with the plan.
const learnEvery = 10 * time.Second

// learn replans if the habits have changed.
func (s *Sidecar) learn() {
	s.next.learn = s.Now().Add(learnEvery)
	learned := s.traffic.queries(s.Now(), s.view.Load().plan)
	if !slices.EqualFunc(learned, s.learned, func(a, b workload.Query) bool {
		return a.Text == b.Text && a.Every == b.Every && a.Range == b.Range && a.Step == b.Step
	}) {
		s.learned, s.next.plan = learned, earlier(s.next.plan, s.rested.plan)
	}
}
