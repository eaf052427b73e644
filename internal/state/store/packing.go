package store

import "github.com/asapd/asapd/internal/engine/samples"

// positions stand for the times of a row's cells when they are compressed like samples.
var positions = func() (all [blockLen]int64) {
	for i := range all {
		all[i] = int64(i)
	}
	return all
}()

// packIfClosed compresses the rows of a block that is not yet published, if its last instant is
// sealed. A row that would not shrink by a third, as most rates do not, stays plain and is read without decoding.
func (b *block) packIfClosed() {
	const plainBytes = 8
	if b.status[blockLen-1] < Unguarded {
		return
	}
	for i := range b.rows {
		r := &b.rows[i]
		if r.packed != nil || r.summaries != nil || r.runs != nil || r.histograms != nil {
			continue
		}
		chunk := samples.Compress(samples.Points{T: positions[:len(r.values)], V: r.values})
		if 3*chunk.Bytes() <= 2*plainBytes*int64(len(r.values)) {
			r.packed = &chunk
			r.values = nil
		}
	}
	b.measure()
}

// unpacked returns the row with plain values. If they have to be decoded, they are put in a scratch, which may be nil.
func (r row) unpacked(scratch *Scratch, decoder *samples.Decoder) row {
	if r.packed == nil {
		return r
	}
	points, err := decoder.Decode(&samples.Series{Chunks: []samples.Chunk{*r.packed}}, 0, blockLen)
	if err != nil {
		panic(err) // it was compressed here, and has never left memory
	}
	r.values = scratch.take(len(points.V))
	copy(r.values, points.V)
	r.packed = nil
	return r
}
