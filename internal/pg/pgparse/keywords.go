package pgparse

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// Keyword is a word that the grammar knows.
type Keyword struct {
	Word     string
	Category string // the letter by which pg_get_keywords says how far it is reserved
}

var categories = map[pg.KeywordKind]string{
	pg.KeywordKind_UNRESERVED_KEYWORD: "U", pg.KeywordKind_COL_NAME_KEYWORD: "C",
	pg.KeywordKind_TYPE_FUNC_NAME_KEYWORD: "T", pg.KeywordKind_RESERVED_KEYWORD: "R",
}

// Keywords lists them in order. Each is a token of its own name, so the scanner can tell which names are keywords.
func Keywords() ([]Keyword, error) {
	var words []string
	for name := range pg.Token_value {
		words = append(words, strings.ToLower(strings.TrimSuffix(name, "_P")))
	}
	slices.Sort(words)
	text := strings.Join(slices.Compact(words), " ")
	tokens, err := Tokens(text)
	var keywords []Keyword
	for _, t := range tokens {
		if t.KeywordKind != pg.KeywordKind_NO_KEYWORD {
			keywords = append(keywords, Keyword{text[t.Start:t.End], categories[t.KeywordKind]})
		}
	}
	return keywords, err
}
