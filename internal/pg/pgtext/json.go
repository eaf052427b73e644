package pgtext

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

const maxJSONDepth = 256

// CheckJSON fails unless s is one JSON value of a bounded depth.
func CheckJSON(s string) error {
	depth, quoted := 0, false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			if depth++; depth > maxJSONDepth {
				return sqlstate.StatementTooComplex.Errorf("JSON is nested deeper than %d levels", maxJSONDepth)
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	if !gjson.Valid(s) {
		return invalid(sqlstate.InvalidTextRepresentation, "json", s)
	}
	return nil
}

// NormalJSON rewrites s as jsonb prints it: shorter keys first, the last of a repeated key, fixed
// spacing, and numbers without exponents.
func NormalJSON(s string) (string, error) {
	if err := CheckJSON(s); err != nil {
		return "", err
	}
	var b strings.Builder
	writeJSON(&b, gjson.Parse(s))
	return b.String(), nil
}

func writeJSON(b *strings.Builder, v gjson.Result) {
	switch {
	case v.IsObject():
		members := map[string]gjson.Result{}
		for key, value := range v.ForEach {
			members[key.Str] = value
		}
		b.WriteByte('{')
		for i, key := range slices.SortedFunc(maps.Keys(members), func(x, y string) int { return cmp.Or(len(x)-len(y), strings.Compare(x, y)) }) {
			if i > 0 {
				b.WriteString(", ")
			}
			b.WriteString(QuoteJSON(key) + ": ")
			writeJSON(b, members[key])
		}
		b.WriteByte('}')
	case v.IsArray():
		b.WriteByte('[')
		for i, item := range v.Array() {
			if i > 0 {
				b.WriteString(", ")
			}
			writeJSON(b, item)
		}
		b.WriteByte(']')
	case v.Type == gjson.String:
		b.WriteString(QuoteJSON(v.Str))
	case v.Type == gjson.Number:
		b.WriteString(NormalNumber(v.Raw))
	default:
		b.WriteString(v.Raw)
	}
}

// NormalNumber writes a JSON number as jsonb does.
func NormalNumber(raw string) string {
	if strings.ContainsAny(raw, "eE") || strings.HasPrefix(raw, "-0") {
		if unscaled, scale, err := ParseDecimal(raw); err == nil {
			return FormatDecimal(unscaled, scale)
		}
	}
	return raw
}

// QuoteJSON writes s as a JSON string, escaping only what must be.
func QuoteJSON(s string) string {
	out := []byte{'"'}
	for _, c := range []byte(s) {
		if i := strings.IndexByte("\"\\\b\f\n\r\t", c); i >= 0 {
			out = append(out, '\\', `"\bfnrt`[i])
		} else if c < ' ' {
			out = fmt.Appendf(out, `\u%04x`, c)
		} else {
			out = append(out, c)
		}
	}
	return string(append(out, '"'))
}
