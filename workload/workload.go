package workload

import (
	"fmt"
	"net/url"
	"time"
)

// What a query is taken to ask for where its file does not say.
const (
	DefaultEvery = 30 * time.Second
	DefaultRange = time.Hour
)

// Workload is everything that a set of files declares. A setting that no file gave is nil or empty.
type Workload struct {
	Upstream   string
	Memory     *int64 // bytes
	Retention  *time.Duration
	Accuracy   *Accuracy
	Confidence *float64
	Staleness  *time.Duration
	Lateness   *time.Duration

	// Grafana is the address of a Grafana whose dashboards belong to the workload. [Load] does not read them.
	Grafana          string `json:"-"`
	GrafanaTokenFile string `json:"-"`
	// DataSource is the uid or name of the data source whose panels are to be planned. See [Workload.KeepDataSource].
	DataSource string `json:"-"`
	// Parameters are the custom query parameters of Grafana's data source.
	Parameters url.Values `json:",omitempty"`
	// Postgres is the server whose tables can be read, and which answers the SQL that asapd does not.
	Postgres DSN `json:"-"`

	// ScrapeInterval is the setting of Grafana's data source.
	ScrapeInterval *time.Duration `json:",omitempty"`
	// Variables are where the dashboards' variables get their values.
	Variables []LabelOfMetric `json:"-"`

	// Replicas are servers with the upstream's targets, for when it is down.
	Replicas []string `json:",omitempty"`
	// IdentityHeaders name headers that change what the upstream lets a caller see.
	IdentityHeaders []string `json:",omitempty"`

	Tables  []Table
	Queries []Query
	Skipped []Skipped

	dashboardTitles map[string]int // how many dashboards have each
}

// Table names files, or a table of ClickHouse, that SQL may read.
type Table struct {
	Name string
	Path string // a file, folder or glob, already joined to the folder of the file that declares it
	Time string // the column that holds each row's time, if any
	// Encoding is that of its text files without a byte-order mark. It is empty for UTF-8.
	Encoding string
	// ClickHouse is the server that has the table, if Path is empty. Remote is its name there, if that is not Name.
	ClickHouse DSN
	Remote     string

	File string
	Line int
}

// Language is what a query is written in.
type Language string

// The languages, spelled as in the workload file.
const (
	PromQL    Language = "promql"
	SQL       Language = "sql"
	Substrait Language = "substrait"
)

// Query is one question and the way in which it is asked.
type Query struct {
	Name     string // unique within the workload
	File     string
	Line     int
	Group    string // the dashboard or rule group, if any
	Panel    string // the dashboard's title and the panel's, if it is from one
	Language Language
	Text     string // for Substrait, the path of the plan
	Plan     []byte // the content of that path

	Every    time.Duration
	Range    time.Duration // 0 is an instant query
	Step     time.Duration // 0 where the file does not say
	Accuracy *Accuracy     // overrides the workload's
	Exact    bool          // a rule, which is exact whatever the accuracy

	// Forms, if there are any, are the ways in which the query reaches the server, in place of Text,
	// Every, Range and Step: a dashboard's panel at each zoom, and with "All" chosen. The first is
	// the usual one. In PromQL, a matcher's value is $name for a variable that picks some of the
	// label's values, and $__all for one that picks all.
	Forms []Form

	panel      *panelQuery     // nil unless it is from a dashboard
	dataSource sourceReference // of a panel, or of an alert that Grafana manages
	named      bool            // the user chose Name, so a second use of it is a mistake
}

// Form is one way in which a query is asked.
type Form struct {
	Text               string
	Every, Range, Step time.Duration
	Phase              time.Duration // how far past the multiples of Step its instants lie
}

// Skipped is a file or a query that was found but cannot be planned.
type Skipped struct {
	File   string
	Name   string
	Text   string
	Reason string
	Group  string // its dashboard or rule group, if it has one
	Panel  string // its panel, unless that is for another data source
}

// Skip returns the record of a query that cannot be planned.
func (q *Query) Skip(reason string) Skipped {
	return Skipped{File: q.File, Name: q.Name, Text: q.Text, Reason: reason, Group: q.Group, Panel: q.Panel}
}

// skipForeign returns the record of a query for another data source. Its panel is none of asapd's to serve.
func (q *Query) skipForeign(reason string) Skipped {
	skipped := q.Skip(reason)
	skipped.Panel = ""
	return skipped
}

// AccuracyOf says how exactly q must be answered.
func (w *Workload) AccuracyOf(q Query) Accuracy {
	switch {
	case q.Exact:
		return Accuracy{}
	case q.Accuracy != nil:
		return *q.Accuracy
	case w.Accuracy != nil:
		return *w.Accuracy
	}
	return Accuracy{}
}

// Error is a fault in a file. Line is 0 when the fault is the file as a whole.
type Error struct {
	File    string
	Line    int
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %s", e.File, e.Message)
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message)
}

func errorAt(file string, line int, format string, args ...any) error {
	return &Error{File: file, Line: line, Message: fmt.Sprintf(format, args...)}
}

// LabelOfMetric names a label of a metric's series.
type LabelOfMetric struct{ Metric, Label string }
