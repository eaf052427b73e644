package sqltest

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/frontend/sql/substrait"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// plansFor returns, by the name of its mode, each plan that must give the query's answer.
func plansFor(q ir.Query, db *Database) (map[string]ir.Node, error) {
	plans := map[string]ir.Node{"as lowered": q.Root}
	if err := addOptimized(plans, q.Root); err != nil {
		return plans, err
	}
	unnests := false
	ir.Walk(q.Root, func(n ir.Node) {
		_, is := n.(*ir.Unnest)
		unnests = unnests || is
	})
	if unnests || !pgtime.IsUTC(db.Zone) { // Substrait has no such operator, and only a session has a zone
		return plans, nil
	}
	data, err := substrait.Write(q)
	if err != nil {
		return plans, err
	}
	back, err := substrait.Read(data, db)
	if err != nil {
		return plans, err
	}
	plans["through Substrait"] = back.Root
	return plans, nil
}

// expectation is what a reference said about a query.
type expectation struct {
	rows    Answer
	ordered bool
	fails   bool
	code    string   // the SQLSTATE of the failure, if it is known
	names   []string // of the columns, if they are known
	types   []string // likewise
	// blankNulls is for a reference that prints NULL and the empty text alike.
	blankNulls bool
	// nearNumerics is for a reference whose quotients and averages are doubles.
	nearNumerics bool
}

var zoneComment = regexp.MustCompile(`^/\* in (\S+) \*/`)

// zoneOf returns the zone of the session in which a query runs, which it may name as /* in Europe/Paris */.
func zoneOf(text string) string {
	if m := zoneComment.FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return "UTC"
}

// check runs a query in every mode.
func check(t *testing.T, db *Database, text string, want expectation) {
	t.Helper()
	zone, err := pgtime.SessionZone(zoneOf(text))
	if err != nil {
		t.Fatal(err)
	}
	db.Zone = zone
	q, err := sql.Lower(text, sql.Options{Catalog: db, Zone: zone})
	if err != nil {
		if err := want.differ(q, nil, err); err != nil {
			t.Errorf("%s\n%v", text, err)
		}
		return
	}
	checkPlans(t, db, text, q, want)
}

func checkPlans(t *testing.T, db *Database, text string, q ir.Query, want expectation) {
	t.Helper()
	plans, err := plansFor(q, db)
	if err != nil {
		t.Errorf("%s\n%v", text, err)
	}
	for mode, plan := range plans {
		got, err := db.Run(t.Context(), plan)
		if err := want.differ(ir.Query{Root: plan, Names: q.Names}, got, err); err != nil {
			t.Errorf("%s\n%s: %v", text, mode, err)
		}
	}
}

func (want expectation) differ(q ir.Query, got Answer, err error) error {
	switch code := string(sqlstate.Of(err, "no code")); {
	case want.fails && err == nil:
		return fmt.Errorf("want error %s, got %.300s", want.code, fmt.Sprint(got))
	case want.fails && want.code != "" && code != want.code:
		return fmt.Errorf("want error %s, got %s: %w", want.code, code, err)
	case want.fails:
		return nil
	case err != nil:
		return err
	case want.names != nil && !slices.Equal(want.names, q.Names):
		return fmt.Errorf("want the columns %q, got %q", want.names, q.Names)
	}
	schema := q.Root.Schema()
	for i, name := range want.types {
		if kind := schema[i].Type.Kind; kind.String() != name {
			return fmt.Errorf("column %d: want type %s, got %s", i+1, name, kind)
		}
	}
	for _, row := range got {
		for i := range row {
			if want.blankNulls && row[i] == Null {
				row[i] = ""
			}
		}
	}
	schema = slices.Clone(schema)
	for i, c := range schema {
		if c.Type.Kind == ir.Numeric && !want.nearNumerics {
			schema[i].Type.Kind = ir.Decimal // of which every digit counts
		}
	}
	return Differ(want.rows, got, schema, want.ordered)
}
