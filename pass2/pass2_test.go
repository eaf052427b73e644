package pass2

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asapd/asapd/coverage"
	"github.com/asapd/asapd/frontend/promql"
	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/ir"
)

const lookback = 5 * time.Minute

var (
	lastHour   = coverage.Grid{Step: 30 * time.Second, Range: time.Hour}
	anyInstant = coverage.Grid{Phase: -1, Instant: true}
)

// proposedFor returns the states that are proposed for PromQL queries, each as its kind and definition.
func proposedFor(t *testing.T, grid coverage.Grid, texts ...string) []string {
	t.Helper()
	var queries []Query
	for _, text := range texts {
		lowered, err := promql.Lower(text, promql.Options{Variables: true})
		if err != nil {
			t.Fatal(err)
		}
		queries = append(queries, Query{Candidates: []ir.Candidate{{Plan: lowered.Root}}, Grid: grid})
	}
	var proposed []string
	for _, state := range Propose(t.Context(), coverage.NewSplitter(), queries, Options{Lookback: lookback}) {
		if scan, raw := state.Def.(*ir.Scan); raw {
			proposed = append(proposed, fmt.Sprintf("%s %s", state.Kind, promql.Selector(scan)))
			continue
		}
		definition, err := promql.Spell(state.Def, promql.Options{})
		if err != nil {
			t.Fatal(err)
		}
		proposed = append(proposed, fmt.Sprintf("%s %s", state.Kind, definition))
	}
	return proposed
}

func TestProposalsForPromQL(t *testing.T) {
	for _, c := range []struct {
		name    string
		queries []string
		want    string
	}{
		{"a query itself", []string{`sum by (a) (m)`}, `steps sum by (a) (m)`},
		{"the aggregate under a comparison", []string{`sum(m) > 1`, `sum(m) > 2`}, `steps sum(m)`},
		{"two selections, as a key", []string{`sum(m{a="1"})`, `sum(m{a="2"})`}, `steps sum by (a) (m)`},
		{"two groupings, together", []string{`max by (a) (m)`, `max by (b) (m)`}, `steps max by (a, b) (m)`},
		{"a variable, as a key", []string{`sum(rate(m{a="$a"}[5m]))`}, `steps sum by (a) (rate(m[5m]))`},
	} {
		t.Run(c.name, func(t *testing.T) {
			proposed := proposedFor(t, lastHour, c.queries...)
			if !slices.Contains(proposed, c.want) {
				t.Errorf("proposed %q, want %q among them", proposed, c.want)
			}
		})
	}
}

func TestPanesAreProposedOnlyForALongWindow(t *testing.T) {
	for text, want := range map[string]bool{`sum(increase(m[7d]))`: true, `sum(increase(m[1m]))`: false} {
		proposed := proposedFor(t, anyInstant, text)
		if got := slices.Contains(proposed, "panes m"); got != want {
			t.Errorf("for %s, proposed %q; panes among them: %v, want %v", text, proposed, got, want)
		}
	}
}

func TestNoStepsAreProposedThatNoRequestCouldRead(t *testing.T) {
	for text, grid := range map[string]coverage.Grid{`sum(m)`: anyInstant, `sum(m @ end())`: lastHour} {
		for _, state := range proposedFor(t, grid, text) {
			if strings.HasPrefix(state, "steps") {
				t.Errorf("for %s on %+v, proposed %s", text, grid, state)
			}
		}
	}
}

// oneTable is a catalog of the table t.
type oneTable struct{}

func (oneTable) Names() []string { return []string{"t"} }

func (oneTable) Table(name string) (*ir.Table, error) {
	columns := ir.Schema{{Name: "a", Type: ir.Text.Type()}, {Name: "b", Type: ir.Text.Type()}, {Name: "v", Type: ir.Int64.Type()}}
	return &ir.Table{Name: name, Columns: columns}, nil
}

func TestProposalsForSQL(t *testing.T) {
	for _, c := range []struct {
		name    string
		queries []string
		want    string
	}{
		{"two measures", []string{`SELECT a, min(v) FROM t GROUP BY a`, `SELECT a, max(v) FROM t GROUP BY a`}, `SELECT "a", min("v"), max("v") FROM "t" GROUP BY 1`},
		{"two groupings", []string{`SELECT a, max(v) FROM t GROUP BY a`, `SELECT b, max(v) FROM t GROUP BY b`}, `SELECT "b", "a", max("v") FROM "t" GROUP BY 1, 2`},
		{"two selections", []string{`SELECT max(v) FROM t WHERE a = 'x'`, `SELECT max(v) FROM t WHERE a = 'y'`}, `SELECT "a", max("v") FROM "t" GROUP BY 1`},
	} {
		t.Run(c.name, func(t *testing.T) {
			var queries []Query
			for _, text := range c.queries {
				lowered, err := sql.Lower(text, sql.Options{Catalog: oneTable{}})
				if err != nil {
					t.Fatal(err)
				}
				queries = append(queries, Query{Candidates: []ir.Candidate{{Plan: lowered.Root}}})
			}
			var proposed []string
			for _, state := range Propose(t.Context(), coverage.NewSplitter(), queries, Options{Lookback: lookback}) {
				definition, err := sql.Spell(state.Def)
				if err != nil {
					t.Fatal(err)
				}
				proposed = append(proposed, definition)
			}
			if !slices.Contains(proposed, c.want) {
				t.Errorf("proposed %q, want %q among them", proposed, c.want)
			}
		})
	}
}
