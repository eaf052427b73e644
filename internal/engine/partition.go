package engine

import (
	"context"

	"github.com/asapd/asapd/internal/engine/keys"
	"github.com/asapd/asapd/internal/engine/spill"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

const (
	partitionBits  = 5
	partitionCount = 1 << partitionBits
	// blockBytes is about how much is written to disk, or read back, at one go.
	blockBytes = 64 << 10
)

// partition is the rows whose keys' hashes start with the same bits, in the order of the input.
type partition struct {
	spill.Table
	firstHash uint64
	// divisible says that it has several keys, so partitioning it again makes it smaller.
	divisible bool

	pending      vector.Batch // not yet written
	pendingBytes int64
}

func (p *partition) empty() bool { return len(p.Blocks) == 0 && p.pending.Rows == 0 }

func (p *partition) flush() error {
	err := p.Append(&p.pending)
	p.pending = vector.Batch{}
	p.pendingBytes = 0
	return err
}

// partitioner divides rows among partitions, which share one file.
type partitioner struct {
	file       *spill.File
	partitions [partitionCount]partition
	salt       uint64

	hashes []uint64
	ids    []int32
	picked vector.Batch
}

// newSalt returns a salt for partitioning that this run has not used, so that a partition divides again.
func (r *run) newSalt() uint64 {
	r.serial++
	return r.serial
}

// partition writes the columns of n that d asks for to disk, divided by some keys. The caller closes the file.
func (r *run) partition(ctx context.Context, n ir.Node, d demand, by []ir.Expr, salt uint64) (*partitioner, error) {
	file, err := spill.Create()
	if err != nil {
		return nil, err
	}
	held := r.account("partitioning", spills)
	defer held.close()
	held.force(partitionCount * blockBytes)
	p := &partitioner{file: file, salt: salt}
	for i := range p.partitions {
		p.partitions[i].File = file
	}
	width := len(d.columns)
	err = r.extended(ctx, n, d, by, r.inOrder(func(*lane) push {
		return func(b *vector.Batch) error {
			return p.add(&vector.Batch{Rows: b.Rows, Columns: b.Columns[:width]}, b.Columns[width:])
		}
	}))
	for i := 0; i < partitionCount && err == nil; i++ {
		err = p.partitions[i].flush()
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return p, nil
}

func (p *partitioner) add(b *vector.Batch, by []*vector.Vector) error {
	p.hashes = vector.Sized(p.hashes, b.Rows)
	p.ids = vector.Sized(p.ids, b.Rows)
	keys.Hash(p.hashes, by, p.salt)
	for row, hash := range p.hashes {
		p.ids[row] = int32(hash >> (64 - partitionBits))
	}
	starts, rows := keys.Buckets(p.ids, partitionCount)
	for i := range p.partitions {
		if err := p.addTo(&p.partitions[i], b, rows[starts[i]:starts[i+1]]); err != nil {
			return err
		}
	}
	return nil
}

func (p *partitioner) addTo(into *partition, b *vector.Batch, rows []int32) error {
	if len(rows) == 0 {
		return nil
	}
	if into.empty() {
		into.firstHash = p.hashes[rows[0]]
	}
	for i := 0; i < len(rows) && !into.divisible; i++ {
		into.divisible = p.hashes[rows[i]] != into.firstHash
	}
	if into.pending.Rows+len(rows) > vector.BatchRows || into.pendingBytes > blockBytes {
		if err := into.flush(); err != nil {
			return err
		}
	}
	into.pendingBytes += into.pending.Append(pickRows(&p.picked, b, rows))
	return nil
}

// eachPartition divides n's rows by some keys, and calls operate with each partition in turn.
func (r *run) eachPartition(ctx context.Context, n ir.Node, d demand, by []ir.Expr, operate func(in ir.Node, divisible bool) error) error {
	divided, err := r.partition(ctx, n, d, by, r.newSalt())
	if err != nil {
		return err
	}
	defer divided.file.Close()
	for i := range divided.partitions {
		p := &divided.partitions[i]
		if p.empty() {
			continue
		}
		in, forget := r.standIn(n, p.Table)
		err := operate(in, p.divisible)
		forget()
		if err != nil {
			return err
		}
	}
	return nil
}
