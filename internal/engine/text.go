package engine

import (
	"time"

	"github.com/asapd/asapd/ir"
)

// Text returns a value as PostgreSQL writes it in UTC, but a boolean as true or false, and NULL as nothing.
func Text(v ir.Value) string { return v.Format(time.UTC) }
