package samples

import "github.com/prometheus/prometheus/tsdb/chunkenc"

// Chunk is a compressed run of samples. Any in its data that lie outside its times do not count,
// so it is cut without being decoded.
type Chunk struct {
	MinTime, MaxTime int64
	packed           string // the encoding's byte and then the data, which makes the header a third smaller
}

// NewChunk returns a chunk with a copy of data, which is in one of Prometheus's encodings.
func NewChunk(minTime, maxTime int64, encoding chunkenc.Encoding, data []byte) Chunk {
	return Chunk{minTime, maxTime, string([]byte{byte(encoding)}) + string(data)}
}

// Compress returns the chunk of some samples, of which there are from 1 to 65,535.
func Compress(p Points) Chunk {
	c := chunkenc.NewXORChunk()
	appender, err := c.Appender()
	if err != nil {
		panic(err) // only a chunk with damaged contents has no appender
	}
	for i, t := range p.T {
		appender.Append(0, t, p.V[i])
	}
	return NewChunk(p.T[0], p.T[len(p.T)-1], chunkenc.EncXOR, c.Bytes())
}

// Encoding returns that of the chunk's data.
func (c Chunk) Encoding() chunkenc.Encoding { return chunkenc.Encoding(c.packed[0]) }

func (c Chunk) holdsHistograms() bool {
	return c.Encoding() != chunkenc.EncXOR && c.Encoding() != chunkenc.EncXOR2
}

// Data returns the encoded samples. The compiler spares the copy where they are only read.
func (c Chunk) Data() []byte { return []byte(c.packed[1:]) }

// Len returns the number of samples in a chunk's data.
func (c Chunk) Len() int {
	count := int(c.packed[1])<<8 | int(c.packed[2])
	if c.Encoding() == chunkenc.EncHistogramST || c.Encoding() == chunkenc.EncFloatHistogramST {
		return count & (1<<14 - 1) // the two bits above are flags
	}
	return count
}

// Bytes estimates the memory that the chunk holds.
func (c Chunk) Bytes() int64 {
	const header = 32
	return int64(header + len(c.packed))
}
