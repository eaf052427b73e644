package growing

import (
	"context"
	"slices"

	"github.com/asapd/asapd/internal/source/files"
)

// Refresh looks at the declared files, and makes a new version if they have changed.
func (t *Table) Refresh(ctx context.Context) {
	t.polling.Lock()
	defer t.polling.Unlock()
	change, err := t.follower.Poll(ctx, t.now(), t.typedColumns())
	if change == nil && err == nil {
		return
	}
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.trouble = err
		t.publish(&Mark{})
		return
	}
	all, added := t.partsOf(ctx, change)

	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.columns
	if len(all.columns) > 0 {
		t.columns = widened(all.columns, t.log.parts())
	}
	t.files = all
	t.identity = change.Table.Identity()
	t.typed = t.typed || len(all.columns) > 0 && !change.Table.Untyped()
	t.hasFiles = change.Table.Files() > 0
	t.notes = change.Table.Notes()
	t.unfinished = change.Unfinished
	t.trouble = nil
	if change.Added != nil && slices.Equal(before, t.columns) {
		t.publish(t.grown(added...))
	} else {
		t.publish(&Mark{})
	}
}

// partsOf returns all rows of the files, and those that a change has added. It samples only the latter, if it can.
func (t *Table) partsOf(ctx context.Context, change *files.Change) (all part, added []part) {
	if change.Added == nil {
		return partOf(ctx, change.Table), nil
	}
	if change.Added.Files() > 0 {
		added = []part{partOf(ctx, change.Added)}
	}
	columns := change.Table.Columns()
	return part{change.Table, columns, union{columns, append([]part{t.files}, added...)}.stats()}, added
}
