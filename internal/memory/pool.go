// Package memory is the one pool that everything large draws on, and the one evictor.
//
// Three kinds of thing take from it. States are kept by a [Keeper], and the pool says which of
// them have to go. Spare things, such as cached answers, can be had again, and take what is left.
// Work, such as a query or an upload, has a [Lease]. It waits for the pool only at admission, holding
// nothing, so two pieces of work cannot deadlock. What does not fit later takes the place of spare
// things, or else is refused, and its owner spills or fails.
package memory

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// LeastForWork is what work may use even when states fill the pool. It is a part of the 150 MB
// that the process needs besides the pool.
const LeastForWork = 32 << 20

// longestWait ends a wait for admission: the memory may be held by a cursor of the very client that waits.
const longestWait = time.Minute

// Pool is safe for concurrent use.
type Pool struct {
	mu      sync.Mutex
	limit   int64
	states  int64
	leased  int64
	keepers []*Keeper
	spares  []Spare
	waiting []*waiter // in order of arrival
}

// NewPool returns a pool of some bytes.
func NewPool(limit int64) *Pool { return &Pool{limit: limit} }

// Limit returns the size of the pool.
func (p *Pool) Limit() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.limit
}

// SetLimit changes the size of the pool. States that no longer fit go at their keeper's next report.
func (p *Pool) SetLimit(limit int64) {
	p.mu.Lock()
	p.limit = limit
	p.admitWaiting()
	p.mu.Unlock()
	p.trimSpares()
}

// Leased returns what work holds now.
func (p *Pool) Leased() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leased
}

// ForWork returns the most that all work together may hold now.
func (p *Pool) ForWork() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.forWork()
}

// forWork returns the most that all work together may hold. The caller has the lock.
func (p *Pool) forWork() int64 { return max(p.limit-p.states, min(p.limit, LeastForWork)) }

// Spare holds things that can be had again. Its methods do not call the pool.
type Spare interface {
	Bytes() int64
	// Shrink drops the least useful things until at most some bytes are left.
	Shrink(bytes int64)
}

// AddSpare lets something take what is left. Those that were added first are the last to shrink.
func (p *Pool) AddSpare(s Spare) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spares = append(p.spares, s)
}

// Room returns what states and work leave for spare things.
func (p *Pool) Room() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(p.limit-p.states-p.leased, 0)
}

// Grew is to be called when a spare thing has grown.
func (p *Pool) Grew() { p.trimSpares() }

func (p *Pool) trimSpares() {
	p.mu.Lock()
	room := max(p.limit-p.states-p.leased, 0)
	spares := p.spares
	p.mu.Unlock()
	for _, s := range spares {
		if s.Bytes() > room {
			s.Shrink(room)
		}
		room = max(room-s.Bytes(), 0)
	}
}

// Lease is the memory of one piece of work. It is safe for concurrent use.
type Lease struct {
	pool     *Pool
	purpose  string
	reserved int64 // at admission; the lease never takes less of the pool
	used     int64
}

type waiter struct {
	lease    *Lease
	admitted chan struct{}
}

// Error says that work was refused for lack of memory.
type Error struct {
	Purpose string
	Limit   int64
	Waited  time.Duration // for admission; 0 if it was running
}

func (e *Error) Error() string {
	if e.Waited > 0 {
		return fmt.Sprintf("out of memory: %s has waited %v while other work held the limit of %s; try again, close idle cursors, or raise --memory",
			e.Purpose, e.Waited, Format(e.Limit))
	}
	return fmt.Sprintf("out of memory: %s needs more than is free of the limit of %s; raise --memory", e.Purpose, Format(e.Limit))
}

// SQLState is PostgreSQL's code for out_of_memory.
const SQLState = "53200"

// SQLState lets a SQL client tell the refusal from other errors.
func (e *Error) SQLState() string { return SQLState }

// Admit waits, in order of arrival, until some bytes are free, and reserves them. Work that asks for
// more than the pool can give runs alone, with all of it. After a minute it fails with an [*Error].
func (p *Pool) Admit(ctx context.Context, purpose string, bytes int64) (*Lease, error) {
	w := &waiter{lease: &Lease{pool: p, purpose: purpose, reserved: bytes}, admitted: make(chan struct{})}
	p.mu.Lock()
	p.waiting = append(p.waiting, w)
	p.admitWaiting()
	p.mu.Unlock()
	select {
	case <-w.admitted:
		p.trimSpares()
		return w.lease, nil
	case <-ctx.Done():
	case <-time.After(longestWait):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.waiting, w); i >= 0 {
		p.waiting = slices.Delete(p.waiting, i, i+1)
	} else {
		p.leased -= w.lease.reserved
	}
	p.admitWaiting()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, &Error{Purpose: purpose, Limit: p.limit, Waited: longestWait}
}

// Begin starts work that has something else to do than wait, such as a request that can be forwarded.
func (p *Pool) Begin(purpose string) *Lease { return &Lease{pool: p, purpose: purpose} }

func (p *Pool) admitWaiting() {
	for len(p.waiting) > 0 {
		w := p.waiting[0]
		bytes := min(w.lease.reserved, p.forWork())
		if p.leased+bytes > p.forWork() {
			return
		}
		w.lease.reserved = bytes
		p.leased += bytes
		p.waiting = p.waiting[1:]
		close(w.admitted)
	}
}

func (l *Lease) held() int64 { return max(l.used, l.reserved) }

// Grow takes more bytes, or fails with an [*Error] and takes none.
func (l *Lease) Grow(bytes int64) error {
	p := l.pool
	p.mu.Lock()
	more := max(l.used+bytes, l.reserved) - l.held()
	if more > 0 && p.leased+more > p.forWork() {
		defer p.mu.Unlock()
		return &Error{Purpose: l.purpose, Limit: p.limit}
	}
	l.used += bytes
	p.leased += more
	p.mu.Unlock()
	if more > 0 {
		p.trimSpares()
	}
	return nil
}

// Charge records bytes that are in use already, whether they fit or not, and returns how many more
// would. If that is negative, the owner has to give some back, or fail.
func (l *Lease) Charge(bytes int64) (free int64) {
	p := l.pool
	p.mu.Lock()
	before := l.held()
	l.used += bytes
	more := l.held() - before
	p.leased += more
	free = p.forWork() - p.leased
	if l.used <= l.reserved {
		free = max(free, 0) + l.reserved - l.used
	}
	p.mu.Unlock()
	if more > 0 {
		p.trimSpares()
	}
	return free
}

// Used returns the bytes that the work has taken.
func (l *Lease) Used() int64 {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.used
}

// Shrink gives bytes back.
func (l *Lease) Shrink(bytes int64) {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	before := l.held()
	l.used = max(l.used-bytes, 0)
	p.leased -= before - l.held()
	p.admitWaiting()
}

// Close gives everything back.
func (l *Lease) Close() {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leased -= l.held()
	l.used = 0
	l.reserved = 0
	p.admitWaiting()
}

// Format returns a size for people to read.
func Format(bytes int64) string {
	size, unit, units := float64(bytes), 0, []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; size >= 1024 && unit < len(units)-1; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.4g%s", size, units[unit])
}
