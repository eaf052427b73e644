package engine

import (
	"context"
	"errors"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/asapd/asapd/internal/engine/spill"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

const outOfMemory sqlstate.Code = memory.SQLState

// maxRows is how many rows or groups an operator can hold: they are numbered in 32 bits.
const maxRows = math.MaxInt32 / 2

// bytesPerWorker is set aside for a worker's batches in flight, and the pages that they come from.
const bytesPerWorker = 4 << 20

// defaultWorkers is one for each core, or as many as a quarter of some memory can feed.
func defaultWorkers(bytes int64) int {
	return int(min(int64(runtime.GOMAXPROCS(0)), max(bytes/4/bytesPerWorker, 2)))
}

// budget is the memory of one run.
type budget struct {
	lease *memory.Lease
	limit int64 // of the pool
	// forWork is what states left of the limit when the run began.
	forWork int64
	// spillError says why nothing can be written to disk, if so.
	spillError func() error
}

type withoutWaitingKey struct{}

// WithoutWaiting returns a context under which runs start at once. It is for runs that others wait
// for, such as those that share a scan, which would deadlock if only some were admitted.
func WithoutWaiting(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutWaitingKey{}, true)
}

// admit waits until the pool has room for a run, which it has for at least four at a time. A plan
// that reads no table is quick and small, so it starts at once.
func admit(ctx context.Context, plan ir.Node, env Env) (*budget, error) {
	b := &budget{limit: env.Pool.Limit(), forWork: env.Pool.ForWork(), spillError: sync.OnceValue(trySpilling)}
	if ctx.Value(withoutWaitingKey{}) != nil || !readsTable(plan) {
		b.lease = env.Pool.Begin("a query")
		return b, nil
	}
	inFlight := min(int64(env.Workers)*bytesPerWorker, b.forWork/8)
	lease, err := env.Pool.Admit(ctx, "a query", 2*inFlight)
	if err != nil {
		return nil, err
	}
	lease.Charge(inFlight)
	b.lease = lease
	return b, nil
}

func readsTable(plan ir.Node) bool {
	found := false
	ir.Walk(plan, func(n ir.Node) {
		if _, ok := n.(*ir.Scan); ok {
			found = true
		}
	})
	return found
}

func trySpilling() error {
	file, err := spill.Create()
	if err == nil {
		file.Close()
	}
	return err
}

// overflow is what an operator does when its memory runs out.
type overflow bool

const (
	// spills takes at most half of what is free. The rest is for the copies made while its tables
	// grow, and for the other operators of its pipeline.
	spills overflow = true
	// refuses takes all that is free, and then fails the query.
	refuses overflow = false
)

// account is one operator's share of the budget.
type account struct {
	*budget
	purpose  string
	overflow overflow
	held     atomic.Int64
}

func (r *run) account(purpose string, o overflow) *account {
	return &account{budget: r.budget, purpose: purpose, overflow: o}
}

// fullError tells the owner of an account to spill. It passes through the operators below the owner.
type fullError struct{ account *account }

func (e fullError) Error() string { return e.account.purpose + " has to spill" }

// isFull reports whether err tells this account's owner to spill.
func (a *account) isFull(err error) bool { return errors.Is(err, fullError{a}) }

// add records bytes, and fails if the account now holds too many.
func (a *account) add(bytes int64) error {
	const neverRefused = 1 << 20
	held := a.held.Add(bytes)
	if bytes <= 0 {
		a.lease.Shrink(-bytes)
		return nil
	}
	free := a.lease.Charge(bytes)
	if a.overflow == spills && held > max(free, a.leastRoom()) && a.spillError() == nil {
		return fullError{a}
	}
	if free >= 0 || held <= max(neverRefused, a.leastRoom()) {
		return nil
	}
	const refusal = "out of memory: the query needs more than its limit of %s for %s"
	if a.overflow == spills {
		return outOfMemory.Errorf(refusal+", and %v", memory.Format(a.limit), a.purpose, a.spillError())
	}
	return outOfMemory.Errorf(refusal+"; raise --memory, or filter or aggregate earlier", memory.Format(a.limit), a.purpose)
}

// force records bytes that are bounded, and that the operator cannot do without.
func (a *account) force(bytes int64) {
	a.held.Add(bytes)
	a.lease.Charge(bytes)
}

// release gives bytes back.
func (a *account) release(bytes int64) {
	a.held.Add(-bytes)
	a.lease.Shrink(bytes)
}

// update records that a part of the account, which held *part bytes, now holds that many.
func (a *account) update(part *int64, bytes int64) error {
	more := bytes - *part
	if more == 0 {
		return nil
	}
	*part = bytes
	return a.add(more)
}

// tooManyRows is the error for holding more than maxRows.
func (a *account) tooManyRows() error {
	if a.overflow == spills {
		return fullError{a}
	}
	return sqlstate.ProgramLimitExceeded.Errorf("%s holds more than %d rows", a.purpose, maxRows)
}

func (a *account) close() { a.release(a.held.Load()) }

// leastRoom is what an operator may hold however full the pool is, so that spilling always gets on.
func (b *budget) leastRoom() int64 { return min(b.forWork/32, 4<<20) }

// room returns what an operator that starts now may hold before it spills.
func (b *budget) room() int64 { return max(b.lease.Charge(0)/2, b.leastRoom()) }
