package pgparse

import (
	"errors"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// Error is a fault in a text's syntax.
type Error struct {
	Message string
	Offset  int // in bytes
}

func (e *Error) Error() string { return e.Message }

// placed turns the parser's error, which counts characters from one, into an [*Error].
func placed(text string, err error) error {
	out := &Error{Message: err.Error()}
	var fault *parserError
	if !errors.As(err, &fault) || fault.Cursorpos < 1 {
		return out
	}
	out.Offset = len(text)
	character := 0
	for offset := range text {
		character++
		if character == fault.Cursorpos {
			out.Offset = offset
			break
		}
	}
	return out
}

// Parse returns a text's statements. The tree is copied by recursion, so the caller must bound the text's depth.
func Parse(text string) ([]*pg.RawStmt, error) {
	tree, err := parseText(text)
	if err != nil {
		return nil, placed(text, err)
	}
	return tree.Stmts, nil
}

// Tokens returns a text's tokens, without its comments.
func Tokens(text string) ([]*pg.ScanToken, error) {
	zero := strings.IndexByte(text, 0)
	if zero >= 0 { // where the scanner would stop without a word
		return nil, &Error{Message: "invalid byte for encoding UTF8: 0x00", Offset: zero}
	}
	scanned, err := scanText(text)
	if err != nil {
		return nil, placed(text, err)
	}
	var tokens []*pg.ScanToken
	for i, t := range scanned.Tokens {
		if t.End <= t.Start { // the scanner gives no end for a U&"name"
			t.End = int32(len(text))
			if i+1 < len(scanned.Tokens) {
				t.End = scanned.Tokens[i+1].Start
			}
		}
		if t.Token != pg.Token_SQL_COMMENT && t.Token != pg.Token_C_COMMENT {
			tokens = append(tokens, t)
		}
	}
	return tokens, nil
}

// Split returns the tokens of each statement that has any.
func Split(text string) ([][]*pg.ScanToken, error) {
	tokens, err := Tokens(text)
	var statements [][]*pg.ScanToken
	start := 0
	for i := range len(tokens) + 1 {
		if i < len(tokens) && tokens[i].Token != pg.Token_ASCII_59 {
			continue
		}
		if i > start {
			statements = append(statements, tokens[start:i])
		}
		start = i + 1
	}
	return statements, err
}
