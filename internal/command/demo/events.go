package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

const (
	eventRows = 1000 * vector.BatchRows
	eventSpan = 24 * time.Hour
)

var eventSchema = arrow.NewSchema([]arrow.Field{
	{Name: "ts", Type: vector.ArrowType(ir.TimestampTZ.Type())}, {Name: "route", Type: arrow.BinaryTypes.String},
	{Name: "user_id", Type: arrow.PrimitiveTypes.Int64}, {Name: "ms", Type: arrow.PrimitiveTypes.Float64},
}, nil)

// AddEvents writes a day of requests to a folder, and adds the table and its panels to the workload.
func (d *Demo) AddEvents(folder string) error {
	path, start := filepath.Join(folder, "requests.parquet"), time.Now().UTC().Add(-eventSpan)
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	layout := parquet.NewWriterProperties(parquet.WithDictionaryDefault(false), parquet.WithDictionaryFor("route", true))
	w, err := pqarrow.NewFileWriter(eventSchema, f, layout, pqarrow.DefaultWriterProps())
	if err != nil {
		return errors.Join(err, f.Close())
	}
	random := rand.New(rand.NewPCG(1, 2))
	routes := []string{"/", "/search", "/cart", "/checkout", "/login", "/api/items", "/api/orders", "/help"}
	const n = 10 * vector.BatchRows // in a row group
	times, names, users, ms := make([]int64, n), make([]string, n), make([]int64, n), make([]float64, n)
	for first := 0; first < eventRows && err == nil; first += n {
		for i := range n {
			route := min(random.IntN(len(routes)), random.IntN(len(routes)))
			times[i] = start.Add(eventSpan / eventRows * time.Duration(first+i)).UnixMicro()
			names[i], users[i], ms[i] = routes[route], random.Int64N(300_000), float64(20+10*route)*math.Exp(random.NormFloat64()/2)
		}
		b := &vector.Batch{Rows: n, Columns: []*vector.Vector{vector.Of(times...), vector.Of(names...), vector.Of(users...), vector.Of(ms...)}}
		var record arrow.RecordBatch
		if record, err = b.ToRecord(eventSchema); err == nil {
			err = w.Write(record)
		}
	}
	d.Workload.Tables = append(d.Workload.Tables, workload.Table{Name: "requests", Path: path, Time: "ts"})
	during := fmt.Sprintf(" FROM requests WHERE ts BETWEEN '%s' AND '%s'", start.Add(time.Hour).Format(time.RFC3339Nano), start.Add(eventSpan).Format(time.RFC3339Nano))
	for _, p := range []struct {
		name, text string
		epsilon    float64
	}{
		{"requests_per_hour", "SELECT floor(extract(epoch FROM ts)/3600)*3600 AS time, count(*)::float8" + during + " GROUP BY 1 ORDER BY 1", 0},
		{"p99_by_route", "SELECT route, percentile_cont(0.99) WITHIN GROUP (ORDER BY ms)" + during + " GROUP BY 1 ORDER BY 1", 0.01},
		{"distinct_users", "SELECT count(DISTINCT user_id)::float8" + during, 0.02},
	} {
		q := workload.Query{Name: p.name, Group: "Requests", Language: workload.SQL, Text: p.text, Every: 10 * time.Second, Range: eventSpan}
		if p.epsilon > 0 {
			q.Accuracy = &workload.Accuracy{Kind: workload.Relative, Epsilon: p.epsilon}
		}
		d.Workload.Queries = append(d.Workload.Queries, q)
	}
	return errors.Join(err, w.Close()) // which closes the file
}

// sqlAnswer is the last column of a panel's rows.
type sqlAnswer struct {
	values    []float64
	source    string
	guarantee ir.Guarantee
	took      time.Duration
}

func timeSQL(ctx context.Context, s *tables.Service, caller tables.Caller, text string) (out sqlAnswer, err error) {
	began := time.Now()
	st, err := s.PrepareFor(ctx, caller, text, nil)
	if err != nil {
		return out, err
	}
	a, err := s.Answer(ctx, st, nil, func(b *vector.Batch) error {
		out.values = append(out.values, vector.Values[float64](b.Columns[len(b.Columns)-1])...)
		return nil
	})
	out.source, out.guarantee, out.took = a.Source, a.Guarantee, time.Since(began)
	return out, err
}

// CompareSQL asks each SQL panel of a service, without its states and with them.
func (d *Demo) CompareSQL(ctx context.Context, out io.Writer, s *tables.Service) error {
	scanned := map[string]sqlAnswer{}
	for _, q := range d.Workload.Queries {
		if q.Language != workload.SQL {
			continue
		}
		answer, err := timeSQL(ctx, s, tables.Caller{WithoutStates: true}, q.Text)
		if err != nil {
			return fmt.Errorf("panel %s: %w", q.Name, err)
		}
		scanned[q.Name] = answer
	}
	fmt.Fprintf(out, "\nAsking %d SQL panels over %d events, by an exact scan and from states.\n\n", len(scanned), eventRows)
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "PANEL\tSCAN\tASAPD\tSPEED-UP\tMEASURED ERROR\tSOURCE\tPROMISED")
	for _, q := range d.Workload.Queries {
		want, ok := scanned[q.Name]
		if !ok {
			continue
		}
		got, err := timeSQL(ctx, s, tables.Caller{}, q.Text)
		if err == nil && len(got.values) != len(want.values) {
			err = fmt.Errorf("it has %d rows, and the scan %d", len(got.values), len(want.values))
		}
		if err != nil {
			return fmt.Errorf("panel %s: %w", q.Name, err)
		}
		worst := 0.0
		for i, v := range want.values {
			worst = max(worst, math.Abs(got.values[i]-v)/v)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%.2f%%\t%s\t%s\n", q.Name, report.Duration(want.took.Seconds()), report.Duration(got.took.Seconds()),
			report.Times(want.took.Seconds()/got.took.Seconds()), 100*worst, got.source, got.guarantee)
	}
	return w.Flush()
}
