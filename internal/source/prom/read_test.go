package prom

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage/remote"

	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/engine/series"
)

type noFlush struct{}

func (noFlush) Flush() {}

// stream frames one chunk of one series after another, with Prometheus's own writer.
func stream(t testing.TB, encoding prompb.Chunk_Encoding, chunks ...samples.Points) []byte {
	t.Helper()
	var out bytes.Buffer
	for _, p := range chunks {
		c := samples.Compress(p)
		message, err := (&prompb.ChunkedReadResponse{ChunkedSeries: []*prompb.ChunkedSeries{{
			Labels: []prompb.Label{{Name: "__name__", Value: "x"}},
			Chunks: []prompb.Chunk{{MinTimeMs: c.MinTime, MaxTimeMs: c.MaxTime, Type: encoding, Data: c.Data()}},
		}}}).Marshal()
		if err == nil {
			_, err = remote.NewChunkedWriter(&out, noFlush{}).Write(message)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return out.Bytes()
}

var (
	early = samples.Points{T: []int64{1, 2, 4}, V: []float64{10, 20, 40}}
	late  = samples.Points{T: []int64{3, 4, 5}, V: []float64{30, 40, 50}}
)

func TestASeriesMaySpanFramesAndItsChunksOverlap(t *testing.T) {
	all, err := Reader{}.decode(bytes.NewReader(stream(t, prompb.Chunk_XOR, early, late)))
	if err != nil || len(all) != 1 {
		t.Fatal(all, err)
	}
	if got, err := new(samples.Decoder).Decode(&all[0], 2, 5); err != nil || !slices.Equal(got.V, []float64{20, 30, 40, 50}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAnythingButAWholeStreamFailsTheRead(t *testing.T) {
	whole, first := stream(t, prompb.Chunk_XOR, early, late), len(stream(t, prompb.Chunk_XOR, early))
	bad := [][]byte{append(slices.Clone(whole), "an error after the 200\n"...)}
	for i := 1; i < len(whole); i++ {
		flipped := slices.Clone(whole)
		if flipped[i] ^= 1; i != first {
			bad = append(bad, flipped, whole[:i])
		}
	}
	for _, data := range bad {
		if all, err := (Reader{}).decode(bytes.NewReader(data)); err == nil {
			t.Fatalf("%q was read as %v", data, all)
		}
	}
	for encoding, says := range map[prompb.Chunk_Encoding]string{prompb.Chunk_HISTOGRAM: "native histogram", 99: "unknown encoding"} {
		if _, err := (Reader{}).decode(bytes.NewReader(stream(t, encoding, early))); !errors.Is(err, samples.ErrUnsupported) || !strings.Contains(err.Error(), says) {
			t.Errorf("encoding %d: %v", encoding, err)
		}
	}
	if _, err := (Reader{MaxBytes: 10}).decode(bytes.NewReader(whole)); !errors.Is(err, ErrTooLarge) {
		t.Errorf("over the limit: %v", err)
	}
}

func FuzzDecodeStream(f *testing.F) {
	f.Add(stream(f, prompb.Chunk_XOR, early, late))
	f.Fuzz(func(t *testing.T, data []byte) {
		all, _ := Reader{External: []string{"a"}}.decode(bytes.NewReader(data))
		for i := range all {
			if p, err := new(samples.Decoder).Decode(&all[i], math.MinInt64, math.MaxInt64); err == nil && len(p.T) != len(p.V) {
				t.Error("times and values do not pair up")
			}
		}
	})
}

func FuzzParseData(f *testing.F) {
	f.Add([]byte(`{"resultType":"matrix","result":[{"metric":{"a":"b"},"values":[[1,"2"],[3,"NaN"]]}]}`))
	f.Add([]byte(`{"resultType":"scalar","result":[1,"2"]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := ParseData(data, series.Grid{Start: 1000, Step: 1000, Len: 5})
		for _, s := range v.Series {
			if err == nil && (s.From < 0 || s.From+len(s.Values) > v.Grid.Len || s.Labels == "") {
				t.Errorf("%+v is no series on the grid", s)
			}
		}
	})
}
