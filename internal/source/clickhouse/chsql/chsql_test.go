package chsql

import (
	"strings"
	"testing"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/ir"
)

// That what is written has the right value is shown in internal/e2e/clickhousetest.

func TestQuoting(t *testing.T) {
	for got, want := range map[string]string{
		Name("a`b\\ é"): "`a\\`b\\\\ é`", Text("it's; \n\x00`"): "'it\\'s\\x3B \\x0A\\x00`'", Text("\xff"): `'\xFF'`,
		FreePrefix(ir.Schema{{Name: "_c1"}, {Name: "_cc"}}): "_ccc",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestColumnTypes(t *testing.T) {
	for stored, want := range map[string]string{
		"UInt32": "bigint", "UInt64": "numeric(20,0)", "Int128": "numeric", "Nullable(Float32)": "double precision", "Decimal(76, 2)": "numeric",
		"SimpleAggregateFunction(sum, Nullable(Decimal(20, 4)))": "numeric(20,4)", "LowCardinality(Nullable(String))": "text", "Date32": "date",
		"DateTime('Asia/Tokyo')": "timestamptz", "Nullable(DateTime64(9, 'UTC'))": "timestamptz", "Enum8('a(' = 1)": "text", "AggregateFunction(uniq, UInt8)": "unknown",
	} {
		if term, ok := Column("c", stored); term.Type.String() != want || ok == (want == "unknown") {
			t.Errorf("%s: got %s, want %s", stored, term.Type, want)
		}
	}
}

type oneTable struct{ schema *ir.Table }

func (c oneTable) Table(string) (*ir.Table, error) { return c.schema, nil }
func (oneTable) Names() []string                   { return nil }

func TestWhatEachDialectWrites(t *testing.T) {
	schema, row := &ir.Table{Name: "t"}, []Term(nil)
	for _, c := range [][2]string{{"small", "UInt32"}, {"big", "Int64"}, {"x", "Float64"}, {"s", "String"}, {"ts", "DateTime"}} {
		term, _ := Column(c[0], c[1])
		schema.Columns, row = append(schema.Columns, ir.Column{Name: c[0], Type: term.Type}), append(row, term)
	}
	dialects := map[string]Dialect{"plain": {}, "near": {Near: true}, "throwing": {Throws: true}}
	for text, written := range map[string]string{
		"small * 1000": "plain near throwing", "x / 2": "plain near throwing", "s LIKE '%a\\_b'": "plain near throwing", "extract(epoch FROM ts) > 0": "plain near throwing",
		"big + 1": "throwing", "small * small * 2": "throwing", "-big": "throwing", "1 / small": "throwing", "x * 2": "near throwing",
		"s ~ 'a'": "", "s LIKE 'a_'": "", "s LIKE 'a%b'": "", "s LIKE s": "", "x::int": "", "s::int": "", "x::text": "", "round(x)": "", "ts + interval '1 month'": "",
		"date_trunc('day', ts, 'Asia/Tokyo')": "", "ts - ts": "", "random()": "", strings.Repeat("-(", 40) + "big" + strings.Repeat(")", 40): "",
	} {
		q, err := sql.Lower("SELECT "+text+" FROM t", sql.Options{Catalog: oneTable{schema}})
		if err != nil {
			t.Fatal(err)
		}
		for name, d := range dialects {
			if term, err := d.Expr(q.Root.(*ir.Project).Exprs[0], row); (err == nil) != strings.Contains(written, name) || !d.Throws && strings.Contains(term.SQL, "throwIf") {
				t.Errorf("%s, %s: got %.200s, %v", text, name, term.SQL, err)
			}
		}
	}
}
