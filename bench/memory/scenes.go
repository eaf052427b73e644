package memory

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
)

// server is a running asapd with the tables requests and appended.
type server struct {
	size
	url, postgres string
}

type scene struct {
	name string
	play func(server, context.Context) error
}

var scenes = []scene{
	{"a group for each row", server.groupEachRow},
	{"eight sorts at once", server.sortAtOnce},
	{"SELECT * over HTTP", server.selectOverHTTP},
	{"SELECT * over PostgreSQL", server.selectOverPostgres},
	{"three appends at once", server.appendAtOnce},
}

func (s server) groupEachRow(ctx context.Context) error {
	return s.expectRows(ctx, "SELECT ts, route, count(*), sum(bytes) FROM requests GROUP BY 1, 2", s.rows)
}

func (s server) sortAtOnce(ctx context.Context) error {
	var sorts errgroup.Group
	for i := range 8 {
		sorts.Go(func() error {
			return s.expectRows(ctx, fmt.Sprint("SELECT user_id, route FROM requests ORDER BY ms + ", i), s.rows)
		})
	}
	return sorts.Wait()
}

func (s server) selectOverHTTP(ctx context.Context) error {
	return s.expectRows(ctx, "SELECT * FROM requests", s.rows)
}

func (s server) selectOverPostgres(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, "postgres://bench@"+s.postgres+"/asapd?sslmode=disable")
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	result := conn.ExecParams(ctx, "SELECT * FROM requests", nil, nil, nil, nil)
	rows := 0
	for result.NextRow() {
		rows++
	}
	if _, err := result.Close(); err != nil {
		return err
	}
	return compareRows(rows, s.rows)
}

func (s server) appendAtOnce(ctx context.Context) error {
	const appends = 3
	body := bytes.NewBufferString("id,route,status,ms\n")
	rows := 0
	for ; body.Len() < s.appendBytes; rows++ {
		fmt.Fprintf(body, "%d,/api/v1/route/%d,200,%d.5\n", rows, rows%200, rows%3000)
	}
	var sending errgroup.Group
	for range appends {
		sending.Go(func() error {
			return s.post(ctx, "/asap/api/tables/appended", "text/csv", bytes.NewReader(body.Bytes()), io.Discard)
		})
	}
	if err := sending.Wait(); err != nil {
		return err
	}
	return s.expectRows(ctx, "SELECT status FROM appended", appends*rows)
}

func (s server) post(ctx context.Context, path, contentType string, body io.Reader, answer io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body) // The status is reason enough.
		return fmt.Errorf("%s: %s", response.Status, reason)
	}
	_, err = io.Copy(answer, response.Body)
	return err
}

// bracketCounter counts the arrays of an answer, none of whose texts has a bracket.
type bracketCounter int

func (c *bracketCounter) Write(p []byte) (int, error) {
	*c += bracketCounter(bytes.Count(p, []byte("[")))
	return len(p), nil
}

func (s server) expectRows(ctx context.Context, query string, want int) error {
	const otherArrays = 2 // of the columns, and of the rows
	var arrays bracketCounter
	if err := s.post(ctx, "/asap/api/sql", "text/plain", strings.NewReader(query), &arrays); err != nil {
		return err
	}
	return compareRows(int(arrays)-otherArrays, want)
}

func compareRows(got, want int) error {
	if got != want {
		return fmt.Errorf("the answer has %d rows, not %d", got, want)
	}
	return nil
}
