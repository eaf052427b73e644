package routing

import (
	"regexp"

	"github.com/asapd/asapd/ir"
)

// A dashboard writes its time range into each request, so a SQL query never comes twice the same.

var moment = regexp.MustCompile(`'\d{4}-\d\d-\d\d[^']*'|\b1\d{9}(\d{3})?\b`)

// Timeless returns a text without its timestamps, and its seconds or milliseconds since 1970.
func Timeless(text string) string { return moment.ReplaceAllString(text, "?") }

// queryKey names a query in a way that is the same for all its refreshes.
type queryKey struct {
	promQL ir.ID
	sql    string
}

func keyOf(root ir.Node) queryKey {
	if root.Traits().Has(ir.OnGrid) {
		return queryKey{promQL: root.ID()}
	}
	return queryKey{sql: Timeless(ir.Format(root))}
}
