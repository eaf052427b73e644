package store

import (
	"slices"

	"github.com/asapd/asapd/internal/engine/samples"
)

const (
	// chunkLen is the most samples that are compressed together.
	chunkLen = 128
	// openLen is how many sealed samples gather beside the unsealed ones, which each cycle compresses
	// again, before they join the closed chunks. A head for a window of five minutes never closes one.
	openLen = 32
	// fewChunks is how many a series may have for the old part of the first to be worth cutting off.
	fewChunks = 4
)

// packer advances a head's series, one after another. A series has closed chunks, which are sealed
// and shared with the head before, and then open ones.
type packer struct {
	from, wasSealed, sealed, to int64

	decoder samples.Decoder
	open    samples.Mixed
	chunks  []samples.Chunk
}

// advance returns a series' new chunks. Fresh is nil if the upstream has nothing new for it.
func (p *packer) advance(s samples.Series, fresh *samples.Series) ([]samples.Chunk, error) {
	for len(s.Chunks) > 0 && s.Chunks[0].MaxTime < p.from {
		s.Chunks = s.Chunks[1:]
	}
	if fresh == nil && (len(s.Chunks) == 0 || s.Chunks[len(s.Chunks)-1].MaxTime <= p.wasSealed) { // it has ended
		return s.Chunks, nil
	}
	closed := len(s.Chunks)
	for closed > 0 && (s.Chunks[closed-1].MaxTime > p.wasSealed || s.Chunks[closed-1].Len() < openLen) {
		closed--
	}
	p.chunks, s.Chunks = append(p.chunks[:0], s.Chunks[:closed]...), s.Chunks[closed:]
	kept, err := p.decoder.DecodeMixed(&s, p.from, p.wasSealed)
	if err != nil {
		return nil, err
	}
	if p.open = p.open.Slice(0, 0).Append(kept); fresh != nil {
		newer, err := p.decoder.DecodeMixed(fresh, max(p.from, p.wasSealed+1), p.to)
		if err != nil {
			return nil, err
		}
		p.open = p.open.Append(newer)
	}
	rest := p.open
	if ripe := rest.Between(p.from, p.sealed); len(ripe.T) >= openLen {
		if err := p.close(ripe); err != nil {
			return nil, err
		}
		rest = rest.Slice(len(ripe.T), len(rest.T))
	}
	p.chunks, err = compress(p.chunks, rest)
	return slices.Clone(p.chunks), err
}

// close adds sealed samples to the closed chunks, and cuts what is too old from the first of those.
func (p *packer) close(ripe samples.Mixed) error {
	if last := len(p.chunks) - 1; last >= 0 && p.chunks[last].Len()+openLen <= chunkLen {
		older, err := p.decode(last)
		if err != nil {
			return err
		}
		p.chunks, ripe = p.chunks[:last], older.Append(ripe)
	}
	var err error
	p.chunks, err = compress(p.chunks, ripe)
	if err != nil || p.chunks[0].MinTime >= p.from || len(p.chunks) > fewChunks {
		return err
	}
	first, err := p.decode(0)
	if err != nil || len(first.T) == 0 {
		return err
	}
	shorter, err := samples.AppendChunks(nil, first)
	p.chunks = slices.Replace(p.chunks, 0, 1, shorter...)
	return err
}

func (p *packer) decode(chunk int) (samples.Mixed, error) {
	return p.decoder.DecodeMixed(&samples.Series{Chunks: p.chunks[chunk : chunk+1]}, p.from, p.sealed)
}

func compress(chunks []samples.Chunk, points samples.Mixed) (_ []samples.Chunk, err error) {
	for i := 0; i < len(points.T) && err == nil; i += chunkLen {
		chunks, err = samples.AppendChunks(chunks, points.Slice(i, min(i+chunkLen, len(points.T))))
	}
	return chunks, err
}
