package postgres

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/asapd/asapd/internal/source/remote"
)

// noTime is the block of the rows whose time is NULL, and of all rows of a table without a time.
const noTime = math.MinInt64

// digest stands for the rows of one leaf in one block of time.
type digest struct{ rows, hash int64 }

// digests are those of some leaves, by the leaf's OID and the start of the block.
type digests map[uint32]map[int64]digest

// leaf is what is compared as a whole: a table or partition that stores rows, or a view.
type leaf struct {
	blocks map[int64]digest
	// sign and pulse are what they were before all its blocks were last compared.
	sign, pulse string
	compared    time.Time
	took        time.Duration
	// clean is when its sign was last seen unmoved.
	clean time.Time
	moved bool
}

// ledger holds the digests of one relation, and collects the times at which they change. It is safe for concurrent use.
type ledger struct {
	width int64 // of a block, in microseconds

	mu      sync.Mutex
	leaves  map[uint32]*leaf
	changed remote.Times // since the history's last link
	history *remote.History
	open    map[string]time.Time // the transactions that were last seen open, and when each was first
	recent  string               // the pulse before the recent blocks were last compared
}

// mostBlocks bounds the memory of a ledger, for the span of time that its table has at first.
const mostBlocks = 50_000

func newLedger(span time.Duration) *ledger {
	width := 24 * time.Hour
	for _, narrower := range []time.Duration{time.Hour, 5 * time.Minute} {
		if span/narrower <= mostBlocks {
			width = narrower
		}
	}
	return &ledger{width: width.Microseconds(), leaves: map[uint32]*leaf{}}
}

func holds(times remote.Times, block int64) bool {
	if block == noTime {
		return times.Null
	}
	return times.Holds(block)
}

// record takes what some leaves now have in some whole blocks. With no leaves named, it is of all.
func (l *ledger) record(found digests, within remote.Times, only ...uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var differing []int64
	for oid := range found {
		if l.leaves[oid] == nil {
			l.leaves[oid] = &leaf{blocks: map[int64]digest{}}
		}
	}
	for oid, known := range l.leaves {
		if len(only) > 0 && !slices.Contains(only, oid) {
			continue
		}
		for block := range known.blocks {
			if _, stays := found[oid][block]; !stays && holds(within, block) {
				delete(known.blocks, block)
				differing = append(differing, block)
			}
		}
		for block, now := range found[oid] {
			if known.blocks[block] != now {
				known.blocks[block] = now
				differing = append(differing, block)
			}
		}
	}
	l.note(differing)
}

// note adds some blocks to what has changed.
func (l *ledger) note(blocks []int64) {
	var times remote.Times
	for _, block := range blocks {
		switch block {
		case noTime:
			times.Null = true
		case remote.Unbounded, -remote.Unbounded:
			times.All = true
		default:
			times.Spans = append(times.Spans, remote.Span{First: block, Last: block + l.width - 1})
		}
	}
	l.changed.Add(times)
}

// observe takes the leaves that there are now, with their signs. The rows of the others are gone.
func (l *ledger) observe(signs map[uint32]string, pulse string, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for oid, known := range l.leaves {
		if _, stays := signs[oid]; !stays {
			l.note(slices.Collect(maps.Keys(known.blocks)))
			delete(l.leaves, oid)
		}
	}
	for oid, sign := range signs {
		if l.leaves[oid] == nil {
			l.leaves[oid] = &leaf{blocks: map[int64]digest{}}
		}
		known := l.leaves[oid]
		if known.pulse == pulse { // the counters have only caught up with what was compared
			known.sign = sign
		}
		known.moved = known.moved || known.sign != sign
		if !known.moved || known.clean.IsZero() {
			known.clean = now
		}
	}
}

// observeOpen takes the transactions that are open now.
func (l *ledger) observeOpen(transactions []string, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	open := map[string]time.Time{}
	for _, id := range transactions {
		open[id] = cmp.Or(l.open[id], now)
	}
	l.open = open
}

// mayHoldBackCounts reports whether a transaction has begun since a leaf was compared, and stays open. Its
// connection reports nothing meanwhile, not even the rows of the transaction before.
func (l *ledger) mayHoldBackCounts(known *leaf, now time.Time) bool {
	const lingers = 5 * time.Second
	for _, since := range l.open {
		if since.After(known.compared.Add(-known.took)) && now.Sub(since) >= lingers {
			return true
		}
	}
	return false
}

// How long a leaf rests between comparisons, as multiples of the time that comparing all leaves like it takes.
const (
	restWatched   = 20
	restUnwatched = 50
	// restUnmoved is for a leaf whose sign has not moved though other transactions have ended: counters can lag.
	restUnmoved = 300
	// watchedPeriod is how often a watched leaf that keeps moving is compared, whatever that costs.
	watchedPeriod = 35 * time.Second
	leastRest     = time.Second
)

// due returns the leaves whose blocks should all be compared now.
func (l *ledger) due(depth remote.Depth, pulse string, now time.Time) (oids []uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all, moved time.Duration
	for _, known := range l.leaves {
		all += known.took
		if known.moved {
			moved += known.took
		}
	}
	for oid, known := range l.leaves {
		rest := max(restUnmoved*all, leastRest)
		switch {
		case known.pulse == pulse || depth == remote.Recent:
			continue
		case depth == remote.Thorough:
			rest = 0
		case !known.moved && l.mayHoldBackCounts(known, now):
			rest = max(min(rest, watchedPeriod), restWatched*all)
		case known.moved && depth == remote.Watched:
			rest = max(min(restWatched*moved, watchedPeriod-moved), moved, leastRest)
		case known.moved:
			rest = max(restUnwatched*moved, leastRest)
		}
		if now.Sub(known.compared) >= rest {
			oids = append(oids, oid)
		}
	}
	slices.Sort(oids)
	return oids
}

// compared notes that all blocks of a leaf have been recorded, as they were at some time after it had a sign.
func (l *ledger) compared(oid uint32, sign, pulse string, began time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	*l.leaves[oid] = leaf{blocks: l.leaves[oid].blocks, sign: sign, pulse: pulse, compared: now, took: now.Sub(began), clean: began}
}

// isSettledAt reports whether the digests are those of the server at a pulse.
func (l *ledger) isSettledAt(pulse string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, known := range l.leaves {
		if known.pulse != pulse {
			return false
		}
	}
	return true
}

// publish ends a link of the history. It also returns since when a leaf has been in doubt, or the zero time.
func (l *ledger) publish(timed bool) (_ *remote.History, doubted time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed.All = l.changed.All || !timed && !l.changed.IsEmpty()
	l.history = l.history.Then(l.changed)
	l.changed = remote.Times{}
	for _, known := range l.leaves {
		if known.moved && (doubted.IsZero() || known.clean.Before(doubted)) {
			doubted = known.clean
		}
	}
	return l.history, doubted
}

// rowsByBlock returns how many rows each block within some times has.
func (l *ledger) rowsByBlock(within remote.Times) map[int64]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	rows := map[int64]int64{}
	for _, known := range l.leaves {
		for block, d := range known.blocks {
			if holds(within, block) {
				rows[block] += d.rows
			}
		}
	}
	return rows
}

// rowsIn returns how many rows the blocks have that some times touch.
func (l *ledger) rowsIn(times remote.Times) (all int64) {
	for _, rows := range l.rowsByBlock(times.Panes(l.width)) {
		all += rows
	}
	return all
}

// newest returns the start of the last block that has rows and starts before a time, or noTime.
func (l *ledger) newest(before int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	newest := int64(noTime)
	for _, known := range l.leaves {
		for block := range known.blocks {
			if block < before {
				newest = max(newest, block)
			}
		}
	}
	return newest
}
