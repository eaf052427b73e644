package workload

import (
	"errors"
	"regexp"
	"strings"

	"github.com/asapd/asapd/internal/pg/pgparse"
)

var (
	sqlStart     = regexp.MustCompile(`(?is)^[(\s]*(select[\s*(]|with\s+(recursive\s+)?\S+\s*(\(.*?\)\s*)?as\b|values\s*\()`)
	commentStart = regexp.MustCompile(`^\s*(--(?:[^-]|--)|/\*)`) // and not YAML's ---
	// nameComment names the statement after it. sqlc puts a word with a colon after the name.
	nameComment = regexp.MustCompile(`(?m)^[ \t]*--[ \t]*name:[ \t]*(\S.*?)(?:[ \t]+:\w+)?[ \t\r]*$`)
)

func isSQL(src *source) bool {
	if !commentStart.MatchString(src.text) { // without cgo, the scanner takes seconds to start
		return sqlStart.MatchString(src.text)
	}
	tokens, err := pgparse.Tokens(src.text)
	var fault *pgparse.Error
	if errors.As(err, &fault) { // which reading the file will report
		tokens, _ = pgparse.Tokens(src.text[:fault.Offset])
	}
	return len(tokens) > 0 && sqlStart.MatchString(src.text[tokens[0].Start:])
}

// readSQL splits at the semicolons that are outside strings, quoted names and comments.
func readSQL(l *loader, src *source) error {
	statements, err := pgparse.Split(src.text)
	var fault *pgparse.Error
	if errors.As(err, &fault) {
		line := 1 + strings.Count(src.text[:fault.Offset], "\n")
		if strings.HasPrefix(fault.Message, "unterminated") {
			return errorAt(src.name, line, "a quote or comment opens here and is never closed")
		}
		return errorAt(src.name, line, "%.200s", fault.Message)
	}
	line, counted, ended := 1, int32(0), int32(0)
	for i, tokens := range statements {
		start, end := tokens[0].Start, tokens[len(tokens)-1].End
		line += strings.Count(src.text[counted:start], "\n")
		counted = start
		q := src.query(i+1, line, SQL, src.text[start:end])
		if m := nameComment.FindStringSubmatch(src.text[ended:start]); m != nil {
			q.Name = m[1]
			q.named = true
		}
		ended = end
		l.out.Queries = append(l.out.Queries, q)
	}
	return nil
}
