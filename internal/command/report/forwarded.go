package report

import (
	"context"
	"io"
	"time"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/source/postgres"
	"github.com/asapd/asapd/ir"
)

// Forwarded writes PostgreSQL's own answer to a query, as [Rows] would asapd's.
func Forwarded(ctx context.Context, out io.Writer, format string, server *postgres.Server, text string) error {
	var rows *Rows
	begin := func(columns ir.Schema, _ time.Time) {
		var names []string
		for _, c := range columns {
			names = append(names, c.Name)
		}
		rows = NewRows(out, format, names, columns)
	}
	if err := server.Ask(ctx, postgres.Question{Text: text, Begin: begin}, func(b *vector.Batch) error { return rows.Write(b) }); err != nil {
		return err
	}
	return rows.Close()
}
