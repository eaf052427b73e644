package pgtext

import (
	"strings"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// ParseTextArray reads an array of one dimension, such as {a,"b c",NULL}. A NULL item is nil.
func ParseTextArray(s string) ([]*string, error) {
	rest, opened := strings.CutPrefix(trim(s), "{")
	if opened && trim(rest) == "}" {
		return nil, nil
	}
	if opened && strings.HasPrefix(trim(rest), "{") || strings.HasPrefix(rest, "[") && strings.Contains(rest, "]=") {
		return nil, ErrArrayShape
	}
	var items []*string
	for opened {
		item, after, ok := cutArrayItem(strings.TrimLeft(rest, spaces))
		if !ok {
			break
		}
		items = append(items, item)
		after = strings.TrimLeft(after, spaces)
		if after == "}" {
			return items, nil
		}
		rest, opened = strings.CutPrefix(after, ",")
	}
	return nil, sqlstate.InvalidTextRepresentation.Errorf("malformed array literal: %.200q", s)
}

// ErrArrayShape refuses the arrays that PostgreSQL has and asapd does not.
var ErrArrayShape = sqlstate.FeatureNotSupported.Errorf("an array must have one dimension, counted from 1")

func cutArrayItem(s string) (item *string, rest string, ok bool) {
	s, quoted := strings.CutPrefix(s, `"`)
	var text []byte
	kept := 0 // an item without quotes ends before the spaces that follow it
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s):
			i++
			text = append(text, s[i])
			kept = len(text)
		case quoted && c == '"':
			return new(string(text)), s[i+1:], true
		case !quoted && strings.IndexByte(`{},"`, c) >= 0:
			if strings.EqualFold(trim(s[:i]), "null") {
				return nil, s[i:], true
			}
			return new(string(text[:kept])), s[i:], kept > 0
		default:
			text = append(text, c)
			if strings.IndexByte(spaces, c) < 0 {
				kept = len(text)
			}
		}
	}
	return nil, "", false
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// FormatTextArray writes what [ParseTextArray] reads.
func FormatTextArray(items []*string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		switch {
		case item == nil:
			texts[i] = "NULL"
		case *item == "" || strings.EqualFold(*item, "null") || strings.ContainsAny(*item, spaces+`{},"\`):
			texts[i] = `"` + arrayEscapes.Replace(*item) + `"`
		default:
			texts[i] = *item
		}
	}
	return "{" + strings.Join(texts, ",") + "}"
}
