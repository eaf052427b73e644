package sql_test

import (
	"strconv"
	"testing"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/e2e/sqltest"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// respelled checks that a query's spelling gives the query's rows, and reports whether it has one.
func respelled(t *testing.T, db *sqltest.Database, text string) bool {
	t.Helper()
	q, err := sql.Lower(text, sql.Options{Catalog: db})
	if err != nil {
		return false
	}
	want, runErr := db.Run(t.Context(), q.Root)
	spelled, err := sql.Spell(q.Root)
	if err != nil || runErr != nil {
		return false
	}
	again, err := sql.Lower(spelled, sql.Options{Catalog: db, Definition: true})
	var got sqltest.Answer
	if err == nil {
		got, err = db.Run(t.Context(), again.Root)
	}
	if err == nil {
		err = sqltest.Differ(want, got, q.Root.Schema(), false)
	}
	if err != nil {
		t.Errorf("%s\n%s\n%v", text, spelled, err)
	}
	return true
}

func TestSpellGeneratedQueries(t *testing.T) {
	spelled := 0
	for seed := range uint64(800) {
		if text, _ := sqltest.RandomQuery(seed); respelled(t, sqltest.NewDatabase(sqltest.RandomTables(seed)...), text) {
			spelled++
		}
	}
	if spelled < 60 {
		t.Errorf("only %d queries have a spelling", spelled)
	}
}

func TestSpellQuotes(t *testing.T) {
	odd := "a'\"\\\n;--/*$1 é"
	db := sqltest.NewDatabase(sqltest.Table{
		Name: `x"; --`, Columns: ir.Schema{{Name: "select", Type: ir.Text.Type()}, {Name: `N "1"`, Type: ir.Float64.Type()}},
		Rows: [][]ir.Value{{ir.TextValue(odd), ir.FloatValue(-1)}, {ir.TextValue("b"), ir.FloatValue(2)}},
	})
	for _, text := range []string{
		`SELECT "select", sum(- -"N ""1""") FROM "x""; --" WHERE "select" = $$` + odd + `$$ GROUP BY 1`,
		`SELECT count(*) FILTER (WHERE "N ""1""" BETWEEN '-Infinity' AND 'NaN'), min(-9223372036854775808), max(interval '-1 month 2 days') FROM "x""; --"`,
	} {
		if !respelled(t, db, text) {
			t.Errorf("%s has no spelling", strconv.Quote(text))
		}
	}
}

func TestOnlyADefinitionNamesTheFunctionsBehindOperators(t *testing.T) {
	for _, call := range []string{
		"json_step('{}'::jsonb, 'a')", "json_text('1'::jsonb)", "bitand(1, 2)", "bitor(1, 2)", "bitxor(1, 2)", "shift_left(1, 2)", "shift_right(1, 2)",
	} {
		_, err := sql.Lower("SELECT "+call, sql.Options{})
		if sqlstate.Of(err, "") != sqlstate.UndefinedFunction {
			t.Errorf("a query with %s: got %v, want no such function", call, err)
		}
		_, err = sql.Lower("SELECT "+call, sql.Options{Definition: true})
		if err != nil {
			t.Errorf("a definition with %s: %v", call, err)
		}
	}
}
