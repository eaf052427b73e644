package grafanasim

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Dashboard is what decides a dashboard's requests.
type Dashboard struct {
	Title string
	// Range is the saved time range, which ends at the present. It is 0 if the saved one is of another form.
	Range time.Duration

	variables []variable
	rows      []row
}

// gridColumns is the width of the screen, in the units of a panel's width.
const gridColumns = 24

// row is a row that is not collapsed, or the panels above the first row.
type row struct {
	repeat string // the variable for each of whose values the row is shown
	panels []panel
}

type panel struct {
	title         string
	columns       int
	minInterval   string
	maxDataPoints int    // 0 for one in each pixel
	relativeTime  string // replaces the dashboard's range, like "24h"
	repeat        string
	repeatsDown   bool // each copy keeps the panel's width
	maxPerRow     int
	targets       []target // only those that are shown, and ask Prometheus
}

type target struct {
	expr           string
	minStep        string
	intervalFactor int
	isRange        bool
	isInstant      bool // both may be set, and there are then two requests
}

type variable struct {
	name       string
	kind       string // query, custom, interval, constant, textbox, datasource or adhoc
	query      string
	regex      string
	order      sortOrder
	saved      []string
	multi      bool
	includeAll bool
	allValue   string
	followTime bool // its options are asked for again when the time range changes
	autoCount  int  // into how many parts an interval's "auto" divides the range; 0 if it has no "auto"
	autoMin    string
}

// Parse reads a dashboard's JSON: the classic schema, with or without legacy rows, or the v2 schema.
func Parse(text []byte) (*Dashboard, error) {
	var resource struct{ Spec *v2Dashboard }
	if err := json.Unmarshal(text, &resource); err != nil {
		return nil, fmt.Errorf("reading a dashboard: %w", err)
	}
	if resource.Spec != nil {
		return resource.Spec.dashboard(), nil
	}
	var classic classicDashboard
	if err := json.Unmarshal(text, &classic); err != nil {
		return nil, fmt.Errorf("reading a dashboard: %w", err)
	}
	return classic.dashboard(), nil
}

// savedRange reads the start of a range like "now-6h".
func savedRange(from string) time.Duration {
	length, err := parseInterval(strings.TrimPrefix(from, "now-"))
	if err != nil {
		return 0
	}
	return length
}
