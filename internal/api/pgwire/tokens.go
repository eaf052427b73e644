package pgwire

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/pg/pgparse"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// token is a word, a literal or an operator, as PostgreSQL's scanner finds them.
type token struct {
	text string
	at   int // in bytes
}

func (t token) end() int { return t.at + len(t.text) }

// word returns the token as a keyword is compared.
func (t token) word() string { return strings.ToLower(t.text) }

// value returns what a name or a string stands for.
func (t token) value() string {
	if quote := t.text[:1]; len(t.text) > 1 && (quote == "'" || quote == `"`) {
		return strings.ReplaceAll(t.text[1:len(t.text)-1], quote+quote, quote)
	}
	return t.text
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func indexOf(tokens []token, word string) int {
	return slices.IndexFunc(tokens, func(t token) bool { return t.word() == word })
}

// textOfTokens returns the part of a text that some of its tokens span.
func textOfTokens(text string, tokens []token) string {
	if len(tokens) == 0 {
		return ""
	}
	return text[tokens[0].at:tokens[len(tokens)-1].end()]
}

// split returns the tokens of each statement that has any.
func split(text string) ([][]token, error) {
	scanned, err := pgparse.Split(text)
	var fault *pgparse.Error
	if errors.As(err, &fault) {
		return nil, &sql.Error{Code: string(sqlstate.SyntaxError), Message: fault.Message, Position: 1 + utf8.RuneCountInString(text[:fault.Offset])}
	}
	statements := make([][]token, len(scanned))
	for i, tokens := range scanned {
		for _, t := range tokens {
			statements[i] = append(statements[i], token{text[t.Start:t.End], int(t.Start)})
		}
	}
	return statements, nil
}

// parseCommand parses a statement that holds no query, and so is short.
func parseCommand(text string) (*pg.Node, error) {
	const longest = 8 << 10
	if len(text) > longest {
		return nil, sqlstate.ProgramLimitExceeded.Errorf("apart from its query, a command may have %d bytes", longest)
	}
	statements, err := pgparse.Parse(text)
	if err != nil {
		return nil, sqlstate.SyntaxError.Errorf("%.300s", err)
	}
	return statements[0].Stmt, nil
}
