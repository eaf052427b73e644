package chsql

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/ir"
)

// Term is an expression in ClickHouse's SQL, which needs no parentheses to be an operand.
type Term struct {
	SQL  string
	Type ir.Type

	most    float64 // bounds the size of a finite number, as it is held
	column  string  // the timestamp column that it is, which an index may know
	tick    int64   // the microseconds between that column's values
	number  bool    // it is a float that is never NaN
	digits  bool    // it is the text of a numeric, which can be fetched but not computed with
	rounded bool    // it is a summary whose values are not the rows' own
}

// Dialect says how a term may depart from its expression. The zero value allows nothing.
type Dialect struct {
	// Throws lets a term fail, with [Thrown] in the message, on a row for which it has no right value.
	// ClickHouse may evaluate it on more rows than the plan would.
	Throws bool
	// Near lets a float differ in its last bit, overflow to an infinity, and stand for a numeric.
	Near bool
}

// Thrown starts the message with which a term fails.
const Thrown = "asapd: "

// refusal carries the reason why something cannot be written up the stack.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(format string, args ...any) { panic(refusal(fmt.Sprintf(format, args...))) }

func recoverInto(err *error) {
	switch r := recover().(type) {
	case nil:
	case refusal:
		*err = r
	default:
		panic(r)
	}
}

// checked returns a number that fails if a condition holds. Subtracting keeps the sign of a zero.
func (d Dialect) checked(number, condition, message string) string {
	if !d.Throws {
		refuse("it may fail with %q", message)
	}
	return fmt.Sprintf("(%s - throwIf(ifNull(%s, 0), %s))", number, condition, Text(Thrown+message))
}

// Name quotes an identifier.
func Name(name string) string { return quote(name, '`') }

// Text quotes a string.
func Text(text string) string { return quote(text, '\'') }

// quote also escapes the semicolon, so that a script can be cut into statements without parsing it.
func quote(text string, mark byte) string {
	out, valid := []byte{mark}, utf8.ValidString(text)
	for _, c := range []byte(text) {
		switch {
		case c == mark || c == '\\':
			out = append(out, '\\', c)
		case c < ' ' || c == ';' || c == 0x7f || c > 0x7f && !valid:
			out = fmt.Appendf(out, `\x%02X`, c)
		default:
			out = append(out, c)
		}
	}
	return string(append(out, mark))
}

func call(fn string, args ...string) string { return fn + "(" + strings.Join(args, ", ") + ")" }

func infix(a, operator, b string) string { return "(" + a + " " + operator + " " + b + ")" }

// integer has a type of its own: a bare literal may be unsigned, which changes what operators do.
func integer(n int64) string { return call("toInt64", strconv.FormatInt(n, 10)) }

func bigInteger(n *big.Int, held string) string {
	if held == "Int64" {
		return integer(n.Int64())
	}
	return call("to"+held, Text(n.String()))
}

func float(f float64) string {
	switch {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 0):
		return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(f, 'g', -1, 64), "+"))
	}
	text := strconv.FormatFloat(f, 'g', -1, 64)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text
}

// Held returns the ClickHouse type in which terms hold the values of a type, or "" if there is none.
func Held(t ir.Type) string {
	switch kind := t.Kind; {
	case kind == ir.Bool:
		return "UInt8"
	case kind == ir.Float64:
		return "Float64"
	case kind == ir.Text:
		return "String"
	case kind == ir.Decimal && t.Precision > 18:
		return "Int128"
	case kind.IsNumeric() && kind != ir.Numeric && kind != ir.OID, kind == ir.Date, kind.IsTimestamp():
		return "Int64"
	}
	return ""
}

func held(t ir.Type) string {
	if Held(t) == "" {
		refuse("ClickHouse has no type like %s", t)
	}
	return Held(t)
}

// limits returns the least and the greatest value of an exact type, as it is held.
func limits(t ir.Type) (least, greatest *big.Int) {
	if t.Kind == ir.Decimal {
		greatest = new(big.Int).Sub(pgtext.PowerOfTen(int(t.Precision)), big.NewInt(1))
		return new(big.Int).Neg(greatest), greatest
	}
	greatest = big.NewInt(map[ir.Kind]int64{ir.Int16: math.MaxInt16, ir.Int32: math.MaxInt32, ir.Int64: math.MaxInt64}[t.Kind])
	return new(big.Int).Not(greatest), greatest
}

func size(n *big.Int) float64 {
	f, _ := n.Float64()
	return math.Abs(f)
}

func constant(v ir.Value) Term {
	t, as := Term{Type: v.Type}, held(v.Type)
	switch kind := v.Type.Kind; {
	case v.Null:
		t.SQL = "CAST(NULL AS Nullable(" + as + "))"
	case kind == ir.Bool:
		t.SQL = call("toUInt8", strconv.FormatInt(v.Int, 10))
	case kind == ir.Text:
		t.SQL = Text(v.Text)
	case kind.IsFloat():
		if t.SQL = float(v.Float); math.Abs(v.Float) <= math.MaxFloat64 {
			t.most, t.number = math.Abs(v.Float), true
		}
	case kind == ir.Decimal:
		t.SQL, t.most = bigInteger(v.Unscaled(), as), size(v.Unscaled())
	default:
		t.SQL, t.most = integer(v.Int), math.Abs(float64(v.Int))
	}
	return t
}

// Key returns a term to group by. ClickHouse groups floats by their bits, so zeros and NaNs are made alike.
func (t Term) Key() Term {
	if t.Type.Kind.IsFloat() {
		t.SQL = call("if", call("isNaN", t.SQL), "nan", infix(t.SQL, "+", "0.0"))
	}
	return t
}

// Native returns a term in the type that a user of ClickHouse expects.
func (t Term) Native() string {
	switch t.Type.Kind {
	case ir.Bool:
		return call("toBool", t.SQL)
	case ir.Decimal:
		return call("reinterpret", t.SQL, Text(NativeType(t.Type)))
	case ir.Date:
		return infix("toDate32('1970-01-01')", "+", t.SQL)
	case ir.Timestamp, ir.TimestampTZ:
		return call("fromUnixTimestamp64Micro", t.SQL, "'UTC'")
	}
	return t.SQL
}

// NativeType returns the type of [Term.Native], or "" if ClickHouse has none like t.
func NativeType(t ir.Type) string {
	switch t.Kind {
	case ir.Bool:
		return "Bool"
	case ir.Decimal:
		if t.Precision > 18 {
			return fmt.Sprintf("Decimal(38, %d)", t.Scale)
		}
		return fmt.Sprintf("Decimal(18, %d)", t.Scale)
	case ir.Date:
		return "Date32"
	case ir.Timestamp, ir.TimestampTZ:
		return "DateTime64(6, 'UTC')"
	}
	return Held(t)
}

// Stored returns the term that reads t back from a column which holds its [Term.Native].
func (t Term) Stored(column string) Term {
	if t.Type.Kind == ir.Summary {
		return t.named(column)
	}
	read, _ := Column(column, NativeType(t.Type))
	if read.Type = t.Type; t.most > 0 {
		read.most = t.most
	}
	return read
}

// named returns the term that reads t from a subquery.
func (t Term) named(alias string) Term {
	t.SQL, t.column = Name(alias), ""
	return t
}
