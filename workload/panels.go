package workload

import (
	"cmp"
	"fmt"
	"strings"
)

const (
	gridColumns = 24
	// usualShare is how much of the screen's width a panel is taken to have where the dashboard does not say.
	usualShare = 0.5
	// maxNesting bounds rows and tabs inside each other.
	maxNesting = 6
)

// classicPanel reads a panel of the classic schema, or a row of them.
func (d *dashboard) classicPanel(t tree, depth int) {
	if depth > maxNesting {
		return
	}
	share := usualShare
	if columns := cmp.Or(t.get("gridPos", "w").count(), 2*t.get("span").count()); columns > 0 {
		share = min(1, float64(columns)/gridColumns)
	}
	d.classicTargets(t, share)
	for _, inner := range t.get("panels").list() {
		d.classicPanel(inner, depth+1)
	}
}

func (d *dashboard) classicTargets(panel tree, share float64) {
	if link := panel.get("libraryPanel"); link.get("uid").text() != "" {
		panel = d.libraryPanel(link, panel)
	}
	targets := panel.get("targets").list()
	if len(targets) == 0 {
		return
	}
	panelName := d.nextPanel(panel.get("title"))
	for _, q := range targets {
		ref := panel.get("datasource") // it overrides its targets', which may be left over from an earlier one
		if name := nameOfSource(ref); name == "" || name == mixedSources {
			ref = q.get("datasource")
		}
		d.target(target{
			name:    d.name(panel.get("title"), q.get("refId"), len(targets)),
			panel:   panelName,
			source:  cmp.Or(d.sourceOf(q.get("datasource")), d.sourceOf(panel.get("datasource"))),
			ref:     ref,
			spec:    q,
			options: panel,
			share:   share,
			hidden:  q.get("hide").isTrue(),
		})
	}
}

// libraryOf returns the library panels that an export holds, as a map or, in older ones, a list.
func libraryOf(elements tree) map[string]tree {
	library := map[string]tree{}
	for uid, element := range elements.fields() {
		library[cmp.Or(element.get("uid").text(), uid)] = element.get("model")
	}
	for _, element := range elements.list() {
		library[element.get("uid").text()] = element.get("model")
	}
	return library
}

// libraryPanel returns the panel that a link stands for. Older dashboards keep a copy beside the link.
func (d *dashboard) libraryPanel(link, copied tree) tree {
	uid := link.get("uid").text()
	if model := cmp.Or(d.library[uid], link.get("model")); model.node != nil {
		return model
	}
	if copied.get("targets").node == nil {
		d.out.Skipped = append(d.out.Skipped, Skipped{
			File:   d.file,
			Name:   d.name(cmp.Or(link.get("name"), copied.get("title")), tree{}, 0),
			Group:  d.title,
			Reason: fmt.Sprintf("the library panel %q is not here: export the dashboard for another instance, or let --grafana read it", uid),
		})
	}
	return copied
}

// element reads a panel of the v2 schema.
func (d *dashboard) element(spec tree, share float64) {
	if spec.get("libraryPanel").node != nil {
		d.classicTargets(spec, share)
		return
	}
	data := spec.get("data", "spec")
	queries := data.get("queries").list()
	if len(queries) == 0 {
		return
	}
	panelName := d.nextPanel(spec.get("title"))
	for _, q := range queries {
		query := q.get("spec", "query")
		ref := cmp.Or(query.get("datasource"), q.get("spec", "datasource"))
		d.target(target{
			name:    d.name(spec.get("title"), q.get("spec", "refId"), len(queries)),
			panel:   panelName,
			source:  cmp.Or(query.get("group").text(), strings.TrimPrefix(query.get("kind").text(), "DataQuery"), d.sourceOf(ref)),
			ref:     ref,
			spec:    query.get("spec"),
			options: data.get("queryOptions"),
			share:   share,
			hidden:  q.get("spec", "hidden").isTrue(),
		})
	}
}

// readLayout finds the widths of a v2 dashboard's panels, in its grids, rows and tabs.
func (d *dashboard) readLayout(layout tree, depth int) {
	const usualColumns = 3
	if depth > maxNesting || d.seen[layout.node] {
		return
	}
	d.seen[layout.node] = true
	spec := layout.get("spec")
	items := spec.get("items").list()
	for _, item := range items {
		share := float64(item.get("spec", "width").count()) / gridColumns
		if layout.get("kind").text() == "AutoGridLayout" { // its panels share a line equally
			share = 1 / float64(min(len(items), cmp.Or(spec.get("maxColumnCount").count(), usualColumns)))
		}
		d.shares[item.get("spec", "element", "name").text()] = min(share, 1)
	}
	for _, section := range append(spec.get("rows").list(), spec.get("tabs").list()...) {
		d.readLayout(section.get("spec", "layout"), depth+1)
	}
}
