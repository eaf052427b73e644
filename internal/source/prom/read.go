package prom

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/ir"
)

// Reader reads raw samples by remote read.
type Reader struct {
	Client *Client
	// External holds the names of the labels that the upstream adds to what it sends this way.
	External []string
	// MaxBytes bounds the memory of one read; 0 is no bound.
	MaxBytes int64
	// Witness names the server that is read. Without one, each read takes whichever answers.
	Witness Witness
	// Histograms says that the caller can evaluate native histograms. Otherwise one fails the read.
	Histograms bool
}

// ErrTooLarge says that a read or an answer passed its bound on memory.
var ErrTooLarge = errors.New("the samples take more memory than a read may use")

// maxExternal bounds the external labels, since a read has a query for each subset of them.
const maxExternal = 6

var errCutShort = errors.New("the stream ended early")

// Select implements [samples.Source]. Its series come in the order of their labels.
func (r Reader) Select(ctx context.Context, scan *ir.Scan, from, to int64) (all []samples.Series, err error) {
	if len(r.Witness) == 0 && scan.Table.Name != "" {
		r.Witness, err = r.Client.NewWitness(ctx, nil, []string{scan.Table.Name}, min(to, time.Now().UnixMilli()), r.Histograms)
		if err != nil {
			return nil, err
		}
	}
	err = r.Client.untilWitnessed(ctx, r.Witness, func() error {
		all, err = r.read(ctx, scan, from, to)
		return err
	})
	if errors.Is(err, ErrServerByQuery) { // the server is there, and its streams end before the witness
		err = errCutShort
	}
	return all, err
}

// request asks for the witness, the scan, and the witness's first sample again. The stream has no
// end marker of its own, so that sample is how a whole one is told from one that was cut between frames.
func (r Reader) request(scan *ir.Scan, from, to int64) *prompb.ReadRequest {
	request := &prompb.ReadRequest{AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{prompb.ReadRequest_STREAMED_XOR_CHUNKS}}
	for _, sample := range r.Witness {
		request.Queries = append(request.Queries, &prompb.Query{StartTimestampMs: sample.Time, EndTimestampMs: sample.Time, Matchers: r.encode(sample.matchers())})
	}
	for own := range 1 << len(r.External) {
		request.Queries = append(request.Queries, &prompb.Query{StartTimestampMs: from, EndTimestampMs: to, Matchers: r.matchers(scan, own)})
	}
	if len(r.Witness) > 0 {
		request.Queries = append(request.Queries, request.Queries[0])
	}
	return request
}

func (r Reader) read(ctx context.Context, scan *ir.Scan, from, to int64) ([]samples.Series, error) {
	body, err := r.request(scan, from, to).Marshal()
	if err != nil {
		return nil, err
	}
	resp, err := r.Client.send(ctx, http.MethodPost, "/api/v1/read", nil, http.Header{
		"Content-Type": {"application/x-protobuf"}, "Content-Encoding": {"snappy"}, "Accept-Encoding": {"identity"},
		"X-Prometheus-Remote-Read-Version": {"0.1.0"},
	}, bytes.NewReader(snappy.Encode(nil, body)))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if kind := resp.Header.Get("Content-Type"); !strings.Contains(kind, "ChunkedReadResponse") {
		return nil, fmt.Errorf("remote read answered with %q rather than streamed chunks", kind)
	}
	all, err := r.decode(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", promql.Selector(scan), err)
	}
	return all, nil
}

var matcherTypes = map[labels.MatchType]prompb.LabelMatcher_Type{
	labels.MatchEqual: prompb.LabelMatcher_EQ, labels.MatchNotEqual: prompb.LabelMatcher_NEQ,
	labels.MatchRegexp: prompb.LabelMatcher_RE, labels.MatchNotRegexp: prompb.LabelMatcher_NRE,
}

func (r Reader) encode(matchers []labels.Matcher) (all []*prompb.LabelMatcher) {
	for _, m := range matchers {
		if m.Type == labels.MatchEqual && slices.Contains(r.External, m.Name) { // the upstream would rewrite an equality
			m.Type = labels.MatchRegexp
			m.Value = regexp.QuoteMeta(m.Value)
		}
		all = append(all, &prompb.LabelMatcher{Type: matcherTypes[m.Type], Name: m.Name, Value: m.Value})
	}
	return all
}

// matchers selects the scan's series that have, of their own, just the external labels whose bits
// are set. Only so can a label that was added be told from one that the series has.
func (r Reader) matchers(scan *ir.Scan, own int) []*prompb.LabelMatcher {
	matchers, _ := promql.Matchers(scan)
	all := r.encode(matchers)
	if len(all) == 0 {
		all = append(all, &prompb.LabelMatcher{Type: prompb.LabelMatcher_NEQ, Name: ir.MetricName})
	}
	for bit, name := range r.External {
		m := &prompb.LabelMatcher{Type: prompb.LabelMatcher_EQ, Name: name}
		if own&(1<<bit) != 0 {
			m.Type = prompb.LabelMatcher_NEQ
		}
		all = append(all, m)
	}
	return all
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// readFrame returns the next message of a stream, or io.EOF at its end. The stream has no end
// marker and an error may follow as text, so anything but a whole, sound frame fails the read.
func readFrame(in *bufio.Reader, buffer []byte) ([]byte, error) {
	const maxFrame = 64 << 20
	size, err := binary.ReadUvarint(in)
	if err != nil {
		return nil, err
	}
	if size > maxFrame {
		return nil, fmt.Errorf("a frame of %d bytes", size)
	}
	buffer = slices.Grow(buffer[:0], int(size)+crc32.Size)[:int(size)+crc32.Size]
	if _, err := io.ReadFull(in, buffer); err != nil {
		return nil, fmt.Errorf("the stream was cut: %w", io.ErrUnexpectedEOF)
	}
	if crc32.Checksum(buffer[crc32.Size:], castagnoli) != binary.BigEndian.Uint32(buffer) {
		return nil, errors.New("a frame fails its checksum")
	}
	return buffer, nil
}

func (r Reader) decode(stream io.Reader) (all []samples.Series, err error) {
	in := bufio.NewReaderSize(stream, 1<<16)
	var (
		frame   []byte
		size    int64
		builder labelset.Builder
	)
	witnessed := make([]bool, len(r.Witness))
	ended := len(r.Witness) == 0
	for {
		frame, err = readFrame(in, frame)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		var message prompb.ChunkedReadResponse
		if err := message.Unmarshal(frame[crc32.Size:]); err != nil {
			return nil, err
		}
		own := message.QueryIndex - int64(len(r.Witness))
		switch {
		case message.QueryIndex < 0:
			return nil, errors.New("a frame answers no query")
		case own < 0:
			witnessed[message.QueryIndex] = witnessed[message.QueryIndex] || r.has(&message, r.Witness[message.QueryIndex])
			continue
		case slices.Contains(witnessed, false):
			return nil, errNotWitnessed
		case own >= 1<<len(r.External):
			ended = true
			continue
		}
		for _, s := range message.ChunkedSeries {
			series, err := r.convert(s, own, &builder)
			if err != nil {
				return nil, err
			}
			size += series.Bytes()
			if r.MaxBytes > 0 && size > r.MaxBytes {
				return nil, ErrTooLarge
			}
			if last := len(all) - 1; last >= 0 && all[last].Labels == series.Labels { // a series may span frames
				all[last].Chunks = append(all[last].Chunks, series.Chunks...)
			} else {
				all = append(all, series)
			}
		}
	}
	if slices.Contains(witnessed, false) {
		return nil, errNotWitnessed
	}
	if !ended {
		return nil, errCutShort
	}
	slices.SortFunc(all, func(a, b samples.Series) int { return labelset.Compare(a.Labels, b.Labels) })
	return all, nil
}

// has reports whether a frame holds a sample.
func (r Reader) has(message *prompb.ChunkedReadResponse, sample WitnessSample) bool {
	r.Histograms = sample.IsCount
	return slices.ContainsFunc(message.ChunkedSeries, func(s *prompb.ChunkedSeries) bool {
		series, err := r.convert(s, 0, new(labelset.Builder))
		if err != nil {
			return false
		}
		points, err := new(samples.Decoder).DecodeMixed(&series, sample.Time, sample.Time)
		if len(points.H) > 0 {
			return points.H[0].Count == sample.Value
		}
		return err == nil && slices.Contains(points.V, sample.Value)
	})
}

var (
	floatEncodings     = map[prompb.Chunk_Encoding]chunkenc.Encoding{prompb.Chunk_XOR: chunkenc.EncXOR, prompb.Chunk_XOR2: chunkenc.EncXOR2}
	histogramEncodings = map[prompb.Chunk_Encoding]chunkenc.Encoding{
		prompb.Chunk_HISTOGRAM:          chunkenc.EncHistogram,
		prompb.Chunk_HISTOGRAM_ST:       chunkenc.EncHistogramST,
		prompb.Chunk_FLOAT_HISTOGRAM:    chunkenc.EncFloatHistogram,
		prompb.Chunk_FLOAT_HISTOGRAM_ST: chunkenc.EncFloatHistogramST,
	}
)

func (r Reader) convert(s *prompb.ChunkedSeries, own int64, b *labelset.Builder) (out samples.Series, err error) {
	for _, l := range s.Labels {
		if l.Name == "__type__" || l.Name == "__unit__" {
			err = fmt.Errorf("a series has the label %s: %w", l.Name, samples.ErrUnsupported)
		}
		if bit := slices.Index(r.External, l.Name); bit < 0 || own&(1<<bit) != 0 {
			b.Add(l.Name, l.Value)
		}
	}
	out = samples.Series{Labels: b.Set(), Chunks: make([]samples.Chunk, len(s.Chunks))}
	for i, c := range s.Chunks {
		encoding, ok := floatEncodings[c.Type]
		if !ok && r.Histograms {
			encoding, ok = histogramEncodings[c.Type]
		}
		if !ok {
			kind := "a chunk of the unknown encoding " + c.Type.String()
			if strings.Contains(c.Type.String(), "HISTOGRAM") {
				kind = "a native histogram"
			}
			return out, fmt.Errorf("%s holds %s: %w", out.Labels.Get(ir.MetricName), kind, samples.ErrUnsupported)
		}
		out.Chunks[i] = samples.NewChunk(c.MinTimeMs, c.MaxTimeMs, encoding, c.Data)
	}
	return out, err
}
