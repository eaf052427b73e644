package access

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
)

// Role is what a custom parameter of Grafana's data source does to an answer.
type Role int

const (
	// Unknown may change an answer in any way, so its requests are forwarded.
	Unknown Role = iota
	// Neutral allows the answer that the states give: whole, current, and with the upstream's defaults.
	Neutral
	// Selecting chooses the series that a query sees. States are built with it, and answer only requests that have it.
	Selecting
)

// RoleOf returns the role of a parameter of Prometheus, Thanos or VictoriaMetrics.
func RoleOf(name string, values []string) Role {
	switch name {
	case "timeout", "partial_response", "deny_partial_response", "nocache":
		return Neutral
	case "dedup":
		if slices.Equal(values, []string{"true"}) {
			return Neutral
		}
		return Selecting
	case "replicaLabels[]", "storeMatch[]", "extra_label", "extra_filters", "extra_filters[]":
		return Selecting
	}
	return Unknown
}

// selecting returns the parameters that the states are built with.
func (id *Identity) selecting() url.Values {
	chosen := url.Values{}
	for name, values := range id.Parameters {
		if RoleOf(name, values) == Selecting && !id.URL.Query().Has(name) {
			chosen[name] = values
		}
	}
	return chosen
}

// ReadURL returns the upstream's address for asapd's own requests.
func (id *Identity) ReadURL() *url.URL {
	address, query := *id.URL, id.URL.Query()
	maps.Copy(query, id.selecting())
	address.RawQuery = query.Encode()
	return &address
}

// WithoutParameters returns a request's form without the data source's parameters, or why the states
// cannot answer it.
func (id *Identity) WithoutParameters(form url.Values) (url.Values, error) {
	if len(id.Parameters) == 0 {
		return form, nil
	}
	rest := maps.Clone(form)
	for name, values := range id.Parameters {
		role := RoleOf(name, values)
		if role == Unknown || name == "timeout" || id.URL.Query().Has(name) {
			continue
		}
		if slices.Equal(slices.Compact(slices.Clone(form[name])), values) {
			delete(rest, name)
		} else if role == Selecting {
			return nil, fmt.Errorf("the states were built with the data source's parameter %q, and the request lacks its value", name)
		}
	}
	return rest, nil
}
