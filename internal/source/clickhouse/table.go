package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/ir"
)

// Table is a table as one inspection found it. It does not change, though the rows that it reads are always the newest.
type Table struct {
	Schema *ir.Table
	From   chsql.Table
	Engine string
	// Expires says that the table has a TTL.
	Expires bool
	// Deduplicates says that it drops an insert which repeats a recent one, though it is not replicated.
	Deduplicates bool

	source   *Source
	identity string // its definition, and the columns that the user is shown
	server   string
	aliases  ir.Columns // which are computed as they are read
	counted  float64    // the rows that its statistics were taken at
	hidden   string     // why its parts do not tell its rows
	parts    map[string]part
	history  *remote.History
	guard    []string // conditions that each query of it has
}

// Server implements [remote.Table].
func (t *Table) Server() string { return "ClickHouse" }

// Definition implements [remote.Table].
func (t *Table) Definition() *ir.Table { return t.Schema }

// patience is how long a server has to show that it is there.
var patience = 15 * time.Second

var deduplicates = regexp.MustCompile(`non_replicated_deduplication_window = '?[1-9]`)

// thisServer tells the replicas behind one address apart.
const thisServer = "concat(hostName(), ' ', toString(serverUUID()))"

func (s *Source) remoteName() string { return cmp.Or(s.Declared.Remote, s.Declared.Name) }

// named is the condition that finds the table in one of the system's.
func (s *Source) named(column string) string {
	return "database = currentDatabase() AND " + column + " = " + chsql.Text(s.remoteName())
}

// Inspect reads a table's definition and size. It takes what it can from the inspection before, which may be nil.
func (s *Source) Inspect(ctx context.Context, last *Table) (*Table, error) {
	t := &Table{source: s}
	var definition, overlays string
	var rows int64
	granted := "assumeNotNull((SELECT toString(arraySort(groupArray(name))) FROM system.columns WHERE " + s.named("table") + "))"
	soon, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := s.each(soon, "SELECT engine, concat(toString(uuid), create_table_query, "+granted+"), toInt64(ifNull(total_rows, 0)), "+thisServer+", "+
		"assumeNotNull((SELECT arrayStringConcat(groupArray(name), ' and ') FROM system.settings WHERE name IN ('final', 'apply_mutations_on_fly', 'additional_table_filters') AND value NOT IN ('0', '{}')))"+
		" FROM system.tables WHERE "+s.named("name"), func() {}, &t.Engine, &definition, &rows, &t.server, &overlays)
	if err != nil && soon.Err() != nil {
		return nil, s.explain(ctx, fmt.Errorf("it has not answered in %s", patience))
	}
	if err != nil {
		return nil, err
	}
	if t.Engine == "" {
		return nil, sqlstate.UndefinedTable.Errorf("table %s: ClickHouse at %s shows no table %q in the DSN's database", s.Declared.Name, s.address, s.remoteName())
	}
	t.identity, t.Expires = definition, strings.Contains(definition, " TTL ")
	t.Deduplicates = deduplicates.MatchString(definition)
	if !strings.HasSuffix(t.Engine, "MergeTree") {
		t.hidden = "the engine " + t.Engine + " does not tell which rows change"
	} else if overlays != "" {
		t.hidden = "with the setting " + overlays + ", ClickHouse does not tell which rows change"
	}
	if last != nil && last.identity == t.identity {
		schema := *last.Schema
		t.Schema, t.From, t.aliases, t.counted = &schema, last.From, last.aliases, last.counted
	} else if err := t.describe(ctx); err != nil {
		return nil, err
	}
	if t.hidden == "" {
		if t.hidden, err = t.restriction(ctx); err != nil {
			return nil, err
		}
	}
	if t.counted == 0 || float64(rows) > 2*t.counted {
		t.Schema.Stats = t.statistics(ctx, float64(rows))
		t.counted = max(t.Schema.Stats.Rows, float64(rows), 1)
	} else if rows > 0 {
		t.Schema.Stats.Rows = float64(rows)
	}
	return t, ctx.Err()
}

func (t *Table) describe(ctx context.Context) error {
	s := t.source
	t.Schema, t.From = &ir.Table{Name: s.Declared.Name, Time: s.Declared.Time}, chsql.Table{Name: chsql.Name(s.remoteName())}
	var name, typeName, kind string
	var all ir.Schema
	err := s.each(ctx, "SELECT name, type, default_kind FROM system.columns WHERE "+s.named("table")+" ORDER BY position", func() {
		all = append(all, ir.Column{Name: name})
		term, ok := columnTerm(name, typeName)
		if !ok || kind == "EPHEMERAL" || kind == "MATERIALIZED" && strings.HasPrefix(name, Marker) {
			return
		}
		if kind == "ALIAS" {
			t.aliases = append(t.aliases, len(t.From.Columns))
		}
		t.Schema.Columns, t.From.Columns = append(t.Schema.Columns, ir.Column{Name: name, Type: term.Type}), append(t.From.Columns, term)
	}, &name, &typeName, &kind)
	t.From.Prefix = chsql.FreePrefix(all)
	if declared := t.Schema.Time; err == nil && declared != "" && !slices.ContainsFunc(t.Schema.Columns, func(c ir.Column) bool { return c.Name == declared && c.Type.Kind.IsTimestamp() }) {
		return fmt.Errorf("table %s: its time, %q, is not one of its timestamp columns", t.Schema.Name, declared)
	}
	return err
}

// Marker starts the name of the column that exported views add to their table. SQL does not see it.
const Marker = "asap_viewed_"

// Scan implements [table.Table]. It fetches every row: a plan should go through [remote.Push] instead.
func (t *Table) Scan(ctx context.Context) (table.Scan, error) {
	r := t.request(nil)
	for _, c := range t.From.Columns {
		r.add(scalar(c))
	}
	return r.Scan(ctx)
}
