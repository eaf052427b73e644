package grafanasim

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"
)

// Browser shows dashboards whose data source is one server.
type Browser struct {
	URL       string // of the server, without /api/v1
	Transport http.RoundTripper
}

// View is how a person looks at a dashboard.
type View struct {
	From, To       time.Time
	Zone           *time.Location // in which ranges are aligned; UTC if nil
	Width          int            // of the screen, in pixels; 1920 if 0
	ScrapeInterval time.Duration  // the data source's setting; 15 s if 0
	// Values are chosen for variables, in place of the saved ones. They may be All.
	Values map[string][]string
}

func (v View) length() time.Duration { return v.To.Sub(v.From) }

// Page is a dashboard that has loaded.
type Page struct {
	Exchanges []Exchange        // the variables' first, then the panels' in their order
	Took      time.Duration     // until the last reply
	Variables map[string]Choice // nil after a replay
}

// Requests returns what was sent, for [Browser.Replay].
func (p *Page) Requests() []Request {
	all := make([]Request, len(p.Exchanges))
	for i, exchange := range p.Exchanges {
		all[i] = exchange.Request
	}
	return all
}

// Open loads a dashboard: its variables in turn, then its panels. A reply with an error status is
// recorded like any other. A request without a reply is an error.
func (b Browser) Open(ctx context.Context, d *Dashboard, view View) (*Page, error) {
	return b.Update(ctx, d, view, nil)
}

// Update loads a dashboard that is open as an earlier page, after a refresh, a zoom or a choice of values.
// A variable is asked for again only if it follows the time range, or uses one that has changed.
func (b Browser) Update(ctx context.Context, d *Dashboard, view View, earlier *Page) (*Page, error) {
	view.Zone = cmp.Or(view.Zone, time.UTC)
	view.Width = cmp.Or(view.Width, 1920)
	view.ScrapeInterval = cmp.Or(view.ScrapeInterval, 15*time.Second)

	began := time.Now()
	page := &Page{Variables: map[string]Choice{}}
	l := &loader{browser: b, view: view, earlier: earlier, page: page, scope: scope{}}
	for _, v := range inDependencyOrder(d.variables) {
		if err := l.loadVariable(ctx, v); err != nil {
			return nil, fmt.Errorf("dashboard %q, variable %s: %w", d.Title, v.name, err)
		}
	}
	var requests []Request
	for i, p := range d.shownPanels(l.scope, view.Width) {
		own, err := p.requests(view)
		if err != nil {
			return nil, fmt.Errorf("dashboard %q, panel %q: %w", d.Title, p.title, err)
		}
		for _, request := range own {
			request.Panel = i + 1
			request.Title = p.title
			requests = append(requests, request)
		}
	}
	panels, err := b.Replay(ctx, requests)
	if err != nil {
		return nil, fmt.Errorf("dashboard %q: %w", d.Title, err)
	}
	page.Exchanges = append(page.Exchanges, panels.Exchanges...)
	page.Took = time.Since(began)
	return page, nil
}
