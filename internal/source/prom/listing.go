package prom

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"

	"github.com/asapd/asapd/internal/engine/labelset"
)

// Listing is a request for what a selector's series have: the series themselves, their labels'
// names, or one label's values.
type Listing struct {
	Selector string
	Of       Listed
	Label    string // for values
}

// Listed is what a [Listing] lists.
type Listed int

// What can be listed.
const (
	ListedSeries Listed = iota
	ListedNames
	ListedValues
)

// Items returns what one series adds to the listing. A series is given as its label set's text.
func (l Listing) Items(set labelset.Set, add func(string)) {
	switch l.Of {
	case ListedSeries:
		add(string(set))
	case ListedNames:
		for name := range set.All() {
			add(name)
		}
	case ListedValues:
		if value := set.Get(l.Label); value != "" {
			add(value)
		}
	}
}

// ListAllTime returns a listing's items over all of the upstream's time, sorted.
func (c *Client) ListAllTime(ctx context.Context, l Listing, maxBytes int64) (items []string, _ error) {
	paths := [...]string{ListedSeries: "/api/v1/series", ListedNames: "/api/v1/labels", ListedValues: "/api/v1/label/" + l.Label + "/values"}
	e, err := c.callWithin(ctx, http.MethodGet, paths[l.Of], url.Values{"match[]": {l.Selector}}, maxBytes)
	switch {
	case err != nil:
		return nil, err
	case e.IsPartial || len(e.Warnings) > 0:
		return nil, ErrPartial
	case l.Of != ListedSeries:
		err = json.Unmarshal(e.Data, &items)
	default:
		var all []map[string]string
		err = json.Unmarshal(e.Data, &all)
		for _, labels := range all {
			items = append(items, string(labelset.FromMap(labels)))
		}
	}
	slices.Sort(items)
	return items, err
}
