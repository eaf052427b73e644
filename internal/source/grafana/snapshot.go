package grafana

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/api/access"
	"github.com/asapd/asapd/workload"
)

// version is that of a stored snapshot.
const version = 1

// Snapshot is what a Grafana had at one time.
type Snapshot struct {
	Version       int                 `json:"version"`
	Address       string              `json:"address"`
	Dashboards    map[string]Document `json:"dashboards"` // by uid
	LibraryPanels map[string]Document `json:"library_panels"`
	DataSources   []DataSource        `json:"data_sources"`
	// DataSourcesFault says why the data sources could not be read. They are then those of an earlier time, if any.
	DataSourcesFault string `json:"data_sources_fault,omitempty"`
}

// Document is a dashboard or a library panel. If it has a fault, its JSON is from an earlier time, or nil.
type Document struct {
	JSON  json.RawMessage `json:"json,omitempty"`
	Fault string          `json:"fault,omitempty"`

	refused bool // it is gone, or the token may not read it
}

// DataSource is a data source, with the settings that shape its requests.
type DataSource struct {
	workload.DataSource
	JSONData struct {
		TimeInterval          json.RawMessage `json:"timeInterval,omitempty"` // other plugins may give these any type
		CustomQueryParameters json.RawMessage `json:"customQueryParameters,omitempty"`
	} `json:"jsonData"`
}

// forgetSecrets keeps only the name of each custom parameter that asapd does not know, since its value may be a secret.
func (s *DataSource) forgetSecrets() {
	parameters := s.parameters()
	for name, values := range parameters {
		if access.RoleOf(name, values) == access.Unknown {
			parameters.Set(name, "")
		}
	}
	s.JSONData.CustomQueryParameters, _ = json.Marshal(parameters.Encode()) // it is a string
}

func (s *DataSource) parameters() url.Values {
	parameters, _ := url.ParseQuery(textOf(s.JSONData.CustomQueryParameters)) // a request with any other is forwarded
	return parameters
}

// Encode returns the snapshot as it is stored.
func (s *Snapshot) Encode() []byte {
	content, _ := json.Marshal(s) // its parts were read as JSON
	return content
}

// Decode reads a stored snapshot.
func Decode(content []byte) (*Snapshot, error) {
	var s Snapshot
	if err := json.Unmarshal(content, &s); err != nil {
		return nil, err
	}
	if s.Version != version {
		return nil, fmt.Errorf("its version is %d, and this asapd reads %d", s.Version, version)
	}
	return &s, nil
}

// Equal reports whether two snapshots, which may be nil, hold the same.
func (s *Snapshot) Equal(other *Snapshot) bool { return bytes.Equal(s.Encode(), other.Encode()) }

// AddTo adds the dashboards to a workload, keeps the panels of its data source, and gives it that one's
// settings. The notes say what could not be read, and what was assumed instead.
func (s *Snapshot) AddTo(w *workload.Workload) (notes []string, _ error) {
	for _, uid := range slices.Sorted(maps.Keys(s.Dashboards)) {
		dashboard, place := s.Dashboards[uid], s.Address+"/d/"+url.PathEscape(uid)
		if dashboard.JSON == nil {
			w.Skipped = append(w.Skipped, workload.Skipped{File: place, Name: uid, Reason: dashboard.Fault})
			continue
		}
		w.AddDashboard(place, s.withLibrary(dashboard.JSON))
	}
	if err := w.NumberNames(); err != nil {
		return nil, err
	}
	notes = append(faultsOf("dashboard", s.Dashboards), faultsOf("library panel", s.LibraryPanels)...)
	more, err := s.chooseDataSource(w)
	return append(notes, more...), err
}

func faultsOf(kind string, documents map[string]Document) (notes []string) {
	for _, uid := range slices.Sorted(maps.Keys(documents)) {
		d := documents[uid]
		if d.Fault != "" && d.JSON == nil {
			notes = append(notes, fmt.Sprintf("the %s %q is skipped: %s", kind, uid, d.Fault))
		} else if d.Fault != "" {
			notes = append(notes, fmt.Sprintf("the %s %q stays as it was last read: %s", kind, uid, d.Fault))
		}
	}
	return notes
}

// withLibrary returns a dashboard as Grafana exports it for another instance: with its library panels.
func (s *Snapshot) withLibrary(dashboard json.RawMessage) []byte {
	elements := map[string]map[string]json.RawMessage{}
	for _, uid := range libraryLinks(dashboard) {
		if model := s.LibraryPanels[uid].JSON; model != nil {
			elements[uid] = map[string]json.RawMessage{"model": model}
		}
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(dashboard, &fields) != nil {
		return dashboard
	}
	if fields["panels"] == nil && fields["rows"] == nil && fields["elements"] == nil {
		fields["panels"] = json.RawMessage("[]") // it is empty, which is no fault
	}
	fields["__elements"], _ = json.Marshal(elements) // as in Encode
	text, _ := json.Marshal(fields)
	return text
}

func (s *Snapshot) chooseDataSource(w *workload.Workload) (notes []string, _ error) {
	if s.DataSourcesFault != "" && s.DataSources == nil {
		return []string{s.withoutDataSources(w)}, nil
	}
	if s.DataSourcesFault != "" {
		notes = append(notes, "the data sources stay as they were last read: "+s.DataSourcesFault)
	}
	var names []string
	var candidates []DataSource
	for _, source := range s.DataSources {
		names = append(names, fmt.Sprintf("%q (uid %q)", source.Name, source.UID))
		if source.Is(w.DataSource) || w.DataSource == "" && source.SpeaksPromQL() {
			candidates = append(candidates, source)
		}
	}
	switch {
	case w.DataSource == "" && len(candidates) > 1:
		return append(notes, "Grafana has several Prometheus data sources, and the panels of all are planned: choose one with --datasource"), nil
	case w.DataSource == "" && len(candidates) == 0:
		return notes, nil
	case len(names) == 0:
		return nil, fmt.Errorf("--datasource: Grafana shows the token no data source, so %q is not found", w.DataSource)
	case len(candidates) == 0:
		return nil, fmt.Errorf("--datasource: Grafana has no data source %q; it has %s", w.DataSource, strings.Join(names, ", "))
	}
	byUID := slices.IndexFunc(candidates, func(source DataSource) bool { return source.UID == w.DataSource })
	chosen := candidates[max(byUID, 0)]
	if w.DataSource != "" {
		w.KeepDataSource(chosen.DataSource)
	}
	if chosen.SpeaksPromQL() {
		notes = append(notes, chosen.applyTo(w)...)
	}
	return notes, nil
}

// withoutDataSources goes by what the panels call their data sources, and says so.
func (s *Snapshot) withoutDataSources(w *workload.Workload) (note string) {
	note = "the data sources cannot be read (" + s.DataSourcesFault + "), so their scrape interval and custom parameters are not known"
	if w.ScrapeInterval == nil {
		note += "; give the token datasources:read, or set --scrape-interval"
	}
	if w.DataSource == "" {
		return note
	}
	if !w.NamesDataSource(w.DataSource) {
		return note + fmt.Sprintf(". No panel names %q, so those of all data sources are planned: give --datasource the uid", w.DataSource)
	}
	w.KeepDataSource(workload.DataSource{UID: w.DataSource})
	return note
}

func textOf(value json.RawMessage) (text string) {
	_ = json.Unmarshal(value, &text) // anything else is as good as unset
	return strings.TrimSpace(text)
}

func (s *DataSource) applyTo(w *workload.Workload) (notes []string) {
	interval := 15 * time.Second // Grafana's, if it is not set
	if text := strings.TrimPrefix(textOf(s.JSONData.TimeInterval), ">"); text != "" {
		if strings.Trim(text, "0123456789") == "" {
			text += "s"
		}
		given, err := workload.ParsePositiveDuration(text)
		if err != nil {
			notes = append(notes, fmt.Sprintf("the scrape interval of the data source %q is taken to be 15s: %v", s.Name, err))
		} else {
			interval = given
		}
	}
	if w.ScrapeInterval == nil {
		w.ScrapeInterval = &interval
	}
	parameters := s.parameters()
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if access.RoleOf(name, parameters[name]) == access.Unknown {
			notes = append(notes, fmt.Sprintf("the data source %q adds the parameter %q, which may change answers: its requests are forwarded", s.Name, name))
			delete(parameters, name)
		}
	}
	if len(parameters) > 0 {
		w.Parameters = parameters
	}
	return notes
}
