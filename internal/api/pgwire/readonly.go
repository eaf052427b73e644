package pgwire

import (
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// A forwarded session has read-only transactions by default, so PostgreSQL itself refuses most writes. What
// is refused here is what it would allow in one, and what would change the default.

const readOnlySetting = "default_transaction_read_only"

var errWrites = sqlstate.ReadOnlyTransaction.Errorf("asapd forwards only what reads; connect to PostgreSQL itself for this statement")

// refusal takes the place of a statement that may write. It fails in PostgreSQL, so that the transaction does too.
var refusal = "DO $$BEGIN RAISE read_only_sql_transaction USING MESSAGE = " + literal(errWrites.Error()) + "; END$$"

// guard rewrites a batch's statements so that they cannot write. It returns the statements of the last text in it, or nil.
func (p *proxy) guard(batch []pgproto3.FrontendMessage) (last [][]token) {
	for _, message := range batch {
		var text *string
		switch m := message.(type) {
		case *pgproto3.Query:
			text = &m.String
		case *pgproto3.Parse:
			text = &m.Query
		default:
			continue
		}
		statements, err := split(*text)
		if err != nil { // PostgreSQL says what is wrong with it
			last = nil
			continue
		}
		if slices.ContainsFunc(statements, maySet) {
			p.forgetSettings()
		}
		last = statements
		if slices.ContainsFunc(statements, writes) {
			*text = refusal
			last = nil
		} else {
			*text = askingToRead(*text, statements)
		}
	}
	return last
}

// maySet reports whether a statement may change a setting, short of calling a function of the database's that does.
func maySet(statement []token) bool {
	return !isQuery(statement) && !slices.Contains([]string{"begin", "start", "commit", "show"}, statement[0].word()) || indexOf(statement, "set_config") >= 0
}

func isQuery(statement []token) bool {
	return slices.Contains([]string{"select", "with", "("}, statement[0].word())
}

var readOnlyMode = regexp.MustCompile(`(?i)transaction_read_only|read\s+write`)

// writes reports whether a statement could change anything in a read-only transaction, or make one that is not.
func writes(statement []token) bool {
	verb := statement[0].word()
	second := ""
	if len(statement) > 1 {
		second = statement[1].word()
	}
	switch verb {
	case "vacuum", "analyze", "analyse", "cluster", "reindex", "checkpoint", "notify", "load", "lock":
		return true
	case "alter":
		return second == "system"
	case "prepare", "commit", "rollback":
		if verb == "prepare" && second == "transaction" || second == "prepared" {
			return true
		}
	case "copy":
		return copiesToServer(statement)
	}
	if !slices.ContainsFunc(statement, func(t token) bool { return readOnlyMode.MatchString(t.text) }) {
		return false
	}
	if verb == "set" {
		return !slices.Contains(on, strings.ToLower(statement[len(statement)-1].value()))
	}
	return verb == "reset" || verb == "do" || indexOf(statement, "set_config") >= 0
}

// copiesToServer reports whether a COPY writes a file, or runs a program.
func copiesToServer(statement []token) bool {
	depth := 0
	for i, t := range statement[:len(statement)-1] {
		switch {
		case t.text == "(":
			depth++
		case t.text == ")":
			depth--
		case depth == 0 && t.word() == "to":
			return statement[i+1].word() != "stdout"
		}
	}
	return false
}

// askingToRead turns READ WRITE into READ ONLY. Some drivers begin every transaction with it. Positions in the text stay as they are.
func askingToRead(text string, statements [][]token) string {
	for _, statement := range statements {
		if !slices.Contains([]string{"begin", "start", "set"}, statement[0].word()) {
			continue
		}
		for i, t := range statement[1:] {
			if t.word() == "write" && statement[i].word() == "read" {
				text = text[:t.at] + "ONLY " + text[t.end():]
			}
		}
	}
	return text
}
