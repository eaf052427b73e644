package postgres

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/asapd/asapd/internal/source/remote"
)

// follow compares the blocks that are due, and ends a link of the table's history.
func (t *Table) follow(ctx context.Context, conn *pgx.Conn, depth remote.Depth) error {
	if t.ledger == nil && depth == remote.Recent { // the first comparison is too long to wait for
		return nil
	}
	if t.ledger == nil {
		t.ledger = newLedger(t.span())
	}
	signs := t.signs()
	t.ledger.observe(signs, t.pulse, time.Now())
	if err := t.observeOpen(ctx, conn); err != nil {
		return err
	}
	for _, oid := range t.ledger.due(depth, t.pulse, time.Now()) {
		began := time.Now()
		found, err := t.digests(ctx, conn, t.leafRows(oid))
		if err != nil {
			return err
		}
		t.ledger.record(found, remote.Always(), oid)
		t.ledger.compared(oid, signs[oid], t.pulse, began)
	}
	if !t.ledger.isSettledAt(t.pulse) && t.ledger.recent != t.pulse {
		if err := t.compare(ctx, conn, t.recentTimes()); err != nil {
			return err
		}
		t.ledger.recent = t.pulse
	}
	t.history, t.doubted = t.ledger.publish(t.time >= 0)
	return nil
}

func (t *Table) observeOpen(ctx context.Context, conn *pgx.Conn) error {
	if t.ledger.isSettledAt(t.pulse) {
		return nil
	}
	var open []string
	err := conn.QueryRow(ctx, "SELECT ARRAY(SELECT virtualxid FROM pg_locks WHERE virtualxid = virtualtransaction)").Scan(&open)
	t.ledger.observeOpen(open, time.Now())
	return err
}

// span returns how much time the table's rows cover, as far as that is known.
func (t *Table) span() time.Duration {
	columns := t.schema.Stats.Columns
	if t.time < 0 || len(columns) == 0 || columns[t.time].Min == nil {
		return 0
	}
	return time.UnixMicro(columns[t.time].Max.Int).Sub(time.UnixMicro(columns[t.time].Min.Int))
}

// signs returns the sign of each leaf. A view is one leaf, with the signs of all that it reads.
func (t *Table) signs() map[uint32]string {
	signs := map[uint32]string{}
	for _, p := range t.relation.parts {
		sign := cmp.Or(p.Sign, t.pulse) // without counters, any transaction may have changed it
		if t.relation.IsView {
			signs[t.relation.OID] += fmt.Sprint(p.OID, " ", sign, ";")
		} else if p.Stores {
			signs[p.OID] = sign
		}
	}
	return signs
}

// recentTimes returns the whole blocks in which new rows are expected: from just before the newest row that is not in the future.
func (t *Table) recentTimes() remote.Times {
	const margin = time.Minute
	newest := t.ledger.newest(time.Now().UnixMicro())
	if newest <= -remote.Unbounded {
		return remote.Always()
	}
	return remote.Between(newest-margin.Microseconds(), remote.Unbounded).Panes(t.ledger.width)
}

// leafRows returns a FROM and a WHERE that read one leaf, and no other if the role's privileges allow.
func (t *Table) leafRows(oid uint32) string {
	leaf := t.relation.parts[slices.IndexFunc(t.relation.parts, func(p part) bool { return p.OID == oid })]
	switch {
	case t.relation.IsView:
		return leaf.Qualified + " t"
	case leaf.Readable && !t.hashesContents(): // a child's columns may be in another order
		return "ONLY " + leaf.Qualified + " t"
	}
	return fmt.Sprintf("%s t WHERE t.tableoid = %d AND %s", t.relation.Qualified, oid, leaf.Condition)
}

// hashesContents reports whether rows have to be told apart by their values, for lack of system columns.
func (t *Table) hashesContents() bool {
	return t.relation.IsView || slices.ContainsFunc(t.relation.parts, func(p part) bool { return p.Packed })
}

// compare records the digests of some whole blocks.
func (t *Table) compare(ctx context.Context, conn *pgx.Conn, times remote.Times) error {
	found, err := t.digests(ctx, conn, t.relation.Qualified+" t WHERE "+t.timeCondition(times))
	if err == nil {
		t.ledger.record(found, times)
	}
	return err
}

// versionHash differs for any two versions of a row: it hashes the row's place with the transaction that wrote it.
// An xid has no cast to a number, but the difference of two ages is one.
const versionHash = "hashtidextended(t.ctid, (age(t.xmin)::int8 - (SELECT age('3'::xid))) & 4294967295)"

// digests computes those of the rows that a FROM clause calls t.
func (t *Table) digests(ctx context.Context, conn *pgx.Conn, from string) (digests, error) {
	leaf, hash, block := "t.tableoid", versionHash, "NULL::timestamp"
	if t.relation.IsView {
		leaf = fmt.Sprintf("%d::oid", t.relation.OID)
	}
	if t.hashesContents() {
		hash = "hashtextextended(ROW(t.*)::text, 0)"
	}
	if t.time >= 0 {
		block = fmt.Sprintf("date_bin('%d microseconds', t.%s, '1970-01-01')", t.ledger.width, t.relation.columns[t.time].term())
	}
	query := fmt.Sprintf(`SELECT leaf, date_part('epoch', block), n, (hash %% %d)::int8
		FROM (SELECT %s, %s, count(*), sum(%s) FROM %s GROUP BY 1, 2) d (leaf, block, n, hash)`, math.MaxInt64, leaf, block, hash, from)
	rows, err := conn.Query(ctx, query, pgx.QueryExecModeExec)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	found := digests{}
	for rows.Next() {
		var oid uint32
		var start *float64
		var d digest
		if err := rows.Scan(&oid, &start, &d.rows, &d.hash); err != nil {
			return nil, err
		}
		if found[oid] == nil {
			found[oid] = map[int64]digest{}
		}
		found[oid][blockAt(start)] = d
	}
	return found, rows.Err()
}

// blockAt returns the block that starts at some seconds since 1970, which may be NULL or infinite.
func blockAt(seconds *float64) int64 {
	const limit = float64(remote.Unbounded / 1e6)
	switch {
	case seconds == nil:
		return noTime
	case *seconds >= limit:
		return remote.Unbounded
	case *seconds <= -limit:
		return -remote.Unbounded
	}
	return int64(*seconds) * 1e6
}
