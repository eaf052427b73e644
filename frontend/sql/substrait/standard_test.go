package substrait_test

import (
	"fmt"
	"io/fs"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	specification "github.com/substrait-io/substrait"
	"github.com/substrait-io/substrait-go/v8/expr"
	"github.com/substrait-io/substrait-go/v8/testcases/parser"
	"github.com/substrait-io/substrait-go/v8/types"
	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/asapd/asapd/frontend/sql/substrait"
	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/ir"
)

// valueOf runs a relation of one value, in which function 1 has a name.
func valueOf(t *testing.T, function, rel string) (ir.Value, error) {
	q, err := substrait.Read(fmt.Appendf(nil, `{"extensions": [{"extensionFunction": {"functionAnchor": 1, "name": %q}}],
		"relations": [{"root": {"names": ["x"], "input": %s}}]}`, function, rel), db)
	if err != nil {
		return ir.Value{}, err
	}
	rows, err := engine.Rows(t.Context(), q.Root, engine.Env{})
	if err != nil {
		return ir.Value{}, err
	}
	return rows[0][0], nil
}

// columnOf is a relation with a row for each literal.
func columnOf(kind string, literals ...string) string {
	return fmt.Sprintf(`{"read": {"baseSchema": {"names": ["x"], "struct": {"types": [{%q: {}}]}}, "virtualTable": {"expressions": [{"fields": [%s]}]}}}`,
		kind, strings.Join(literals, `]}, {"fields": [`))
}

func projectionOf(e string) string {
	return `{"project": {"common": {"emit": {"outputMapping": [1]}}, "input": ` + columnOf("i64", i64(0)) + `, "expressions": [` + e + `]}}`
}

func i64(n int64) string   { return fmt.Sprintf(`{"literal": {"i64": "%d"}}`, n) }
func str(s string) string  { return fmt.Sprintf(`{"literal": {"string": %q}}`, s) }
func enum(s string) string { return fmt.Sprintf(`{"enum": %q}`, s) }

func callOf(args ...string) string {
	for i, a := range args {
		if !strings.HasPrefix(a, `{"enum"`) {
			args[i] = `{"value": ` + a + `}`
		}
	}
	return `{"functionReference": 1, "arguments": [` + strings.Join(args, ", ") + `]}`
}

// The values are from the descriptions in the specification's functions_*.yaml.
func TestFunctionsThatDifferFromSQL(t *testing.T) {
	const (
		null    = `{"literal": {"null": {"i64": {}}}}`
		sunday  = `{"literal": {"precisionTimestamp": {"precision": 6, "value": "1772409599700123"}}}` // 2026-03-01 23:59:59.700123
		instant = `{"literal": {"precisionTimestampTz": {"precision": 6, "value": "1772409599700123"}}}`
	)
	scalar := func(args ...string) string { return projectionOf(`{"scalarFunction": ` + callOf(args...) + `}`) }
	over := func(column string, args ...string) string {
		return `{"aggregate": {"input": ` + column + `, "measures": [{"measure": ` + callOf(args...) + `}]}}`
	}
	for _, c := range []struct{ function, rel, want string }{
		{"logb", scalar(i64(8), i64(2)), "3"},
		{"least", scalar(i64(1), null), "NULL"},
		{"greatest", scalar(i64(1), i64(2)), "2"},
		{"greatest_skip_null", scalar(i64(1), null), "1"},
		{"between", scalar(i64(5), null, i64(3)), "NULL"},
		{"power", scalar(i64(3), i64(39)), "4052555153018976267"},
		{"regexp_replace", scalar(str("a1 b2"), str("([a-z])(.)"), str("$2$1")), "1a 2b"},
		{"extract", scalar(enum("SECOND"), sunday), "59"},
		{"extract", scalar(enum("MILLISECOND"), sunday), "700"},
		{"extract", scalar(enum("MICROSECOND"), sunday), "123"},
		{"extract", scalar(enum("SUBSECOND"), sunday), "700123"},
		{"extract", scalar(enum("UNIX_TIME"), instant, str("Asia/Tokyo")), "1772409599"},
		{"extract", scalar(enum("TIMEZONE_OFFSET"), instant, str("Asia/Tokyo")), "32400"},
		{"extract", scalar(enum("DAY"), enum("ONE"), instant, str("Asia/Tokyo")), "2"},
		{"extract", scalar(enum("MONTH"), enum("ZERO"), sunday), "2"},
		{"extract", scalar(enum("MONDAY_DAY_OF_WEEK"), enum("ONE"), sunday), "7"},
		{"extract", scalar(enum("SUNDAY_DAY_OF_WEEK"), enum("ZERO"), sunday), "0"},
		{"avg", over(columnOf("i64", i64(1), i64(2)), field), "1"},
		{"avg", over(columnOf("i64", i64(-1), i64(-2)), field), "-1"},
		{"avg", over(columnOf("i64", i64(math.MaxInt64), i64(math.MaxInt64-1)), field), "9223372036854775806"},
		{"avg", over(columnOf("i64", null), field), "NULL"},
		{"median", over(columnOf("i64", i64(1<<60), i64(1<<60+2)), enum("EXACT"), field), "1152921504606846977"},
		{"variance", over(columnOf("i64", i64(1), i64(5)), enum("POPULATION"), `{"cast": {"type": {"fp64": {}}, "input": `+field+`}}`), "4"},
	} {
		v, err := valueOf(t, c.function, c.rel)
		got := v.Output(nil)
		if v.Null {
			got = "NULL"
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %s (%v), want %s\n%s", c.function, got, err, c.want, c.rel)
		}
	}
}

func asJSON(m proto.Message) string { return string(must(protojson.Marshal(m))) }

// invocation returns a case's call, and false if the case cannot be put as one.
func invocation(c *parser.TestCase) (*pb.Expression, bool) {
	call := &pb.Expression_ScalarFunction{FunctionReference: 1}
	for _, a := range c.Args {
		call.Arguments = append(call.Arguments, a.Value.ToProtoFuncArg())
	}
	for name, value := range c.Options {
		call.Options = append(call.Options, &pb.FunctionOption{Name: name, Preference: []string{value}})
	}
	switch {
	case c.Result.SubstraitError == nil:
		call.OutputType = types.TypeToProto(c.Result.Type)
	case c.Result.SubstraitError.Error == "UNDEFINED":
		return nil, false
	case c.Args[0].Type.ShortString() == "i8": // which an overflow's case leaves unsaid
		call.OutputType = types.TypeToProto(c.Args[0].Type)
	}
	return &pb.Expression{RexType: &pb.Expression_ScalarFunction_{ScalarFunction: call}}, true
}

func sameResult(got, want ir.Value) bool {
	if got.Null || want.Null {
		return got.Null == want.Null
	}
	return got.Compare(want) == 0 || got.Type.Kind.IsFloat() && math.Abs(got.Float-want.Float) <= 1e-6*math.Abs(want.Float)
}

// contradictsDefinition matches the cases that disagree with the specification's functions_*.yaml: they count
// milliseconds from the minute, take the base first, replace only one match, or shift by 16 for 8.
var contradictsDefinition = regexp.MustCompile(`^(extract|logb)\(|^regexp_replace\(('a bcdef'::string, '\\S'|'abcabcabc'::string, '\[bc\]')|^shift_left\(301989888::i64, 8:`)

// A case may be refused, but never answered with another value.
func TestTheSpecificationsOwnCases(t *testing.T) {
	cases := specification.GetSubstraitTestsFS()
	right := 0
	for _, path := range must(fs.Glob(cases, "tests/cases/*/*.test")) {
		file, err := parser.ParseTestCaseFileFromFS(cases, path)
		if err != nil || strings.Contains(path, "/list/") { // substrait-go cannot read them all, and we have no lists
			continue
		}
		for _, c := range file.TestCases {
			if c.FuncType != parser.ScalarFuncType || contradictsDefinition.MatchString(c.String()) {
				continue
			}
			call, defined := invocation(c)
			if !defined {
				continue
			}
			got, err := valueOf(t, c.FuncName, projectionOf(asJSON(call)))
			if err != nil {
				continue
			}
			if c.Result.SubstraitError != nil {
				t.Errorf("%s: got %s", c, got)
				continue
			}
			want := must(valueOf(t, "", projectionOf(asJSON(c.Result.Value.(expr.Literal).ToProto()))))
			if !sameResult(got, want) {
				t.Errorf("%s: got %s", c, got)
			}
			right++
		}
	}
	if right < 500 {
		t.Errorf("only %d cases were answered", right)
	}
}

func TestWrittenCallsSayWhatSQLMeans(t *testing.T) {
	for text, want := range map[string][]string{
		"SELECT a % 2 FROM r":                            {"modulus:", "TRUNCATE"},
		"SELECT a + 1 FROM r":                            {"add:", "overflow"},
		`SELECT k LIKE 'a\%' FROM r`:                     {`"like"`, "extension:asapd:functions"},
		"SELECT least(a, b) FROM r":                      {`"least"`, "extension:asapd:functions"},
		"SELECT sum(f::real) FROM r":                     {`"sum"`, "extension:asapd:functions"},
		"SELECT a::numeric(30, 10) * 0.123456789 FROM r": {`"multiply"`, "extension:asapd:functions"},
	} {
		plan := string(must(substrait.WriteJSON(lower(text))))
		if slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(plan, part) }) {
			t.Errorf("%s: want %q in\n%s", text, want, plan)
		}
	}
}
