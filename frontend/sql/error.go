package sql

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// Error is the reason why a query was refused.
type Error struct {
	Code         string // PostgreSQL's SQLSTATE
	Message      string
	Line, Column int // from 1, in characters
	Position     int // from 1, in characters from the start of the text, as the wire protocol wants it

	at    position
	cause error
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %s (SQLSTATE %s)", e.Line, e.Column, e.Message, e.Code)
}

// SQLState returns Code.
func (e *Error) SQLState() string { return e.Code }

// Unwrap returns the error of the catalog or of the PromQL frontend, if it was one of theirs.
func (e *Error) Unwrap() error { return e.cause }

func (e *Error) locate(text string) {
	before := text[:min(max(int(e.at), 0), len(text))]
	e.Position = utf8.RuneCountInString(before) + 1
	e.Line = strings.Count(before, "\n") + 1
	e.Column = utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1
}

// position is a byte offset in the query. Its methods abandon lowering with a panic that Lower
// recovers, since nothing between the two could do anything with the error but pass it on.
type position int32

func (p position) fail(code sqlstate.Code, format string, args ...any) {
	panic(&Error{Code: string(code), Message: fmt.Sprintf(format, args...), at: p})
}

func (p position) unsupported(what string) {
	p.fail(sqlstate.FeatureNotSupported, "%s is not supported", what)
}

func (p position) limit(n, most int, what string) {
	if n > most {
		p.fail(sqlstate.ProgramLimitExceeded, "there are more %s than the limit of %d", what, most)
	}
}

func (p position) check(err error) {
	if err != nil {
		panic(&Error{Code: string(sqlstate.Of(err, sqlstate.InvalidParameterValue)), Message: err.Error(), at: p, cause: err})
	}
}

func (p position) expr(e ir.Expr, err error) ir.Expr {
	p.check(err)
	return e
}

func (p position) exprs(list []ir.Expr, err error) []ir.Expr {
	p.check(err)
	return list
}

// positionOf returns where a node is, or else the first thing inside it that has a place.
func positionOf(n interface{ ProtoReflect() protoreflect.Message }) position {
	return max(findPosition(n.ProtoReflect()), 0)
}

func findPosition(m protoreflect.Message) position {
	fields := m.Descriptor().Fields()
	if f := fields.ByName("location"); f != nil && m.Get(f).Int() > 0 {
		return position(m.Get(f).Int())
	}
	first := position(-1)
	m.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		if f.Message() == nil {
			return true
		}
		if f.IsList() {
			v = v.List().Get(0)
		}
		if at := findPosition(v.Message()); at >= 0 && (first < 0 || at < first) {
			first = at
		}
		return true
	})
	return first
}

var (
	wordStart      = regexp.MustCompile(`([a-z])([A-Z])`)
	constructNames = map[string]string{
		"AIndirection": "a second subscript or a field selection", "RowExpr": "a row outside a comparison",
		"RangeTableSample": "TABLESAMPLE", "RangeTableFunc": "XMLTABLE", "NamedArgExpr": "a named argument", "SetToDefault": "DEFAULT",
		"VariableSetStmt": "SET", "VariableShowStmt": "SHOW", "CreateStmt": "CREATE TABLE", "ViewStmt": "CREATE VIEW", "IndexStmt": "CREATE INDEX",
	}
)

// constructName says what the user wrote to get a node.
func constructName(n *pg.Node) string {
	_, kind, _ := strings.Cut(fmt.Sprintf("%T", n.Node), "Node_")
	if name, ok := constructNames[kind]; ok {
		return name
	}
	return strings.ToUpper(wordStart.ReplaceAllString(kind, "$1 $2"))
}

// nearest returns the known name that is fewest edits away, and whether that is few enough for a typo.
func nearest(name string, known []string) (best string, close bool) {
	name = strings.ToLower(name)
	letters := func(s string) []byte { return slices.Sorted(slices.Values([]byte(s))) }
	least := 0
	for _, k := range known {
		lower := strings.ToLower(k)
		d := levenshtein.ComputeDistance(name, lower)
		if d == 2 && slices.Equal(letters(name), letters(lower)) {
			d = 1 // two letters swapped
		}
		if best == "" || d < least {
			best, least = k, d
		}
	}
	return best, best != "" && least <= max(1, len(name)/4)
}

func suggestion(name string, known []string) string {
	if best, _ := nearest(name, known); best != "" {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return ""
}
