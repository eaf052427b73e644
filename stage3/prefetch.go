package stage3

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/ir"
)

// Finding covers is most of the work of building a problem, and depends on nothing that is built.
// So while the builder takes the queries from the first on, other cores find covers from the last back.

// foundCovers is a goal's covers, and those of them that suit the plan in which it was met.
type foundCovers struct {
	root          ir.ID
	all, suitable []coverage.Cover
}

// prefetcher is the other cores' work.
type prefetcher struct {
	found     sync.Map     // goalKey to foundCovers
	unclaimed atomic.Int64 // how many queries, from the first on
	built     atomic.Int64 // likewise
	working   sync.WaitGroup
}

// eachQuery calls do for each query in order, while other cores find the covers of some of its candidates.
func (b *builder) eachQuery(queries []Query, candidates func(Query) []ir.Candidate, do func(i int)) {
	b.built.Store(0)
	b.startPrefetch(queries, candidates)
	for i := range queries {
		b.built.Store(int64(i))
		do(i)
	}
	b.working.Wait()
	b.found.Clear()
}

func (b *builder) startPrefetch(queries []Query, candidates func(Query) []ir.Candidate) {
	const run = 32 // neighbouring queries have much in common
	b.unclaimed.Store(int64(len(queries)))
	for range min(runtime.GOMAXPROCS(0)-1, len(queries)/run) {
		b.working.Go(func() {
			defer func() { _ = recover() }() // the builder will meet the same panic, where its caller can recover
			splitter := coverage.NewSplitter()
			for {
				to := b.unclaimed.Add(-run) + run
				if to-run <= b.built.Load() || b.stopped() {
					return
				}
				for _, q := range queries[to-run : to] {
					for _, c := range candidates(q) {
						b.prefetch(splitter, c.Plan, c.Plan, b.contextOf(q, c.Plan))
					}
				}
			}
		})
	}
}

func (b *builder) prefetch(splitter *coverage.Splitter, root, n ir.Node, key goalKey) {
	key.node = n.ID()
	if _, seen := b.found.Load(key); seen {
		return
	}
	all := b.index.Covers(splitter, n, key.grid)
	b.found.Store(key, foundCovers{root.ID(), all, b.suitable(all, root, n, key)})
	for i, in := range n.Inputs() {
		below := key
		below.grid = key.grid.Below(n, i)
		b.prefetch(splitter, root, in, below)
	}
}

// coversOf returns the covers that a goal may use. They are the same whether or not a scout was there.
func (b *builder) coversOf(root, n ir.Node, key goalKey) []coverage.Cover {
	known, _ := b.found.Load(key)
	switch s, ok := known.(foundCovers); {
	case b.stopped():
		return nil
	case !ok:
		return b.suitable(b.index.Covers(b.splitter, n, key.grid), root, n, key)
	case s.root != root.ID():
		return b.suitable(s.all, root, n, key)
	default:
		return s.suitable
	}
}

func (b *builder) suitable(covers []coverage.Cover, root, n ir.Node, key goalKey) []coverage.Cover {
	return slices.DeleteFunc(slices.Clone(covers), func(c coverage.Cover) bool {
		return !Acceptable(root, n, c, key.accuracy) || b.model.Verbatim && !coverage.Verbatim(root, n, c, key.grid)
	})
}
