package pgtext

import (
	"regexp"
	"strings"

	"github.com/asapd/asapd/internal/sqlstate"
)

// ParseTextArray reads an array of one dimension, such as {a,"b c",NULL}. A NULL item is nil.
func ParseTextArray(s string) ([]*string, error) {
	body, opened := strings.CutPrefix(trim(s), "{")
	if opened && trim(body) == "}" {
		return nil, nil
	}
	var items []*string
	for m := arrayItem.FindStringSubmatch(body); opened && m != nil; m = arrayItem.FindStringSubmatch(body) {
		item := new(arrayEscape.ReplaceAllString(m[1]+m[2], "$1"))
		if strings.EqualFold(m[2], "null") {
			item = nil
		}
		if items, body = append(items, item), body[len(m[0]):]; m[3] == "}" {
			if body == "" {
				return items, nil
			}
			break
		}
	}
	return nil, sqlstate.InvalidTextRepresentation.Errorf("malformed array literal: %.200q", s)
}

var (
	arrayItem   = regexp.MustCompile(`(?s)^\s*(?:"((?:[^"\\]|\\.)*)"|((?:[^"\\{},]|\\.)+?))\s*([,}])`)
	arrayEscape = regexp.MustCompile(`(?s)\\(.)`)
)
