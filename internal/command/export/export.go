// Package export writes a plan for another engine to run. Each target is a function of the type [Target].
package export

import (
	"context"
	"io/fs"

	"github.com/asapd/asapd/internal/planner"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/workload"
)

// Target writes a plan in one engine's terms.
type Target func(context.Context, Input) (Output, error)

// Input is a plan, with what it was made from.
type Input struct {
	Workload *workload.Workload
	Planner  *planner.Planner
	Database *database.Database
	Plan     *planner.Plan
	// Sources, unless it is nil, has the workload's files, and asks for its dashboards to be rewritten.
	Sources fs.FS
}

// Output is what a target makes of a plan.
type Output struct {
	// Text is the export as one document.
	Text []byte
	// Files are the export as a folder, if the target has that form.
	Files []File
	// Dashboards are those of Input.Sources, rewritten to use the export.
	Dashboards []File
	// Notes are for whoever runs the export.
	Notes []string
	// Omitted is what the target cannot express.
	Omitted []Omission
}

// File is one file of a folder.
type File struct {
	Name string
	Data []byte
}

// Omission is a state or a query that is not exported.
type Omission struct {
	Kind   string `json:"kind"` // state or query
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// Unneeded marks a state that the exported queries do without, so that nothing is lost with it.
	Unneeded bool `json:"-"`
}

func (o Omission) String() string { return o.Kind + " " + o.Name + ": " + o.Reason }
