package events

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/api/sqlapi"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/server/tables"
)

// appends times Arrow batches through the HTTP handler, until they are on disk and in the states.
func appends(ctx context.Context, s *tables.Service, rows int, out io.Writer) error {
	const n = 100_000
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "ts", Type: &arrow.TimestampType{Unit: arrow.Microsecond}}, {Name: "route", Type: arrow.BinaryTypes.String},
		{Name: "user_id", Type: arrow.PrimitiveTypes.Int64}, {Name: "ms", Type: arrow.PrimitiveTypes.Float64},
	}, nil)
	bodies := make([]bytes.Buffer, max(1, rows/n))
	for b := range bodies {
		times, routes, users, ms := make([]int64, n), make([]string, n), make([]int64, n), make([]float64, n)
		for i := range n {
			at := int64(b*n + i)
			times[i], routes[i], users[i], ms[i] = start.Add(month).UnixMicro()+at*50_000, fmt.Sprint("/api/route/", at*7%50), at*7919%1_000_000, float64(1+at%2999)
		}
		record, err := (&vector.Batch{Rows: n, Columns: []*vector.Vector{vector.Of(times...), vector.Of(routes...), vector.Of(users...), vector.Of(ms...)}}).ToRecord(schema)
		if err != nil {
			return err
		}
		w := ipc.NewWriter(&bodies[b], ipc.WithSchema(schema))
		if err := errors.Join(w.Write(record), w.Close()); err != nil {
			return err
		}
	}
	api := promapi.New(promapi.Config{})
	sqlapi.Mount(api, s)
	began := time.Now()
	for b := range bodies {
		r, w := httptest.NewRequestWithContext(ctx, http.MethodPost, "/asap/api/tables/events", &bodies[b]), httptest.NewRecorder()
		r.Header.Set("Content-Type", "application/vnd.apache.arrow.stream")
		if api.ServeHTTP(w, r); w.Code != http.StatusOK {
			return fmt.Errorf("an append failed: %s", w.Body)
		}
		if b%5 == 4 || b == len(bodies)-1 {
			s.Step(ctx)
		}
	}
	_, err := fmt.Fprintf(out, "appends as Arrow, with fsync, compaction and the states kept current: %.0f rows/s\n", float64(n*len(bodies))/time.Since(began).Seconds())
	return err
}
