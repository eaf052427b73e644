package pgwire

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

func TestArraysAsParametersAndResults(t *testing.T) {
	conn, err := pgx.Connect(t.Context(), plain(serve(t, &Server{})))
	must(t, err)
	defer conn.Close(context.Background())
	const text = `SELECT array_agg(n ORDER BY n), array_agg(DISTINCT "Route"), ARRAY[NULL, avg(n)], $4::text[], max(ts)::time
		FROM e WHERE "Route" = ANY($1) AND n = ANY($2) AND ts <> ALL($3)`
	awkward := []string{"", "NULL", `a "b", {c}\`}
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeExec} { // binary, and text
		var numbers []int64
		var routes, echoed []string
		var means []*float64
		var clock pgtype.Time
		row := conn.QueryRow(t.Context(), text, mode, []string{"r1", "r7"}, []int64{1, 2, 3, 6, 9}, []time.Time{time.Date(2026, 3, 1, 0, 0, 3, 0, time.UTC)}, awkward)
		must(t, row.Scan(&numbers, &routes, &means, &echoed, &clock))
		if got := fmt.Sprint(numbers, routes, means[0], *means[1], clock.Microseconds); got != "[1 9] [r1] <nil> 5 9000000" || !slices.Equal(echoed, awkward) {
			t.Errorf("%v: got %s and %q", mode, got, echoed)
		}
	}
}

// pgJDBC declares varchar[], and psycopg the narrowest integers that hold a list.
func TestDeclaredArrayParameters(t *testing.T) {
	conn := connect(t, plain(serve(t, &Server{})))
	smallints, err := pgtype.NewMap().Encode(pgtype.Int2ArrayOID, pgtype.BinaryFormatCode, []int16{1, 2, 3}, nil)
	must(t, err)
	for _, c := range []struct {
		routes  string
		numbers []byte
		want    string
	}{
		{"{r1}", smallints, "[[2]]"}, {"{}", smallints, "[[0]]"}, {"{r0,NULL}", smallints, "[[1]]"}, {"{r1}", nil, "[[0]]"},
		{"{{r1}}", smallints, "0A000"}, {"r1", smallints, "22P02"}, {"{r1}", smallints[:len(smallints)-1], "22P03"},
	} {
		result := conn.ExecParams(t.Context(), `SELECT count(*) FROM e WHERE "Route" = ANY($1) AND n = ANY($2)`,
			[][]byte{[]byte(c.routes), c.numbers}, []uint32{pgtype.VarcharArrayOID, pgtype.Int2ArrayOID}, []int16{0, 1}, nil).Read()
		got := fmt.Sprintf("%s", result.Rows)
		if result.Err != nil {
			got = codeOf(result.Err)
		}
		if got != c.want {
			t.Errorf("%s: got %s (%v), want %s", c.routes, got, result.Err, c.want)
		}
	}
}
