package clickhouse

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	source "github.com/asapd/asapd/internal/source/clickhouse"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// base is a table of raw rows, with the views over it.
type base struct {
	chsql.Table
	schema *ir.Table
	name   string        // in ClickHouse
	remote *source.Table // nil if its rows are in files so far
	views  []*view
}

func (x *exporter) baseOf(t *ir.Table) (*base, error) {
	if i := slices.IndexFunc(x.bases, func(b *base) bool { return b.schema.Name == t.Name }); i >= 0 {
		return x.bases[i], nil
	}
	i := slices.IndexFunc(x.Workload.Tables, func(declared workload.Table) bool { return declared.Name == t.Name })
	if i < 0 {
		return nil, errors.New("it reads a metric")
	}
	b := &base{schema: t, name: cmp.Or(x.Workload.Tables[i].Remote, t.Name)}
	if b.remote, _ = x.Database.Env().Tables[t.Name].(*source.Table); b.remote != nil {
		b.Table = b.remote.From
	} else {
		b.Table = chsql.Table{Name: chsql.Name(b.name), Prefix: chsql.FreePrefix(t.Columns), Columns: make([]chsql.Term, len(t.Columns))}
		for i, c := range t.Columns {
			if chsql.Held(c.Type) != "" {
				b.Columns[i] = chsql.Term{Type: c.Type}.Stored(c.Name)
			}
		}
	}
	x.bases = append(x.bases, b)
	return b, nil
}

// write sets up a table's views. A cut in time would lose late rows, and a view made beside a backfill
// doubles those that are inserted between the two. So each row is marked, as it is inserted, as the
// views' or the backfill's.
func (b *base) write(out *script) {
	if b.remote == nil {
		b.create(out)
	}
	if len(b.views) == 0 {
		return
	}
	states := sha256.New() // another plan's views keep a mark of their own
	for _, v := range b.views {
		fmt.Fprintln(states, v.state.ID)
	}
	mark, alter := chsql.Name(fmt.Sprintf("%s%.4x", source.Marker, states.Sum(nil))), "ALTER TABLE "+b.Name
	clock := chsql.Name("asap_" + b.name + "_altered")

	out.section("Table " + b.name + ": see that nothing inserts unseen.")
	refuseQueues(out)

	out.section("Table " + b.name + ": remove what an earlier run has left.")
	for _, v := range b.views {
		out.statement("DROP VIEW IF EXISTS", v.feeder)
		out.statement("DROP VIEW IF EXISTS", v.Name)
		out.statement("DROP TABLE IF EXISTS", v.store, "SETTINGS max_table_size_to_drop = 0")
	}
	out.statement(alter, "DROP COLUMN IF EXISTS", mark)

	out.section("Mark each row as the backfill's. INSERT and SELECT * do not see the column.")
	out.statement(alter, "ADD COLUMN", mark, "UInt8 MATERIALIZED 0")
	awaitInserts(out, clock)
	out.statement(alter, "MATERIALIZE COLUMN", mark, "SETTINGS mutations_sync = 2")
	for _, v := range b.views {
		v.create(out, mark)
	}

	out.section("From here on, each new row is marked as the views', whatever its time.")
	if b.remote != nil && b.remote.Expires {
		out.comment("The table has a TTL. The views go on counting the rows that expire.")
	}
	out.statement(alter, "MODIFY COLUMN", mark, "UInt8 MATERIALIZED 1")
	awaitInserts(out, clock)
	for _, v := range b.views {
		v.backfill(out, mark)
	}
}

func (b *base) create(out *script) {
	var columns []string
	for _, c := range b.schema.Columns {
		columns = append(columns, chsql.Name(c.Name)+" Nullable("+cmp.Or(chsql.NativeType(c.Type), "String")+")")
	}
	order := "tuple()"
	if b.schema.Time != "" {
		order = chsql.Name(b.schema.Time)
	}
	out.section("Table " + b.name + " is in files. Load them before this script or after it.")
	out.statement("CREATE TABLE IF NOT EXISTS", b.Name, "("+strings.Join(columns, ", ")+")\nENGINE = MergeTree ORDER BY", order, "SETTINGS allow_nullable_key = 1")
}

// awaitInserts stops the script while an insert is running that began before now, since that one still
// works by the table's old definition. The time is kept in a table, for a script that goes on later.
func awaitInserts(out *script, clock string) {
	out.statement("CREATE OR REPLACE TABLE", clock, "ENGINE = TinyLog AS SELECT toFloat64(now64(6)) AS altered")
	out.statement("SELECT sleep(1) FORMAT Null")
	out.statement("SELECT throwIf(count() > 0, 'An older INSERT is still running. When it has ended, go on from this statement.') FROM system.processes\n"+
		"WHERE query_kind IN ('Insert', 'AsyncInsertFlush') AND toFloat64(now64(6)) - elapsed <= (SELECT altered FROM", clock+") FORMAT Null")
	out.statement("DROP TABLE", clock)
}

// refuseQueues stops the script if a table reads a queue. Its inserts last for seconds, and are not among
// the processes that [awaitInserts] sees. Where its rows end up cannot be told: views may be chained.
func refuseQueues(out *script) {
	out.statement("WITH assumeNotNull((SELECT arrayStringConcat(groupArray(concat(database, '.', name)), ', ') FROM system.tables\n"+
		"WHERE engine IN ('Kafka', 'RabbitMQ', 'NATS', 'S3Queue', 'AzureQueue', 'FileLog') AND notEmpty(dependencies_table))) AS queues\n"+
		"SELECT throwIf(queues != '', concat('The rows that these tables are inserting could be missed: ', queues,",
		"'. DETACH them until the script has ended. If none of them leads to this table, go on after this statement.')) FORMAT Null")
}
