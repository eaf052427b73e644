package routing

import (
	"regexp"

	"github.com/asapd/asapd/ir"
)

// A dashboard writes its time range into each request, so a SQL query never comes twice the same.

var moment = regexp.MustCompile(`'\d{4}-\d\d-\d\d[^']*'|\b1\d{9}(\d{3})?\b`)

// Timeless returns a text without its timestamps, and its seconds or milliseconds since 1970.
func Timeless(text string) string { return moment.ReplaceAllString(text, "?") }

// accuracyOf names a query in a way that is the same for all its refreshes.
type accuracyOf struct {
	promQL ir.ID
	sql    string
}

func accuracyKey(root ir.Node) accuracyOf {
	if root.Traits().Has(ir.OnGrid) {
		return accuracyOf{promQL: root.ID()}
	}
	return accuracyOf{sql: Timeless(ir.Format(root))}
}
