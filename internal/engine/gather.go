package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/asapd/asapd/internal/engine/spill"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// feed pushes all the rows of an input into a sink.
type feed func(sink) error

// part is a batch that an operator holds, with the position of its first row in the input.
type part struct {
	position int64
	batch    *vector.Batch
}

func batchesOf(parts []part) []*vector.Batch {
	batches := make([]*vector.Batch, len(parts))
	for i, p := range parts {
		batches[i] = p.batch
	}
	return batches
}

// gatherer holds the whole input of an operator.
type gatherer struct {
	held *account
	// bytesPerRow is what the operator will need besides the rows themselves.
	bytesPerRow int64
	// evict takes the parts, in order, each time that the account is full. Without it, gather fails.
	evict func([]part) error

	mu      sync.Mutex
	parts   []part
	rows    int
	bytes   int64
	evicted bool
}

// gather returns all that in pushes, in order. If any of it had to be evicted, all of it is.
func (g *gatherer) gather(in feed) ([]*vector.Batch, error) {
	err := in(func(l *lane) push {
		return func(b *vector.Batch) error {
			const headerBytes = 160 // of a vector, which matters where batches are small
			kept := &vector.Batch{}
			bytes := kept.Append(b) + headerBytes*int64(len(b.Columns)+1) + g.bytesPerRow*int64(b.Rows)
			return g.add(part{l.nextPositions(b.Rows), kept}, bytes)
		}
	})
	if err != nil {
		return nil, err
	}
	if g.evicted {
		return nil, g.evictAll()
	}
	return batchesOf(g.takeParts()), nil
}

func (g *gatherer) add(p part, bytes int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.parts = append(g.parts, p)
	g.rows += p.batch.Rows
	g.bytes += bytes
	err := g.held.add(bytes)
	if err == nil && g.rows > maxRows {
		err = g.held.tooManyRows()
	}
	if g.evict != nil && g.held.isFull(err) {
		return g.evictAll()
	}
	return err
}

func (g *gatherer) takeParts() []part {
	parts := g.parts
	g.parts = nil
	slices.SortFunc(parts, func(a, b part) int { return cmp.Compare(a.position, b.position) })
	return parts
}

func (g *gatherer) evictAll() error {
	if len(g.parts) == 0 {
		return nil
	}
	g.evicted = true
	err := g.evict(g.takeParts())
	g.held.release(g.bytes)
	g.rows = 0
	g.bytes = 0
	return err
}

// buffer is the rows of an input, in order: either all in memory, or all on disk.
type buffer struct {
	batches []*vector.Batch
	onDisk  spill.Table
}

func (b *buffer) spilled() bool { return b.onDisk.File != nil }

func (b *buffer) table() table.Table {
	if b.spilled() {
		return b.onDisk
	}
	return table.FromBatches(b.batches...)
}

func (b *buffer) close() {
	if b.spilled() {
		b.onDisk.File.Close()
	}
}

// newBuffer holds all that in pushes. It stays in memory if it fits with some more bytes for each row.
func newBuffer(held *account, bytesPerRow int64, in feed) (*buffer, error) {
	type placedBlock struct {
		position int64
		spill.Block
	}
	b := &buffer{}
	var blocks []placedBlock
	write := func(parts []part) (err error) {
		if !b.spilled() {
			b.onDisk.File, err = spill.Create()
		}
		for i := 0; i < len(parts) && err == nil; i++ {
			written := spill.Table{File: b.onDisk.File}
			err = written.Append(parts[i].batch)
			for _, block := range written.Blocks {
				blocks = append(blocks, placedBlock{parts[i].position, block})
			}
		}
		return err
	}
	g := gatherer{held: held, bytesPerRow: bytesPerRow, evict: write}
	batches, err := g.gather(in)
	if err != nil {
		b.close()
		return nil, err
	}
	b.batches = batches
	slices.SortStableFunc(blocks, func(a, b placedBlock) int { return cmp.Compare(a.position, b.position) })
	for _, block := range blocks {
		b.onDisk.Blocks = append(b.onDisk.Blocks, block.Block)
	}
	return b, nil
}

// rowsOf returns the feed of the columns of n that d asks for.
func (r *run) rowsOf(ctx context.Context, n ir.Node, d demand) feed {
	return func(s sink) error { return r.extended(ctx, n, d, nil, s) }
}

// standIn returns a node with the columns of n and the rows of t, so that an operator can run again
// over a part of its input. It is valid until forget is called.
func (r *run) standIn(n ir.Node, t table.Table) (node ir.Node, forget func()) {
	r.serial++
	node = ir.ReadState{State: fmt.Sprint("spilled rows ", r.serial), Columns: n.Schema()}.Build()
	r.kept[node.ID()] = t
	return node, func() { delete(r.kept, node.ID()) }
}

// withBuffered runs n once, and gives use a node that reads its rows any number of times.
func (r *run) withBuffered(ctx context.Context, n ir.Node, d demand, purpose string, use func(ir.Node) error) error {
	held := r.account(purpose, spills)
	defer held.close()
	rows, err := newBuffer(held, 0, r.rowsOf(ctx, n, d))
	if err != nil {
		return err
	}
	defer rows.close()
	node, forget := r.standIn(n, rows.table())
	defer forget()
	return use(node)
}
