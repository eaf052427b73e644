package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// part is one of a MergeTree's, which is known by its name and the hash of its files.
type part struct {
	name, partition              string
	first, last, level, mutation int64 // first and last number the inserts that it is made of
	rows                         int64
	times                        remote.Times
}

// Find implements [remote.Source].
func (s *Source) Find(ctx context.Context, earlier remote.Table, depth remote.Depth) (remote.Table, error) {
	find := s.Follow
	if depth == remote.Definition {
		find = s.Inspect
	}
	last, _ := earlier.(*Table)
	t, err := find(ctx, last)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Follow is [Source.Inspect], and also finds what has changed since the inspection before. It is not called concurrently.
func (s *Source) Follow(ctx context.Context, last *Table) (*Table, error) {
	t, err := s.Inspect(ctx, last)
	if err != nil || t.hidden != "" {
		return t, err
	}
	var known map[string]part
	if last != nil && last.identity == t.identity {
		known = last.parts
	}
	changed, err := t.survey(ctx, known)
	switch {
	case sqlstate.Of(err, "") == denied:
		t.hidden, t.parts = "its parts cannot be listed: "+err.Error(), nil
	case err != nil:
		return nil, err
	case known == nil:
		t.history = &remote.History{}
	default:
		t.history = last.history.Then(changed)
	}
	return t, nil
}

// Pinned returns the table as only the server that was inspected reads it. Another replica may lack
// rows that the inspection has counted as seen.
func (t *Table) Pinned() remote.Table {
	pinned := *t
	pinned.guard = []string{t.sameServer()}
	return &pinned
}

// sameServer returns the condition that fails on any server but the one that was inspected.
func (t *Table) sameServer() string {
	return "NOT (SELECT throwIf(" + thisServer + " != " + chsql.Text(t.server) + ", 'another replica answers at the address'))"
}

// Unfollowed returns why the inspections of a table cannot tell when these columns change, or "".
func (t *Table) Unfollowed(columns ir.Columns) string {
	if i := slices.IndexFunc(columns, t.aliases.Has); i >= 0 && t.hidden == "" {
		return "the column " + t.Schema.Columns[columns[i]].Name + " is an ALIAS, which may change while the table does not"
	}
	return t.hidden
}

// Since implements [remote.Table].
func (t *Table) Since(earlier remote.Table) remote.Times {
	return t.history.Since(earlier.(*Table).history)
}

// Doubted implements [remote.Table]. Each inspection finds every change.
func (t *Table) Doubted() time.Time { return time.Time{} }

// survey lists the parts with the times of their rows, and returns those of the parts that came or went.
func (t *Table) survey(ctx context.Context, known map[string]part) (changed remote.Times, err error) {
	const attempts = 5
	timed := map[string]remote.Times{} // of the new parts, by key
	for attempt := 1; ; attempt++ {
		server := t.server
		if t.parts, err = t.listParts(ctx); err != nil {
			return changed, err
		}
		if t.server != server {
			clear(timed)
		}
		gone, asked := maps.Clone(known), map[string]string{}
		maps.DeleteFunc(gone, func(key string, _ part) bool { _, stays := t.parts[key]; return stays })
		changed = remote.Times{}
		for key, p := range t.parts {
			if old, ok := known[key]; ok {
				p.times = old.times
			} else if !t.merged(&p, gone) {
				if p.times, ok = timed[key]; !ok {
					asked[p.name] = key
				}
				changed.Add(p.times)
			}
			t.parts[key] = p
		}
		for _, p := range gone {
			changed.Add(p.times)
		}
		found, err := t.timesOf(ctx, slices.Sorted(maps.Keys(asked)))
		if err != nil {
			return changed, err
		}
		// A part without rows has been merged away meanwhile, unless the next list has it too.
		for name, key := range asked {
			p := t.parts[key]
			if p.times = found[name]; p.times.IsEmpty() && attempt == attempts {
				p.times.All = true
			}
			t.parts[key], timed[key] = p, p.times
			changed.Add(p.times)
		}
		if len(found) == len(asked) || attempt == attempts {
			return changed, nil
		}
	}
}

// listParts also notes which server has them.
func (t *Table) listParts(ctx context.Context) (map[string]part, error) {
	all := map[string]part{}
	var p part
	var hash string
	return all, t.source.each(ctx, "SELECT "+thisServer+", name, hash_of_all_files, partition_id, min_block_number, max_block_number, toInt64(level), "+
		"if(toInt64(data_version) = min_block_number, 0, toInt64(data_version)), toInt64(rows) FROM system.parts WHERE active AND rows > 0 AND "+t.source.named("table"),
		func() { all[p.name+" "+hash] = p }, &t.server, &p.name, &hash, &p.partition, &p.first, &p.last, &p.level, &p.mutation, &p.rows)
}

// merged reports whether a new part has just the rows of some that are gone. It then takes their place.
func (t *Table) merged(p *part, gone map[string]part) bool {
	if t.Expires || !slices.Contains([]string{"MergeTree", "ReplicatedMergeTree", "SharedMergeTree"}, t.Engine) {
		return false // its merges change rows
	}
	sum, keys := part{first: p.last, last: p.first}, []string(nil)
	for key, old := range gone {
		if old.partition == p.partition && old.first >= p.first && old.last <= p.last {
			sum.first, sum.last, sum.rows = min(sum.first, old.first), max(sum.last, old.last), sum.rows+old.rows
			sum.level, sum.mutation, keys = max(sum.level, old.level), max(sum.mutation, old.mutation), append(keys, key)
			sum.times.Add(old.times)
		}
	}
	if sum.first != p.first || sum.last != p.last || sum.rows != p.rows || sum.level >= p.level || sum.mutation != p.mutation {
		return false
	}
	for _, key := range keys {
		delete(gone, key)
	}
	p.times = sum.times
	return true
}

// timesOf returns, for each of some parts that has rows, their first and last time on each day.
func (t *Table) timesOf(ctx context.Context, names []string) (map[string]remote.Times, error) {
	const mostNames = 1000 // in one query
	found, column := map[string]remote.Times{}, t.timeColumn()
	var listed []string
	for _, name := range names {
		if column < 0 || strings.HasPrefix(name, "patch-") { // a lightweight update, of rows in other parts
			found[name] = remote.Times{All: true}
		} else {
			listed = append(listed, chsql.Text(name))
		}
	}
	for some := range slices.Chunk(listed, mostNames) {
		var name string
		var first, last *int64
		query := fmt.Sprintf("SELECT CAST(_part AS String), toNullable(min(%[1]s)), toNullable(max(%[1]s)) FROM %s WHERE _part IN (%s) AND %s GROUP BY _part, intDiv(%[1]s, %[5]d)",
			t.From.Columns[column].SQL, t.From.Name, strings.Join(some, ", "), t.sameServer(), pgtime.Day)
		err := t.source.each(ctx, query, func() {
			times := found[name]
			if first == nil || last == nil {
				times.Null = true
			} else {
				times.Add(remote.Times{Spans: []remote.Span{{First: *first, Last: *last}}})
			}
			found[name], first, last = times, nil, nil
		}, &name, &first, &last)
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}
