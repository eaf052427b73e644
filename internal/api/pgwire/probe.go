package pgwire

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/asapd/asapd/internal/source/postgres"
	"github.com/asapd/asapd/ir"
)

// Any forwarded statement may have changed the session, through a function if not by itself. So before states
// answer, the client's own connection is asked how it stands. That takes one round trip, and reads no table.

// probedSettings are those that an answer from states depends on. The session must be able to take each one's value itself.
var probedSettings = []string{
	"timezone", "datestyle", "intervalstyle", "client_encoding", "standard_conforming_strings", "transform_null_equals", "array_nulls",
	"timezone_abbreviations", "extra_float_digits", "transaction_isolation", "statement_timeout", accuracySetting, noticesSetting,
}

// probeQuery takes the OIDs of some tables, and the name of a prepared statement.
var probeQuery = func() string {
	columns := []string{
		"pg_catalog.now()", "current_user", "pg_catalog.current_schemas(true)",
		"(SELECT pg_catalog.bool_and((pg_catalog.has_table_privilege(t, 'SELECT') AND NOT pg_catalog.row_security_active(t)) IS TRUE) FROM pg_catalog.unnest($1) t)",
		"(SELECT statement FROM pg_catalog.pg_prepared_statements WHERE $2 <> '' AND name = $2 AND NOT from_sql)",
	}
	for _, name := range probedSettings {
		columns = append(columns, "pg_catalog.current_setting("+literal(name)+", true)")
	}
	return "SELECT " + strings.Join(columns, ", ")
}()

// probeName is that of the statement and the portal. The unnamed ones are the client's.
const probeName = "asapd probe"

func probeMessages(tables []uint32, statement string) []pgproto3.FrontendMessage {
	var oids []string
	for _, oid := range tables {
		oids = append(oids, strconv.FormatUint(uint64(oid), 10))
	}
	formats := make([]int16, probeColumns+len(probedSettings))
	formats[0] = pgproto3.BinaryFormat // the time, whose text depends on settings
	return []pgproto3.FrontendMessage{
		&pgproto3.Close{ObjectType: 'S', Name: probeName},
		&pgproto3.Parse{Name: probeName, Query: probeQuery, ParameterOIDs: []uint32{pgtype.OIDArrayOID, pgtype.TextOID}},
		&pgproto3.Bind{
			DestinationPortal: probeName, PreparedStatement: probeName, ResultFormatCodes: formats,
			Parameters: [][]byte{[]byte("{" + strings.Join(oids, ",") + "}"), append([]byte{}, statement...)},
		},
		&pgproto3.Execute{Portal: probeName},
		&pgproto3.Close{ObjectType: 'P', Name: probeName},
		&pgproto3.Close{ObjectType: 'S', Name: probeName},
	}
}

// probeColumns is how many columns come before the settings.
const probeColumns = 5

// standing is what a probe found.
type standing struct {
	now       time.Time
	statement string // the text of the prepared statement that was named
	settings  settings
	why       string // states may not answer this session
}

func (p *proxy) readProbe(row frame) (s standing, _ error) {
	var values pgproto3.DataRow
	if err := values.Decode(row.body()); err != nil {
		return s, err
	}
	cells := values.Values
	now, err := decode(p.types, cells[0], true, pgtype.TimestamptzOID, ir.TimestampTZ.Type(), time.UTC)
	if err != nil {
		return s, err
	}
	s.now = time.UnixMicro(now.Int)
	s.statement = string(cells[4])
	s.settings = defaults()
	for i, name := range probedSettings {
		if err := s.settings.set(name, string(cells[probeColumns+i])); err != nil {
			s.why = cmp.Or(s.why, fmt.Sprintf("the session's %s is %.100q", name, cells[probeColumns+i]))
		}
	}
	if (postgres.Identity{Role: string(cells[1]), Schemas: string(cells[2])}) != p.postgres.Identity() {
		s.why = "the session's role or search path is not that of asapd's own"
	} else if string(cells[3]) == "f" {
		s.why = "one of its tables is gone, or the role no longer sees all of it"
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.known = nil
	if s.why == "" {
		p.known = s.settings
	}
	return s, nil
}

func (p *proxy) forgetSettings() {
	p.declines.forget()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.known = nil
}
