package pgtext

import (
	"regexp"
	"strings"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// reserved are the words that a name must be quoted to be.
const reserved = "all|analyse|analyze|and|any|array|as|asc|asymmetric|authorization|between|binary|both|case|cast|check|collate|collation|column|" +
	"concurrently|constraint|create|cross|current_(catalog|date|role|schema|time|timestamp|user)|default|deferrable|desc|distinct|do|else|end|except|" +
	"false|fetch|for|foreign|freeze|from|full|grant|group|having|ilike|in|initially|inner|intersect|interval|into|is|isnull|join|lateral|leading|left|" +
	"like|limit|localtime|localtimestamp|natural|not|notnull|null|offset|on|only|or|order|outer|overlaps|placing|position|primary|references|returning|" +
	"right|select|session_user|similar|some|symmetric|table|tablesample|then|time|timestamp|to|trailing|true|union|unique|user|using|values|variadic|" +
	"verbose|when|where|window|with"

var (
	plainName    = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)
	reservedWord = regexp.MustCompile(`^(` + reserved + `)$`)
	namePart     = regexp.MustCompile(`^\s*(?:"((?:[^"]|"")+)"|([A-Za-z_[:^ascii:]][\w$[:^ascii:]]*))\s*`)
	upperCase    = regexp.MustCompile(`[A-Z]+`)
)

// QuoteIdentifier returns a name as a query must write it.
func QuoteIdentifier(name string) string {
	if plainName.MatchString(name) && !reservedWord.MatchString(name) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// ParseIdentifier splits a qualified name into the names that it stands for.
func ParseIdentifier(s string) ([]string, error) {
	var parts []string
	for rest, more := s, true; more; {
		m := namePart.FindStringSubmatch(rest)
		if m == nil {
			break
		}
		parts = append(parts, strings.ReplaceAll(m[1], `""`, `"`)+upperCase.ReplaceAllStringFunc(m[2], strings.ToLower))
		if len(m[0]) == len(rest) {
			return parts, nil
		}
		rest, more = strings.CutPrefix(rest[len(m[0]):], ".")
	}
	return nil, sqlstate.InvalidParameterValue.Errorf("string is not a valid identifier: %.200q", s)
}
