package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"unique"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/native"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/summaries"
)

// Block is a part of a state's contents that is stored as a whole. Blocks compare equal while unchanged.
type Block struct{ block *block }

// Blocks returns the blocks that have a sealed instant, by their index.
func (c *Cells) Blocks() map[int64]Block {
	all := make(map[int64]Block, len(c.blocks))
	for _, b := range c.blocks {
		if slices.Max(b.status[:]) >= Unguarded {
			all[b.index] = Block{b}
		}
	}
	return all
}

// What a row's cells hold.
const (
	holdsValues = iota
	holdsSummaries
	holdsRuns
	holdsPacked     // summaries that stay encoded in memory
	holdsHistograms // or floats
)

func isPacked(s summaries.Quantiles) bool {
	_, packed := s.(*summaries.Packed)
	return packed
}

func appendFloats(out []byte, floats ...float64) []byte {
	for _, f := range floats {
		out = binary.LittleEndian.AppendUint64(out, math.Float64bits(f))
	}
	return out
}

func appendBytes(out, data []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(data))), data...)
}

// Encode returns the block's bytes, as docs/operating.md describes them. Only sealed instants count.
func (b Block) Encode() (out []byte, err error) {
	out = binary.AppendVarint(make([]byte, 0, b.block.bytes), b.block.index)
	var sealed [blockLen / 8]byte
	for i, s := range b.block.status {
		if s >= Unguarded {
			sealed[i/8] |= 1 << (i % 8)
		}
	}
	out = append(out, sealed[:]...)
	var decoder samples.Decoder
	for _, r := range b.block.rows {
		r = r.unpacked(nil, &decoder)
		holds := byte(holdsValues)
		if slices.ContainsFunc(r.summaries, isPacked) {
			holds = holdsPacked
		} else if r.summaries != nil {
			holds = holdsSummaries
		} else if r.runs != nil {
			holds = holdsRuns
		} else if r.histograms != nil {
			holds = holdsHistograms
		}
		out = appendFloats(append(appendBytes(out, []byte(r.labels.Value())), holds, byte(r.from), byte(len(r.values))), r.values...)
		for i, v := range r.values {
			switch {
			case series.IsAbsent(v):
			case r.summaries != nil:
				encoded, err := r.summaries[i].AppendBinary(nil)
				if err != nil {
					return nil, err
				}
				out = appendBytes(out, encoded)
			case holds == holdsHistograms && r.histograms[i] == nil:
				out = appendBytes(out, nil)
			case holds == holdsHistograms:
				encoded, err := native.Encode(r.histograms[i])
				if err != nil {
					return nil, err
				}
				out = appendBytes(out, encoded)
			case holds == holdsRuns:
				x := &r.runs[i]
				out = binary.AppendVarint(binary.AppendVarint(out, x.FirstTime), x.LastTime)
				out = appendFloats(out, x.Count, x.First, x.Last, x.BeforeResets, x.Resets, x.Changes, x.Sum.Rounded, x.Sum.Lost, x.Min, x.Max)
			}
		}
	}
	return out, nil
}

// decoder reads from bytes. After a failure it gives zeros, and keeps the error.
type decoder struct {
	rest []byte
	err  error
}

var errShort = errors.New("it ends too soon")

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.rest, d.err = nil, errShort
		return make([]byte, min(n, blockLen))
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) uvarint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.rest, d.err = nil, errShort
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) varint() int64 {
	v := d.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

func (d *decoder) float() float64 { return math.Float64frombits(binary.LittleEndian.Uint64(d.take(8))) }

func (d *decoder) row() (r row, holds byte) {
	labels := d.take(d.uvarint())
	header := d.take(3)
	holds, r = header[0], row{labels: unique.Make(labelset.Set(labels)), from: int(header[1]), values: make([]float64, header[2])}
	if d.err == nil && (holds > holdsHistograms || len(r.values) == 0 || r.end() > blockLen || !json.Valid(labels) || labels[0] != '{') {
		d.err = errors.New("a row is malformed")
	}
	for i := range r.values {
		r.values[i] = d.float()
	}
	switch holds {
	case holdsSummaries, holdsPacked:
		r.summaries = make([]summaries.Quantiles, len(r.values))
	case holdsRuns:
		r.runs = make([]summaries.Run, len(r.values))
	case holdsHistograms:
		r.histograms = make([]*native.Histogram, len(r.values))
	}
	for i, v := range r.values {
		switch {
		case series.IsAbsent(v) || d.err != nil:
		case r.summaries != nil:
			if encoded := d.take(d.uvarint()); d.err == nil {
				r.summaries[i], d.err = summaries.DecodeQuantiles(encoded)
			}
			if holds == holdsPacked && d.err == nil {
				r.summaries[i], d.err = summaries.Pack(r.summaries[i])
			}
		case holds == holdsHistograms:
			if encoded := d.take(d.uvarint()); d.err == nil && len(encoded) > 0 {
				r.histograms[i], d.err = native.Decode(encoded)
			}
		case holds == holdsRuns:
			x := &r.runs[i]
			x.FirstTime, x.LastTime = d.varint(), d.varint()
			for _, f := range []*float64{&x.Count, &x.First, &x.Last, &x.BeforeResets, &x.Resets, &x.Changes, &x.Sum.Rounded, &x.Sum.Lost, &x.Min, &x.Max} {
				*f = d.float()
			}
		}
	}
	return r, holds
}

// WithBlock returns the contents with an encoded block added.
func (c *Cells) WithBlock(data []byte) (*Cells, error) {
	d := decoder{rest: data}
	b := &block{index: d.varint()}
	for i, bits := range d.take(blockLen / 8) {
		for j := range 8 {
			b.status[8*i+j] = Sealed * Status(bits>>j&1)
		}
	}
	for first := -1; len(d.rest) > 0 && d.err == nil; {
		r, holds := d.row()
		if holds == holdsHistograms { // it may stand beside rows of floats
			holds = holdsValues
		}
		if b.rows = append(b.rows, r); first >= 0 && int(holds) != first {
			return nil, errors.New("its rows hold different kinds of cell")
		}
		first = int(holds)
	}
	at, taken := c.find(b.index)
	if d.err != nil {
		return nil, d.err
	}
	if limit := math.MaxInt64 / 4 / blockLen / c.step; taken || b.index > limit || b.index < -limit {
		return nil, fmt.Errorf("block %d is out of place", b.index)
	}
	b.rows = slices.Clone(b.rows)
	b.measure()
	b.packIfClosed()
	out := *c
	out.blocks = slices.Insert(slices.Clone(c.blocks), at, b)
	return &out, nil
}

type storedObservation struct {
	Observation
	Last int64 `json:"last"`
}

// EncodeObserved returns the observed label values as JSON.
func (c *Cells) EncodeObserved() ([]byte, error) {
	all := make([]storedObservation, 0, len(c.seen))
	for o, last := range c.seen {
		all = append(all, storedObservation{o, last})
	}
	return json.Marshal(all)
}

// WithObserved returns the contents with the label values that EncodeObserved gave.
func (c *Cells) WithObserved(data []byte) (*Cells, error) {
	var all []storedObservation
	if err := json.Unmarshal(data, &all); err != nil {
		return nil, err
	}
	out := *c
	out.seen = make(map[Observation]int64, len(all))
	for _, s := range all {
		out.seen[s.Observation] = s.Last
	}
	return &out, nil
}
