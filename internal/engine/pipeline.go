package engine

import (
	"context"
	"errors"
	"math"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

func recoverInto(err *error) {
	if p := recover(); p != nil {
		*err = sqlstate.InternalError.Errorf("internal error in the engine, please report it: %v\n%s", p, debug.Stack())
	}
}

// errOvertaken ends work on a morsel because an earlier one has ended the pipeline.
var errOvertaken = errors.New("an earlier morsel ended the pipeline")

// pipeline shares the morsels of one scan among workers. Of several errors it reports that of the
// earliest morsel, as one worker would, so a LIMIT that is met in time hides what lies past it.
type pipeline struct {
	ctx     context.Context
	workers int
	open    func(l *lane) func(table.Morsel) error
	running sync.WaitGroup

	handing sync.Mutex // guards scan, next and ended
	scan    table.Scan
	next    int64
	ended   bool

	turns    sync.Cond // its lock guards finished and err
	finished map[int64]bool
	turn     atomic.Int64 // the earliest morsel that is not finished
	failedAt atomic.Int64
	err      error
}

// lane is one worker of a pipeline.
type lane struct {
	*pipeline
	worker   int
	morsel   int64
	numbered int64          // rows of this morsel that have been given a position
	atEnd    []func() error // run after each morsel, the last added first
}

// drive runs a pipeline over t. open makes a worker's function for a morsel.
func (r *run) drive(ctx context.Context, t table.Table, open func(l *lane) func(table.Morsel) error) error {
	scan, err := t.Scan(ctx)
	if err != nil {
		return err
	}
	defer scan.Close()
	p := &pipeline{ctx: ctx, workers: r.env.Workers, open: open, scan: scan, next: r.morsels, finished: map[int64]bool{}}
	p.turns.L = &sync.Mutex{}
	p.turn.Store(p.next)
	p.failedAt.Store(math.MaxInt64)
	p.work(0)
	p.running.Wait()
	r.morsels = p.next
	return p.err
}

func (p *pipeline) work(worker int) {
	l := &lane{pipeline: p, worker: worker}
	var process func(table.Morsel) error
	for {
		m, err := l.take()
		if m == nil {
			if err != nil {
				l.finish(err)
			}
			return
		}
		err = guarded(func() error {
			defer m.Close()
			if process == nil {
				// Each worker starts the next, so a small table costs few goroutines.
				if worker+1 < p.workers {
					p.running.Go(func() { p.work(worker + 1) })
				}
				process = p.open(l)
			}
			return process(m)
		})
		for _, hook := range slices.Backward(l.atEnd) {
			if hookErr := guarded(hook); hookErr != nil {
				err = hookErr // It concerns earlier rows.
			}
		}
		l.finish(err)
	}
}

func guarded(f func() error) (err error) {
	defer recoverInto(&err)
	return f()
}

func (l *lane) take() (m table.Morsel, err error) {
	l.handing.Lock()
	defer l.handing.Unlock()
	if l.ended || l.failedAt.Load() != math.MaxInt64 {
		return nil, nil
	}
	l.morsel = l.next
	l.numbered = 0
	l.ended = true // unless the scan gives a morsel
	l.next++
	defer recoverInto(&err)
	if err := l.ctx.Err(); err != nil {
		return nil, err
	}
	m, err = l.scan.Next()
	if err != nil {
		return nil, err
	}
	l.ended = m == nil
	return m, nil
}

func (l *lane) finish(err error) {
	l.turns.L.Lock()
	defer l.turns.L.Unlock()
	if err != nil && l.morsel < l.failedAt.Load() {
		l.err = err
		l.failedAt.Store(l.morsel)
	}
	l.finished[l.morsel] = true
	for l.finished[l.turn.Load()] {
		delete(l.finished, l.turn.Add(1)-1)
	}
	l.turns.Broadcast()
}

// interrupted returns an error if work on the current morsel should stop.
func (l *lane) interrupted() error {
	if l.failedAt.Load() < l.morsel {
		return errOvertaken
	}
	return l.ctx.Err()
}

func (l *lane) awaitTurn() error {
	l.turns.L.Lock()
	for l.turn.Load() != l.morsel && l.failedAt.Load() > l.morsel {
		l.turns.Wait()
	}
	l.turns.L.Unlock()
	return l.interrupted()
}

// nextPositions takes n numbers that rise with the order of rows, across all lanes, and returns the first.
func (l *lane) nextPositions(n int) int64 {
	const rowBits = 38
	first := l.morsel<<rowBits + l.numbered
	l.numbered += int64(n)
	return first
}

// positions fills v with the next n positions.
func (l *lane) positions(v *vector.Vector, n int) *vector.Vector {
	first := l.nextPositions(n)
	values := vector.Reset[int64](v, n)
	for i := range values {
		values[i] = first + int64(i)
	}
	return v
}

// inOrder calls s's pushes one at a time, in the order of the morsels. A worker that is ahead keeps
// a bounded number of rows, and then waits.
func (r *run) inOrder(s sink) sink {
	maxWaitingBytes := min(16<<20, r.budget.forWork/16/int64(r.env.Workers))
	return func(l *lane) push {
		down := s(l)
		var waiting []*vector.Batch
		var bytes int64
		flush := func() error {
			if len(waiting) == 0 {
				return nil
			}
			err := l.awaitTurn()
			for i := 0; i < len(waiting) && err == nil; i++ {
				err = down(waiting[i])
			}
			r.budget.lease.Shrink(bytes)
			waiting = nil
			bytes = 0
			return err
		}
		l.atEnd = append(l.atEnd, flush)
		return func(b *vector.Batch) error {
			if l.turn.Load() != l.morsel || len(waiting) > 0 {
				kept := &vector.Batch{}
				size := kept.Append(b) + int64(b.Rows)
				waiting = append(waiting, kept)
				bytes += size
				free := r.budget.lease.Charge(size)
				if bytes < min(maxWaitingBytes, free) && l.turn.Load() != l.morsel {
					return nil
				}
				return flush()
			}
			if err := l.interrupted(); err != nil {
				return err
			}
			return down(b)
		}
	}
}

// emit starts a pipeline at a finished result.
func (r *run) emit(ctx context.Context, width int, d demand, s sink, results ...*vector.Batch) error {
	return r.scan(ctx, wholeTable(table.FromBatches(results...), width), d, s)
}
