package grafana

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

const (
	pageSize  = 1000
	mostPages = 100
	atOnce    = 4 // requests
)

// reading is one round of requests.
type reading struct {
	*Client
	bearer string
}

// Read returns what Grafana has now. A part that cannot be read is as it was in the last snapshot,
// which may be nil, and is noted. An error means that nothing is known to have changed.
func (c *Client) Read(ctx context.Context, last *Snapshot) (*Snapshot, error) {
	defer c.http.CloseIdleConnections()
	if last == nil {
		last = &Snapshot{}
	}
	token, err := c.token()
	if err != nil {
		return nil, err
	}
	now, err := (&reading{Client: c, bearer: token}).read(ctx, last)
	if err != nil {
		return nil, fmt.Errorf("reading Grafana at %s: %w", c.Address(), err)
	}
	return now, nil
}

func (r *reading) read(ctx context.Context, last *Snapshot) (*Snapshot, error) {
	listed, err := r.search(ctx)
	if err != nil {
		return nil, err
	}
	// A deletion between two pages hides another dashboard from the search, so the known ones are asked for too.
	uids := slices.Concat(slices.Collect(maps.Keys(listed)), slices.Collect(maps.Keys(last.Dashboards)))
	now := &Snapshot{Version: version, Address: r.Address()}
	now.Dashboards, err = readEach(ctx, uids, last.Dashboards, r.dashboard)
	if err != nil {
		return nil, err
	}
	if len(last.Dashboards) > 0 && allDeleted(listed, now.Dashboards) {
		return nil, fmt.Errorf("the search lists %d dashboards, but /api/dashboards/uid finds none; a proxy may be in the way", len(listed))
	}
	maps.DeleteFunc(now.Dashboards, func(uid string, d Document) bool { return d.refused && !listed[uid] })
	var linked []string
	for _, d := range now.Dashboards {
		linked = append(linked, libraryLinks(d.JSON)...)
	}
	now.LibraryPanels, err = readEach(ctx, linked, last.LibraryPanels, r.libraryPanel)
	if err != nil {
		return nil, err
	}
	now.DataSources, err = get[[]DataSource](ctx, r, "/api/datasources", nil)
	for i := range now.DataSources {
		now.DataSources[i].forgetSecrets()
	}
	if err != nil {
		now.DataSources = last.DataSources
		now.DataSourcesFault = err.Error()
	}
	return now, ctx.Err()
}

// search returns the uids of all dashboards. A server may give smaller pages than it is asked for.
func (r *reading) search(ctx context.Context) (map[string]bool, error) {
	found := map[string]bool{}
	for page := 1; page <= mostPages; page++ {
		query := url.Values{"type": {"dash-db"}, "limit": {strconv.Itoa(pageSize)}, "page": {strconv.Itoa(page)}}
		hits, err := get[[]struct{ UID, Type string }](ctx, r, "/api/search", query)
		if err != nil {
			return nil, err
		}
		before := len(found)
		for _, hit := range hits {
			if hit.UID != "" && hit.Type != "dash-folder" {
				found[hit.UID] = true
			}
		}
		if len(found) == before {
			return found, nil
		}
	}
	return nil, fmt.Errorf("/api/search has more than the limit of %d pages", mostPages)
}

// deleted is the fault of a document that gets a 404.
const deleted = "it has been deleted from Grafana"

// allDeleted reports whether several dashboards were listed and none was then found. That is likelier a broken
// route than a deletion, which the next search would show.
func allDeleted(listed map[string]bool, dashboards map[string]Document) bool {
	for uid := range listed {
		if dashboards[uid].Fault != deleted {
			return false
		}
	}
	return len(listed) > 1
}

var errEmpty = errors.New("the answer does not hold it")

func (r *reading) dashboard(ctx context.Context, uid string) (json.RawMessage, error) {
	answer, err := get[struct{ Dashboard json.RawMessage }](ctx, r, "/api/dashboards/uid/"+url.PathEscape(uid), nil)
	return answer.Dashboard, err
}

func (r *reading) libraryPanel(ctx context.Context, uid string) (json.RawMessage, error) {
	type element struct{ Model json.RawMessage }
	answer, err := get[struct{ Result element }](ctx, r, "/api/library-elements/"+url.PathEscape(uid), nil)
	return answer.Result.Model, err
}

type readOne = func(ctx context.Context, uid string) (json.RawMessage, error)

// readEach reads documents. It fails only for what would befall the others too.
func readEach(ctx context.Context, uids []string, last map[string]Document, read readOne) (map[string]Document, error) {
	var mu sync.Mutex
	all := map[string]Document{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, uid := range slices.Compact(slices.Sorted(slices.Values(uids))) {
		group.Go(func() error {
			text, err := read(ctx, uid)
			if err == nil && !gjson.ParseBytes(text).IsObject() {
				err = errEmpty
			}
			document := Document{JSON: text}
			switch {
			case befallsAll(ctx, err):
				return err
			case hasStatus(err, http.StatusNotFound):
				document = Document{Fault: deleted}
			case err != nil:
				document = Document{JSON: last[uid].JSON, Fault: err.Error()}
			}
			document.refused = IsRefusal(err)
			mu.Lock()
			defer mu.Unlock()
			all[uid] = document
			return nil
		})
	}
	err := group.Wait()
	return all, err
}

func befallsAll(ctx context.Context, err error) bool {
	var network interface{ Timeout() bool }
	if err == nil {
		return false
	}
	return ctx.Err() != nil || errors.As(err, &network) || hasStatus(err, http.StatusUnauthorized) || hasStatus(err, http.StatusTooManyRequests)
}

// libraryLinks returns the uids of a dashboard's library panels, in either schema.
func libraryLinks(dashboard json.RawMessage) (uids []string) {
	if dashboard == nil {
		return nil
	}
	for _, path := range []string{
		"panels.#.libraryPanel.uid",
		"panels.#.panels.#.libraryPanel.uid|@flatten",
		"rows.#.panels.#.libraryPanel.uid|@flatten",
		"elements.@values.#.spec.libraryPanel.uid",
	} {
		for _, uid := range gjson.GetBytes(dashboard, path).Array() {
			if uid.Str != "" {
				uids = append(uids, uid.Str)
			}
		}
	}
	return uids
}
