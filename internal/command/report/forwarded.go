package report

import (
	"context"
	"time"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/source/postgres"
	"github.com/asapd/asapd/ir"
)

// Forwarded writes PostgreSQL's own answer to a query to the rows that open returns.
func Forwarded(ctx context.Context, server *postgres.Server, text string, open func(names []string, columns ir.Schema) *Rows) error {
	var rows *Rows
	begin := func(columns ir.Schema, _ time.Time) {
		var names []string
		for _, c := range columns {
			names = append(names, c.Name)
		}
		rows = open(names, columns)
	}
	if err := server.Ask(ctx, postgres.Question{Text: text, Begin: begin}, func(b *vector.Batch) error { return rows.Write(b) }); err != nil {
		return err
	}
	return rows.Close()
}
