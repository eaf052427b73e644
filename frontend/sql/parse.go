package sql

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	"github.com/asapd/asapd/internal/pg/pgparse"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// The limits on one query.
const (
	maxTextBytes    = 1 << 20
	maxDepth        = 1000
	maxColumns      = 1664
	maxFromItems    = 256
	maxSubqueries   = 512
	maxGroupingSets = 4096
	maxSetKeys      = 31
	maxRounds       = 4   // of a recursive query
	maxRoundsInAll  = 256 // of all of them, which multiply where they are nested
)

// parse returns the one query in text.
func parse(text string) *pg.SelectStmt {
	if len(text) > maxTextBytes {
		position(0).fail(sqlstate.ProgramLimitExceeded, "the query is longer than the limit of %d bytes", maxTextBytes)
	}
	for i, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			position(i).fail(sqlstate.CharacterNotInRepertoire, "invalid byte for encoding UTF8: 0x%02x", text[i])
		}
	}
	if len(text) > maxDepth {
		tokens, err := pgparse.Tokens(text)
		checkSyntax(err)
		checkDepth(tokens)
	}
	statements, err := pgparse.Parse(text)
	checkSyntax(err)
	if len(statements) == 0 {
		position(0).fail(sqlstate.SyntaxError, "the query is empty")
	}
	for _, s := range statements {
		queryOf(s.Stmt, statementStart(text, s))
	}
	if len(statements) > 1 {
		statementStart(text, statements[1]).unsupported("more than one statement")
	}
	return statements[0].Stmt.GetSelectStmt()
}

func statementStart(text string, s *pg.RawStmt) position {
	return position(len(text) - len(strings.TrimLeft(text[s.StmtLocation:], " \t\r\n")))
}

func queryOf(n *pg.Node, at position) *pg.SelectStmt {
	s := n.GetSelectStmt()
	if s == nil {
		at.fail(sqlstate.ReadOnlyTransaction, "only queries can be run, not %s", strings.TrimSuffix(constructName(n), " STMT"))
	}
	return s
}

func checkSyntax(err error) {
	var fault *pgparse.Error
	if errors.As(err, &fault) {
		position(fault.Offset).fail(sqlstate.SyntaxError, "%.300s", err)
	}
}

// checkDepth bounds the height of the parse tree from the tokens alone. It cannot wait for the tree:
// the parser builds 1+1+1+... in a loop, but copies it out by recursion, on a stack of fixed size.
func checkDepth(tokens []*pg.ScanToken) {
	type level struct {
		spine     int // joins and set operations, each of which stands above all before it
		operators int // in the current list item
		inner     int // the tallest bracket in that item
		tallest   int // of the finished items
	}
	height := func(l level) int { return l.spine + max(l.tallest, l.operators+l.inner) }
	stack := []level{{}}
	for _, t := range tokens {
		top := &stack[len(stack)-1]
		switch t.Token {
		case pg.Token_ASCII_40, pg.Token_ASCII_91, pg.Token_CASE:
			stack = append(stack, level{})
		case pg.Token_ASCII_41, pg.Token_ASCII_93, pg.Token_END_P:
			if len(stack) > 1 {
				stack = stack[:len(stack)-1]
				stack[len(stack)-1].inner = max(stack[len(stack)-1].inner, height(*top)+1)
			}
		case pg.Token_UNION, pg.Token_INTERSECT, pg.Token_EXCEPT, pg.Token_JOIN:
			top.spine++
			fallthrough
		case pg.Token_ASCII_44, pg.Token_AND, pg.Token_OR, pg.Token_WHEN:
			*top = level{spine: top.spine, tallest: height(*top) - top.spine}
		case pg.Token_IDENT, pg.Token_ICONST, pg.Token_FCONST, pg.Token_SCONST, pg.Token_ASCII_46:
		default:
			top.operators++
		}
		if len(stack)+height(stack[len(stack)-1]) > maxDepth {
			position(t.Start).fail(sqlstate.StatementTooComplex, "the query is nested deeper than the limit of %d levels", maxDepth)
		}
	}
}

// names returns the identifiers of a dotted name or a column list.
func names(nodes []*pg.Node) []string {
	out := make([]string, len(nodes))
	for i, n := range nodes {
		out[i] = n.GetString_().GetSval()
	}
	return out
}

// builtinName drops the schema that holds built-in things.
func builtinName(nodes []*pg.Node) string {
	return strings.TrimPrefix(strings.Join(names(nodes), "."), "pg_catalog.")
}

// syntaxOf returns a key that is equal for expressions that differ only in where they stand.
func syntaxOf(n *pg.Node) string {
	var key strings.Builder
	_ = protorange.Options{Stable: true}.Range(n.ProtoReflect(), func(p protopath.Values) error {
		last := p.Index(-1)
		if f := last.Step.FieldDescriptor(); f == nil || f.Message() != nil {
			key.WriteString(last.Step.String() + "(")
		} else if f.Name() != "location" {
			fmt.Fprintf(&key, "%s=%q(", f.Name(), last.Value.String())
		}
		return nil
	}, func(p protopath.Values) error {
		if f := p.Index(-1).Step.FieldDescriptor(); f == nil || f.Name() != "location" {
			key.WriteByte(')')
		}
		return nil
	})
	return key.String()
}
