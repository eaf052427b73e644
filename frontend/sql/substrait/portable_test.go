package substrait_test

import (
	"testing"

	"github.com/asapd/asapd/frontend/sql/substrait"
	"github.com/asapd/asapd/internal/e2e/sqltest"
	"github.com/asapd/asapd/ir"
)

// That DataFusion agrees is shown in internal/e2e/sqltest.
func TestPortablePlansAreEqualAndReadBack(t *testing.T) {
	const queries = 600
	portable := 0
	for seed := range uint64(queries) {
		text, ordered := sqltest.RandomQuery(seed)
		q := lower(text)
		root, err := substrait.Portable(q.Root)
		if err != nil {
			continue
		}
		portable++
		want, back := must(db.Run(t.Context(), q.Root)), must(substrait.Read(must(substrait.Write(ir.Query{Root: root, Names: q.Names})), db))
		for _, plan := range []ir.Node{root, back.Root} {
			got, err := db.Run(t.Context(), plan)
			if differ := sqltest.Differ(want, got, q.Root.Schema(), ordered); err != nil || differ != nil {
				t.Errorf("%s\n%v %v", text, err, differ)
			}
		}
	}
	if portable < queries/30 {
		t.Errorf("only %d are portable", portable)
	}
}
