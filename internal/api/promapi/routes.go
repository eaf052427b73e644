package promapi

import (
	"net/http"
	"path"
	"slices"
	"strings"
)

// The routes of Prometheus, Thanos, Mimir and VictoriaMetrics that only read. Any other may change
// something, even on a GET. In a pattern, * is one segment, and a last / is everything below.
var (
	// queries take a GET or a POST.
	queries = []string{
		"/api/v1/query", "/api/v1/query_range", "/api/v1/query_exemplars", "/api/v1/query_cost", "/api/v1/query_range_cost",
		"/api/v1/query_explain", "/api/v1/query_range_explain", "/api/v1/format_query", "/api/v1/parse_query",
		"/api/v1/series", "/api/v1/series/count", "/api/v1/labels", "/api/v1/label/*/values", "/api/v1/search/*",
		"/api/v1/cardinality/*", "/api/v1/metadata", "/api/v1/read", "/api/v1/export", "/api/v1/export/*", "/api/v1/status/tsdb", "/federate",
		// VictoriaMetrics' tools for MetricsQL, and its Graphite API.
		"/expand-with-exprs", "/prettify-query", "/render", "/functions", "/functions/*", "/metrics/find", "/metrics/expand", "/metrics/index.json",
		"/tags", "/tags/findSeries", "/tags/autoComplete/*",
	}
	// views take only a GET.
	views = []string{
		"/api/v1/status/*", "/api/v1/status/tsdb/blocks", "/api/v1/targets", "/api/v1/targets/*", "/api/v1/scrape_pools", "/api/v1/scrape_pools/config",
		"/api/v1/rules", "/api/v1/rule", "/api/v1/alerts", "/api/v1/alert", "/api/v1/alertmanagers", "/api/v1/notifiers", "/api/v1/stores",
		"/api/v1/features", "/api/v1/notifications", "/api/v1/notifications/live", "/api/v1/openapi.yaml", "/api/v1/user_stats",
		"/api/v1/user_limits", "/config/v1/rules", "/config/v1/rules/",
		// Their web pages.
		"/", "/graph", "/graph/", "/query", "/alerts", "/rules", "/targets", "/service-discovery", "/alertmanager-discovery", "/status",
		"/tsdb-status", "/flags", "/config", "/stores", "/endpoints", "/version", "/health", "/favicon.ico", "/favicon.svg", "/manifest.json",
		"/assets/", "/static/", "/classic/", "/consoles/", "/user/", "/vmui", "/vmui/",
	}
)

func matchesAny(patterns []string, route string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if pattern != "/" && strings.HasSuffix(pattern, "/") {
			return strings.HasPrefix(route, pattern)
		}
		matched, _ := path.Match(pattern, route) // the patterns are valid
		return matched
	})
}

// routeOf returns a request's path without the prefix that Mimir has and VictoriaMetrics allows.
func routeOf(r *http.Request) string {
	if rest, ok := strings.CutPrefix(r.URL.Path, "/prometheus/"); ok {
		return "/" + rest
	}
	return r.URL.Path
}

// reads reports whether a request leaves the upstream as it is.
func reads(r *http.Request) bool {
	route := routeOf(r)
	if clean := path.Clean(route); route != clean && route != clean+"/" { // the upstream may take it for another
		return false
	}
	switch r.Method {
	case http.MethodPost:
		return matchesAny(queries, route)
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return matchesAny(queries, route) || matchesAny(views, route)
	}
	return false
}
