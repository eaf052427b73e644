// Package measure keeps how long real requests took, with states and without, in both languages.
package measure

import (
	"maps"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/workload"
)

// A log remembers so many kinds of request, with so many bytes of text.
const mostKinds, mostText = 8192, 8 << 20

// Request is what was asked. A step of 0 is an instant query, or SQL.
type Request struct {
	Language workload.Language
	Text     string
	Range    time.Duration
	Step     time.Duration
}

// kind names the requests whose times can be compared: the refreshes of one query at one zoom.
type kind struct {
	language workload.Language
	text     string
	step     time.Duration
	length   int // the logarithm of its steps
}

func (r Request) kind() kind {
	k := kind{language: r.Language, text: r.Text, step: r.Step}
	if r.Language != workload.PromQL {
		k.text = routing.Timeless(r.Text)
	}
	if r.Step > 0 {
		k.length = bits.Len64(uint64(r.Range / r.Step))
	}
	return k
}

// Times is what is known of one kind of request.
type Times struct {
	Request // the last
	// Requests counts them, and Served those that came wholly from states, or in shadow mode would have.
	Requests, Served int
	// With is the time that all of them took, or in shadow mode would have taken.
	With time.Duration
	// Source and Reason are those of the last.
	Source, Reason string

	references    int // answers without states that were timed
	referenceTime time.Duration
	helped        int // the requests that states had a part in
	helpedTime    time.Duration
	unrehearsed   int
	used          int // when it last was, by the log's clock
}

// Without returns the time that the requests would have taken without states. Where that was
// never timed, it returns the time that they did take, and false.
func (t *Times) Without() (_ time.Duration, known bool) {
	if t.helped == 0 || t.references == 0 {
		return t.With, t.helped == 0
	}
	usual := t.referenceTime / time.Duration(t.references)
	return t.With - t.helpedTime + usual*time.Duration(t.helped), true
}

func (t *Times) add(r Request, requests int, a Answer) {
	took := a.Took * time.Duration(requests)
	t.Request = r
	t.Source, t.Reason = a.Source, a.Reason
	t.Requests += requests
	t.With += took
	if a.Source == planfile.FromState {
		t.Served += requests
	}
	if a.usedStates() {
		t.helped += requests
		t.helpedTime += took
	}
}

func (t *Times) addReference(took time.Duration) {
	t.references++
	t.referenceTime += took
}

// Answer is what became of a request.
type Answer struct {
	Source, Reason string
	Took           time.Duration
}

func (a Answer) usedStates() bool {
	return a.Source == planfile.FromState || a.Source == planfile.FromBoth
}

// Log is safe for concurrent use.
type Log struct {
	mu     sync.Mutex
	kinds  map[kind]*Times
	text   int // the bytes of theirs
	clock  int
	shadow status.Shadow
}

// NewLog returns one that has no requests.
func NewLog() *Log { return &Log{kinds: map[kind]*Times{}} }

// update changes the record of a request's kind, under the lock.
func (l *Log) update(r Request, change func(*Times)) {
	k := r.kind()
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.kinds[k]
	if t == nil {
		l.makeRoom()
		t = &Times{Request: r}
		l.kinds[k] = t
		l.text += len(k.text)
	}
	l.clock++
	t.used = l.clock
	change(t)
}

// makeRoom forgets the half that was asked longest ago, if the log is full.
func (l *Log) makeRoom() {
	if len(l.kinds) < mostKinds && l.text < mostText {
		return
	}
	oldestFirst := slices.SortedFunc(maps.Keys(l.kinds), func(a, b kind) int { return l.kinds[a].used - l.kinds[b].used })
	for _, k := range oldestFirst[:(len(oldestFirst)+1)/2] {
		l.text -= len(k.text)
		delete(l.kinds, k)
	}
}

// Record adds a request that was answered without an error.
func (l *Log) Record(r Request, a Answer) {
	l.update(r, func(t *Times) {
		t.add(r, 1, a)
		if !a.usedStates() {
			t.addReference(a.Took)
		}
	})
}

// RecordReference adds the time of an answer without states that was made only for comparing.
func (l *Log) RecordReference(r Request, took time.Duration) {
	l.update(r, func(t *Times) { t.addReference(took) })
}

// AwaitRehearsal notes a request in shadow mode. It is counted by the next rehearsal of its kind.
func (l *Log) AwaitRehearsal(r Request) {
	l.update(r, func(t *Times) { t.unrehearsed++ })
}

// RecordRehearsal counts the requests that awaited one: by what states made of such a request, and by
// the time that it took without them. If states could not answer it alone, it counts as forwarded.
func (l *Log) RecordRehearsal(r Request, would Answer, without time.Duration) {
	if would.Source != planfile.FromState {
		would.Took = without
	}
	l.update(r, func(t *Times) {
		requests := t.unrehearsed
		t.unrehearsed = 0
		t.add(r, requests, would)
		t.addReference(without)
		l.shadow.Requests += requests
		if would.Source == planfile.FromState {
			l.shadow.Served += requests
		}
		l.shadow.Seconds += float64(requests) * without.Seconds()
		l.shadow.SecondsWithStates += float64(requests) * would.Took.Seconds()
	})
}

// All returns the kinds of request that were counted, the one that was asked longest ago first.
func (l *Log) All() []Times {
	l.mu.Lock()
	all := make([]Times, 0, len(l.kinds))
	for _, t := range l.kinds {
		if t.Requests > 0 {
			all = append(all, *t)
		}
	}
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b Times) int { return a.used - b.used })
	return all
}

// Shadow returns what the rehearsals have shown so far.
func (l *Log) Shadow() status.Shadow {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shadow
}

// Register adds the log's metrics to a registry.
func (l *Log) Register(r prometheus.Registerer) {
	counter := func(name, help string, of func(status.Shadow) float64) {
		options := prometheus.CounterOpts{Name: name, Help: help}
		r.MustRegister(prometheus.NewCounterFunc(options, func() float64 { return of(l.Shadow()) }))
	}
	counter("asapd_shadow_requests_total", "Requests that were judged in shadow mode.",
		func(s status.Shadow) float64 { return float64(s.Requests) })
	counter("asapd_shadow_served_total", "Those of them that states alone would have answered.",
		func(s status.Shadow) float64 { return float64(s.Served) })
	counter("asapd_shadow_waited_seconds_total", "The time that those requests took.",
		func(s status.Shadow) float64 { return s.Seconds })
	counter("asapd_shadow_with_states_seconds_total", "The time that they would have taken outside shadow mode.",
		func(s status.Shadow) float64 { return s.SecondsWithStates })
}
