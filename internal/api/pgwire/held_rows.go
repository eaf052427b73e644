package pgwire

import (
	"errors"
	"sort"

	"github.com/asapd/asapd/internal/engine/spill"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/memory"
)

// mostInMemory is how much of a portal's rows stays in memory if there is a disk for the rest.
// It is little, since a client may leave a cursor open for hours.
const mostInMemory = 1 << 20

// heldRows are the rows of a portal that is read in parts, as a cursor is.
type heldRows struct {
	pool  *memory.Pool
	lease *memory.Lease
	file  *spill.File // nil until a batch is spilled

	batches []heldBatch
	rows    int
	at      int // the row that was read last, from 1; 0 is before the first, and rows+1 after the last

	// The batch that was last read from the file, for a client that fetches a few rows at a time.
	loaded      *vector.Batch
	loadedBlock spill.Block
	largest     int // bytes of the largest block
}

// heldBatch is in memory, or else in a block of the file.
type heldBatch struct {
	before   int // rows in the batches before it
	inMemory *vector.Batch
	block    spill.Block
}

// rowRange is some rows in the order in which they are fetched.
type rowRange struct {
	first     int // from 1
	count     int
	direction int // 1 or -1
}

func newHeldRows(pool *memory.Pool) *heldRows {
	return &heldRows{pool: pool, lease: pool.Begin("a result that is fetched in parts")}
}

func (h *heldRows) close() {
	h.lease.Close()
	if h.file != nil {
		h.file.Close()
	}
}

// add keeps a copy of some rows.
func (h *heldRows) add(b *vector.Batch) error {
	for from := 0; from < b.Rows; from += vector.BatchRows {
		part := b.Slice(from, min(from+vector.BatchRows, b.Rows))
		kept, err := h.keep(part)
		if err != nil {
			return err
		}
		kept.before = h.rows
		h.batches = append(h.batches, kept)
		h.rows += part.Rows
	}
	return nil
}

func (h *heldRows) keep(b *vector.Batch) (heldBatch, error) {
	if h.file != nil {
		return h.write(b)
	}
	copied := &vector.Batch{}
	bytes := copied.Append(b)
	isSmall := h.lease.Used()+bytes <= mostInMemory && h.pool.Leased()+bytes <= h.pool.ForWork()/2
	if isSmall && h.lease.Grow(bytes) == nil {
		return heldBatch{inMemory: copied}, nil
	}
	file, diskErr := spill.Create()
	if diskErr == nil {
		h.file = file
		return h.write(b)
	}
	if err := h.lease.Grow(bytes); err != nil {
		return heldBatch{}, errors.Join(err, diskErr)
	}
	return heldBatch{inMemory: copied}, nil
}

func (h *heldRows) write(b *vector.Batch) (heldBatch, error) {
	const copies = 2 // the file's buffer, and the loaded batch
	block, err := h.file.Write(b)
	if block.Bytes > h.largest {
		h.lease.Charge(copies * int64(block.Bytes-h.largest))
		h.largest = block.Bytes
	}
	return heldBatch{block: block}, err
}

func (h *heldRows) load(b heldBatch) (*vector.Batch, error) {
	if b.inMemory != nil {
		return b.inMemory, nil
	}
	if b.block != h.loadedBlock {
		read, err := h.file.Read(b.block)
		if err != nil {
			return nil, err
		}
		h.loaded = read
		h.loadedBlock = b.block
	}
	return h.loaded, nil
}

// step moves by a number of rows, backward if it is negative, and returns those that it reaches.
func (h *heldRows) step(count int) rowRange {
	from := h.at
	current := h.jump(from + min(count, h.rows+1))
	switch {
	case count > 0:
		return rowRange{first: from + 1, count: max(min(h.at, h.rows)-from, 0), direction: 1}
	case count < 0:
		return rowRange{first: from - 1, count: max(from-max(h.at, 1), 0), direction: -1}
	}
	return current
}

// jump moves to a row, and returns it if there is one.
func (h *heldRows) jump(to int) rowRange {
	h.at = min(max(to, 0), h.rows+1)
	if h.at == 0 || h.at > h.rows {
		return rowRange{}
	}
	return rowRange{first: h.at, count: 1, direction: 1}
}

// send hands some of the rows on, a batch at a time.
func (h *heldRows) send(r rowRange, to yield) error {
	for r.count > 0 {
		next := sort.Search(len(h.batches), func(i int) bool { return h.batches[i].before >= r.first })
		held := h.batches[next-1]
		source, err := h.load(held)
		if err != nil {
			return err
		}
		var rows []int32
		for r.count > 0 && r.first > held.before && r.first <= held.before+source.Rows {
			rows = append(rows, int32(r.first-held.before-1))
			r.first += r.direction
			r.count--
		}
		b := &vector.Batch{}
		b.Gather(source, rows)
		if err := to(b); err != nil {
			return err
		}
	}
	return nil
}
