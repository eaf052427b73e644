package timeseries

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/prom"
)

const (
	// sameMoment is how far apart two reads of unsealed samples may have begun, and still make one answer.
	sameMoment = time.Second
	// hopelessFor is how long a read is not tried again that was too large, or found what the engine cannot evaluate.
	hopelessFor = 10 * time.Minute
)

// read is a remote read that is expected, under way or done.
type read struct {
	need
	began time.Time
	// slots is nil unless it is shared. Then it waits for one, and goes on when the request that started it has gone.
	slots chan struct{}

	once   sync.Once
	done   chan struct{}
	series []samples.Series
	bytes  int64
	err    error
}

func (r *read) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// start makes the read, unless it has been made. A shared one returns at once.
func (r *read) start(ctx context.Context, reader prom.Reader) {
	run := func(ctx context.Context) {
		defer close(r.done)
		r.err = recovering(func() (err error) {
			r.series, err = reader.Select(ctx, r.scan, r.From, r.To)
			return err
		})
		for i := range r.series {
			r.bytes += r.series[i].Bytes()
		}
	}
	r.once.Do(func() {
		if r.slots == nil {
			run(ctx)
			return
		}
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), feedTimeout)
			defer cancel()
			r.slots <- struct{}{}
			defer func() { <-r.slots }()
			run(ctx)
		}()
	})
}

func (r *read) isHopeless() bool {
	return r.isDone() && (errors.Is(r.err, prom.ErrTooLarge) || errors.Is(r.err, samples.ErrUnsupported))
}

// expired reports whether a shared read is of no use to any later request.
func (r *read) expired(now time.Time, timing planner.Timing) bool {
	switch {
	case !r.isDone():
		return false
	case r.isHopeless():
		return now.Sub(r.began) > hopelessFor
	}
	return r.err != nil || now.Sub(r.began) > max(timing.Staleness, sameMoment)
}

// serves reports whether the read has, or will have, what some work needs that began at a time.
func (r *read) serves(n need, began time.Time, timing planner.Timing) bool {
	if !r.Has(n.Span) || r.isDone() && r.err != nil && r.scan.ID() != n.scan.ID() {
		return false
	}
	age := began.Sub(r.began)
	unsealed := n.To > r.began.Add(-timing.Lateness).UnixMilli()
	tooOld := age > max(timing.Staleness, sameMoment) || unsealed && age > min(timing.Staleness, sameMoment)
	return (!tooOld || r.isHopeless()) && coverage.ScanContains(r.scan, n.scan)
}

// reads are those of one piece of work, or those that all requests share: the panels of a dashboard
// arrive together, and read the same few metrics. No digest guards them, so they are kept only for
// as long as an answer may be stale.
type reads struct {
	slots chan struct{} // nil unless they are shared; then it has an element for each read that is running

	mu  sync.Mutex
	all []*read
	// answers are forwarded ones, by the state that they are the cells of.
	answers map[string]keptAnswer
	// bodies are answers about the past that have no rendering.
	bodies    map[bodyKey]keptBody
	bodyBytes int64
}

func newSharedReads() *reads { return &reads{slots: make(chan struct{}, mostReads)} }

func (rs *reads) areShared() bool { return rs.slots != nil }

func (rs *reads) add(n need, began time.Time) *read {
	r := &read{need: n, began: began, slots: rs.slots, done: make(chan struct{})}
	rs.all = append(rs.all, r)
	return r
}

// find returns the read that serves a need, or nil.
func (rs *reads) find(n need, began time.Time, timing planner.Timing) *read {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.findLocked(n, began, timing)
}

func (rs *reads) findLocked(n need, began time.Time, timing planner.Timing) *read {
	rs.dropExpiredLocked(began, timing)
	for _, r := range rs.all {
		if r.scan.Table.Name == n.scan.Table.Name && r.serves(n, began, timing) {
			return r
		}
	}
	return nil
}

// join returns the read that serves a need, and adds one if there is none.
func (rs *reads) join(n need, began time.Time, timing planner.Timing) *read {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if found := rs.findLocked(n, began, timing); found != nil {
		return found
	}
	if rs.areShared() { // other panels have other windows and steps
		n.Span = n.Blocks()
	}
	return rs.add(n, began)
}

func (rs *reads) expect(n need, began time.Time) {
	for _, r := range rs.all {
		if r.scan.ID() == n.scan.ID() && !r.isDone() && r.Meets(n.Span) {
			r.Span = r.Hull(n.Span)
			return
		}
	}
	rs.add(n, began)
}

// fail records that a need cannot be read, so that the rest of a piece of work does not try again.
func (rs *reads) fail(n need, began time.Time, err error) {
	r := rs.add(n, began)
	r.err = err
	r.once.Do(func() { close(r.done) })
}

func (rs *reads) dropExpired(now time.Time, timing planner.Timing) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.dropExpiredLocked(now, timing)
	maps.DeleteFunc(rs.answers, func(_ string, answer keptAnswer) bool { return now.Sub(answer.at) > keptFor })
	for key, body := range rs.bodies {
		if now.Sub(body.at) > keptFor {
			rs.bodyBytes -= body.bytes
			delete(rs.bodies, key)
		}
	}
}

func (rs *reads) dropExpiredLocked(now time.Time, timing planner.Timing) {
	if rs.areShared() {
		rs.all = slices.DeleteFunc(rs.all, func(r *read) bool { return r.expired(now, timing) })
	}
}

// load returns how many reads are under way, and the bytes of those that are done.
func (rs *reads) load() (underWay int, bytes int64) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range rs.all {
		if r.isDone() {
			bytes += r.bytes
		} else {
			underWay++
		}
	}
	return underWay, bytes + rs.answerBytes() + rs.bodyBytes
}

// sharedReads implements [memory.Spare].
type sharedReads struct{ of *Maintainer }

func (s sharedReads) Bytes() int64 {
	_, bytes := s.of.view.Load().reads.load()
	return bytes
}

func (s sharedReads) Shrink(int64) {
	rs := s.of.view.Load().reads
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.all = slices.DeleteFunc(rs.all, func(r *read) bool { return r.isDone() && r.bytes > 0 })
	rs.answers = nil
	rs.bodies = nil
	rs.bodyBytes = 0
}

// readTiming returns the timing by which a read's samples count as sealed, on our own clock.
func (v *view) readTiming() planner.Timing {
	timing := v.timing
	timing.Lateness += v.lag
	return timing
}
