package tablestate

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
)

// sharedScan reads a table once for several runs of the engine. Each batch is lent to all of them
// at once, without a copy and while it is still in the cache.
type sharedScan struct {
	source    table.Table
	taps      []*tap
	wanted    []atomic.Bool // the columns that some run has asked for
	progress  func(rows int)
	listeners atomic.Int64

	mu  sync.Mutex // guards the source's scan, and err until the taps are closed
	err error
}

func newSharedScan(source table.Table, width, runs int, progress func(int)) *sharedScan {
	s := &sharedScan{source: source, wanted: make([]atomic.Bool, width), progress: progress}
	s.listeners.Store(int64(runs))
	for range runs {
		const waiting = 64 // more than there are readers, so that lending seldom blocks
		s.taps = append(s.taps, &tap{shared: s, loans: make(chan *loan, waiting)})
	}
	return s
}

// run reads the table with some goroutines, and returns when every batch has come back.
func (s *sharedScan) run(ctx context.Context, readers int) {
	defer func() {
		for _, t := range s.taps {
			close(t.loans)
		}
	}()
	scan, err := s.source.Scan(ctx)
	if err != nil {
		s.err = err
		return
	}
	defer scan.Close()
	ended := false
	next := func() (m table.Morsel) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.err == nil && !ended && s.listeners.Load() > 0 {
			m, s.err = scan.Next()
			ended = m == nil
		}
		return m
	}
	var running sync.WaitGroup
	for range readers {
		running.Go(func() {
			defer func() {
				if p := recover(); p != nil {
					s.fail(fmt.Errorf("internal error in reading a table: %v", p))
				}
			}()
			for m := next(); m != nil; m = next() {
				s.fail(s.lend(ctx, m))
			}
		})
	}
	running.Wait()
}

func (s *sharedScan) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
}

func (s *sharedScan) lend(ctx context.Context, m table.Morsel) (err error) {
	defer m.Close()
	l := &loan{morsel: m, columns: make([]column, len(s.wanted))}
	for ctx.Err() == nil && s.listeners.Load() > 0 {
		l.rows, err = m.Next()
		if l.rows == 0 || err != nil {
			return err
		}
		clear(l.columns)
		for c := range s.wanted { // here they are decoded side by side with other batches, and under no lock
			if s.wanted[c].Load() {
				l.column(c)
			}
		}
		l.out.Add(len(s.taps))
		for _, t := range s.taps {
			t.loans <- l
		}
		l.out.Wait()
		s.progress(l.rows)
	}
	return ctx.Err()
}

// loan is one batch, out with the runs.
type loan struct {
	morsel table.Morsel
	rows   int
	out    sync.WaitGroup

	mu      sync.Mutex
	columns []column
}

// column is a decoded column. A bad cell fails only the runs that read it.
type column struct {
	values *vector.Vector
	err    error
}

func (l *loan) column(i int) column {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := &l.columns[i]; c.values == nil && c.err == nil {
		c.values, c.err = l.morsel.Read(i, vector.All(l.rows))
	}
	return l.columns[i]
}

// tap is the table that one run scans, once.
type tap struct {
	shared  *sharedScan
	loans   chan *loan
	scanned bool
}

// errScannedTwice ends a run that starts again in order to spill: the rows that it has had are gone.
var errScannedTwice = errors.New("a shared scan cannot start again")

func (t *tap) Scan(context.Context) (table.Scan, error) {
	if t.scanned {
		return nil, errScannedTwice
	}
	t.scanned = true
	return t, nil
}

func (t *tap) Close() {}

func (t *tap) Next() (table.Morsel, error) {
	l, ok := <-t.loans
	if !ok {
		return nil, t.shared.err
	}
	return borrowed{table.Sliced(l.rows, func(i, _, _ int) (*vector.Vector, error) {
		if wanted := &t.shared.wanted[i]; !wanted.Load() {
			wanted.Store(true)
		}
		c := l.column(i)
		return c.values, c.err
	}), l}, nil
}

// drain gives back what is lent to a run that has ended.
func (t *tap) drain() {
	t.shared.listeners.Add(-1)
	for l := range t.loans {
		l.out.Done()
	}
}

type borrowed struct {
	table.Morsel
	loan *loan
}

func (b borrowed) Close() { b.loan.out.Done() }
