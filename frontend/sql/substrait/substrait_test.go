package substrait_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/substrait-io/substrait-go/v8/extensions"
	"github.com/substrait-io/substrait-go/v8/plan"
	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"
	"google.golang.org/protobuf/proto"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/frontend/sql/substrait"
	"github.com/asapd/asapd/internal/e2e/sqltest"
	"github.com/asapd/asapd/ir"
)

// Binary round trips of every kind of query are a mode of internal/e2e/sqltest.

var db = sqltest.NewDatabase(sqltest.RandomTables(3)...)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func lower(text string) ir.Query { return must(sql.Lower(text, sql.Options{Catalog: db})) }

func TestJSONReadsBack(t *testing.T) {
	q := lower(`SELECT k, '{"a": 1}'::jsonb AS j, now() AS "é", sum(a) + $1 FROM r GROUP BY k`)
	back := must(substrait.Read(append([]byte("\ufeff\r\n"), must(substrait.WriteJSON(q))...), db))
	want, got := must(db.Run(t.Context(), q.Root, ir.IntValue(5))), must(db.Run(t.Context(), back.Root, ir.IntValue(5)))
	if err := sqltest.Differ(want, got, q.Root.Schema(), false); err != nil || !slices.Equal(q.Names, back.Names) || !ir.SameTypes(q.Root.Schema(), back.Root.Schema()) {
		t.Errorf("got %q %v: %v", back.Names, back.Root.Schema(), err)
	}
}

func TestSubstraitGoAcceptsAPlanOfStandardFunctions(t *testing.T) {
	var p pb.Plan
	q := lower("SELECT r.k, count(*), sum(r.d * 2), max(s.f + 1) FROM r LEFT JOIN s ON r.a = s.a WHERE r.k LIKE 'a%' OR r.b IS NULL GROUP BY 1 ORDER BY 2 DESC")
	if err := proto.Unmarshal(must(substrait.Write(q)), &p); err != nil {
		t.Fatal(err)
	}
	collection := must(extensions.GetDefaultCollection())
	if _, err := plan.FromProto(&p, collection); err != nil {
		t.Error(err)
	}
	urns := map[uint32]string{}
	for _, u := range p.ExtensionUrns {
		urns[u.ExtensionUrnAnchor] = u.Urn
	}
	for _, e := range p.Extensions {
		id := extensions.ID{URN: urns[e.GetExtensionFunction().ExtensionUrnReference], Name: e.GetExtensionFunction().Name}
		_, scalar := collection.GetScalarFunc(id)
		if _, aggregate := collection.GetAggregateFunc(id); !scalar && !aggregate {
			t.Errorf("the standard extensions have no %v", id)
		}
	}
}

func jsonPlan(rel string) []byte {
	return fmt.Appendf(nil, `{"extensionUris": [], "extensions": [{"extensionFunction": {"functionAnchor": 1, "name": "gt:any_any"}},
		{"extensionFunction": {"functionAnchor": 2, "name": "frobnicate"}}], "relations": [{"root": {"names": ["x"], "input": %s}}]}`, rel)
}

func readOf(table, column string) string {
	return fmt.Sprintf(`{"read": {"namedTable": {"names": [%q]}, "baseSchema": {"names": [%q], "struct": {"types": [{"i64": {}}]}}}}`, table, column)
}

func filterOf(input, condition string) string {
	return fmt.Sprintf(`{"filter": {"input": %s, "condition": %s}}`, input, condition)
}

const (
	field      = `{"selection": {"directReference": {"structField": {}}, "rootReference": {}}}`
	outerField = `{"selection": {"directReference": {"structField": {}}, "outerReference": {"stepsOut": 1}}}`
)

func TestSubqueries(t *testing.T) {
	greater := filterOf(readOf("S", "B"), `{"scalarFunction": {"functionReference": 1, "arguments": [{"value": `+outerField+`}, {"value": `+field+`}]}}`)
	for condition, text := range map[string]string{
		`{"setPredicate": {"predicateOp": "PREDICATE_OP_EXISTS", "tuples": ` + greater + `}}`:                                                         "EXISTS (SELECT FROM s WHERE r.a > s.b)",
		`{"inPredicate": {"needles": [` + field + `], "haystack": ` + readOf("s", "b") + `}}`:                                                         "a IN (SELECT b FROM s)",
		`{"setComparison": {"reductionOp": "REDUCTION_OP_ALL", "comparisonOp": "COMPARISON_OP_LT", "left": ` + field + `, "right": ` + greater + `}}`: "a < ALL (SELECT b FROM s WHERE r.a > s.b)",
	} {
		q := must(substrait.Read(jsonPlan(filterOf(readOf("r", "a"), `{"subquery": `+condition+`}`)), db))
		want := must(db.Run(t.Context(), lower("SELECT a FROM r WHERE "+text).Root))
		if err := sqltest.Differ(want, must(db.Run(t.Context(), q.Root)), q.Root.Schema(), false); err != nil || len(want) == 0 {
			t.Errorf("%s: %d rows: %v", text, len(want), err)
		}
	}
}

func TestRefusals(t *testing.T) {
	r := readOf("r", "a")
	for data, want := range map[string]string{
		"":                                   "0 root relations",
		"SELECT 1":                           "not a valid Substrait plan",
		`{"relations": [`:                    "not a valid Substrait plan",
		string(jsonPlan(readOf("u", "a"))):   `the table "u", which is not declared`,
		string(jsonPlan(readOf("r", "z"))):   `the column "z", which table "r" lacks`,
		string(jsonPlan(`{"write": {}}`)):    "the relation write is not supported",
		string(jsonPlan(`{"filter": {}}`)):   "an empty Rel",
		string(jsonPlan(filterOf(r, field))): "must be type boolean",
		string(jsonPlan(`{"read": {"localFiles": {"items": [{"uriFile": "other.csv"}]}}}`)):   "anything but a declared table",
		string(jsonPlan(filterOf(r, `{"scalarFunction": {"functionReference": 2}}`))):         "the function frobnicate is not supported",
		string(jsonPlan(filterOf(r, `{"scalarFunction": {"functionReference": 3}}`))):         "function 3 is not declared",
		string(jsonPlan(filterOf(r, outerField))):                                             "enclosing query",
		`{"relations": [{"rel": {"reference": {}}}, {"root": {"input": {"reference": {}}}}]}`: "refers to itself",
	} {
		if _, err := substrait.Read([]byte(data), db); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", data, err, want)
		}
	}
	if _, err := substrait.Write(ir.Query{Root: ir.ScanAll(ir.MetricTable("up"))}); err == nil {
		t.Error("a metric was written as a table")
	}
}

// A damaged plan is refused, or is another plan. Neither reading nor running it may crash.
func TestDamagedPlans(t *testing.T) {
	r, accepted := rand.New(rand.NewPCG(1, 1)), 0
	for seed := range uint64(300) {
		text, _ := sqltest.RandomQuery(seed)
		data := must(substrait.Write(lower(text)))
		for i := 0; i < 40 && len(data) < 4000; i++ {
			damaged := slices.Clone(data)
			damaged[r.IntN(len(damaged))] ^= 1 << r.IntN(7)
			q, err := substrait.Read(damaged, db)
			if err != nil {
				continue
			}
			accepted++
			if _, err := db.Run(t.Context(), q.Root); err != nil && strings.Contains(err.Error(), "runtime error") {
				t.Errorf("%s%.600v", ir.Format(q.Root), err)
			}
		}
	}
	if accepted == 0 {
		t.Error("no damaged plan got past the decoder, so this shows nothing")
	}
}
