package pgwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/ir"
)

// How states answer a client of PostgreSQL.

// request is a batch of messages that runs one query to its end.
type request struct {
	// head is the messages that prepare it, which always go to PostgreSQL. tail is the others.
	head, tail []pgproto3.FrontendMessage
	text       string
	tables     []uint32       // the OIDs of those that it may name
	bind       *pgproto3.Bind // nil in the simple protocol
	described  bool           // the client asks for its columns
}

// requestIn finds the query in a batch, if states may answer it. The statements are those of the batch's last text.
func (p *proxy) requestIn(batch []pgproto3.FrontendMessage, statements [][]token) (r request, ok bool) {
	if !p.isRole || !p.isQuiet() {
		return r, false
	}
	if simple, isSimple := batch[0].(*pgproto3.Query); isSimple {
		r = request{tail: batch, text: simple.String, described: true}
	} else if r, ok = p.extendedRequest(batch); !ok {
		return r, false
	}
	if statements == nil {
		statements, _ = split(r.text) // what is malformed has none
	}
	if len(statements) != 1 || !isQuery(statements[0]) || !mayAggregate(statements[0]) {
		return r, false
	}
	r.tables, ok = p.server.Service.Candidates(namesIn(statements[0]))
	return r, ok && !p.declines.has(p.server.Service, r.text)
}

func (p *proxy) extendedRequest(batch []pgproto3.FrontendMessage) (r request, ok bool) {
	at := slices.IndexFunc(batch, func(m pgproto3.FrontendMessage) bool { _, binds := m.(*pgproto3.Bind); return binds })
	if at < 0 {
		return r, false
	}
	r = request{head: batch[:at], tail: batch[at:], bind: batch[at].(*pgproto3.Bind)}
	rest := r.tail[1:]
	if len(rest) == 3 {
		describe, describes := rest[0].(*pgproto3.Describe)
		r.described = describes && *describe == pgproto3.Describe{ObjectType: 'P'}
	}
	if r.described {
		rest = rest[1:]
	}
	if len(rest) != 2 || r.bind.DestinationPortal != "" {
		return r, false
	}
	execute, executes := rest[0].(*pgproto3.Execute)
	if _, syncs := rest[1].(*pgproto3.Sync); !executes || !syncs || *execute != (pgproto3.Execute{}) {
		return r, false
	}
	p.mu.Lock()
	statement, known := p.prepared[r.bind.PreparedStatement]
	p.mu.Unlock()
	for _, message := range r.head {
		switch m := message.(type) {
		case *pgproto3.Parse:
			statement = *m
			known = m.Name == r.bind.PreparedStatement
		case *pgproto3.Close, *pgproto3.Describe:
		default:
			return r, false
		}
	}
	r.text = statement.Query
	return r, known
}

// mayAggregate spares a lookup of single rows the cost of being lowered.
func mayAggregate(statement []token) bool {
	return slices.ContainsFunc(statement, func(t token) bool { return t.text == "(" || t.word() == "group" || t.word() == "distinct" })
}

func namesIn(statement []token) (names []string) {
	for _, t := range statement {
		if t.text[0] == '"' {
			names = append(names, t.value())
		} else {
			names = append(names, t.word())
		}
	}
	return names
}

// declines is the queries of a session that states have lately not answered, so that passing them on costs next to nothing.
type declines struct {
	plannable  map[string]bool // by the text without its times
	generation uint64
	since      time.Time
}

func (d *declines) forget() { d.plannable = nil }

func (d *declines) has(service *tables.Service, text string) bool {
	const keptFor, most = 5 * time.Second, 256
	if d.plannable == nil || d.generation != service.Generation() || time.Since(d.since) > keptFor || len(d.plannable) > most {
		*d = declines{plannable: map[string]bool{}, generation: service.Generation(), since: time.Now()}
	}
	plannable, declined := d.plannable[routing.Timeless(text)]
	if plannable {
		service.Saw(text)
	}
	return declined
}

// description is what PostgreSQL makes of a query's text.
type description struct {
	parameters pgproto3.ParameterDescription
	columns    pgproto3.RowDescription
}

// tryStates answers a request from states, or returns the messages that are left for PostgreSQL.
func (p *proxy) tryStates(ctx context.Context, r request) (rest []pgproto3.FrontendMessage, _ error) {
	found, err := p.examine(ctx, r)
	if err != nil {
		return nil, err
	}
	if found.failed {
		return nil, p.write(found.relayed...)
	}
	messages, err := p.answerFromStates(ctx, r, found)
	var declined *tables.Declined
	switch {
	case errors.Is(err, errCanceled) || errors.Is(err, errTimeout):
		messages = []pgproto3.BackendMessage{errorResponse("ERROR", err)}
	case err != nil:
		if errors.As(err, &declined) && declined.Lasting && !found.settings.wantsNotices() {
			p.declines.plannable[routing.Timeless(r.text)] = declined.Plannable
		}
		if found.settings.wantsNotices() {
			found.relayed = append(found.relayed, notice("PostgreSQL answers this query: "+err.Error()))
		}
		return r.tail, p.write(found.relayed...)
	}
	return nil, p.write(slices.Concat(found.relayed, messages, []pgproto3.BackendMessage{found.ready})...)
}

// findings are PostgreSQL's replies about a request.
type findings struct {
	standing
	description
	relayed []pgproto3.BackendMessage // the replies that are the client's
	ready   frame
	// failed says that the replies end in an error and ReadyForQuery, as those to the whole request would.
	failed bool
}

// examine sends PostgreSQL a request's head, and asks how the session stands and what the query's types are.
// So the query is known to be valid, and to be allowed.
func (p *proxy) examine(ctx context.Context, r request) (findings, error) {
	name := probeName
	var describing []pgproto3.FrontendMessage
	if r.bind == nil {
		describing = append(describing, &pgproto3.Parse{Name: name, Query: r.text})
	} else {
		name = r.bind.PreparedStatement
	}
	describing = append(describing, &pgproto3.Describe{ObjectType: 'S', Name: name}, &pgproto3.Close{ObjectType: 'S', Name: probeName})
	p.mu.Lock()
	for _, message := range r.head {
		p.track(message)
	}
	p.mu.Unlock()
	replies, err := p.ask(ctx, slices.Concat(r.head, probeMessages(r.tables, name), describing)...)
	if err != nil {
		return findings{}, err
	}
	found := findings{ready: replies[len(replies)-1], standing: standing{why: "PostgreSQL has not described the session"}}
	unanswered := len(r.head)
	for _, f := range replies[:len(replies)-1] {
		switch {
		case f.kind() == kindError && (unanswered > 0 || found.ready.body()[0] == failed):
			found.relayed = append(found.relayed, f, found.ready)
			found.failed = true
		case f.kind() == kindError:
			found.why = errorIn(f).Message
		case f.kind() == kindNotification || f.kind() == kindParameterStatus:
			found.relayed = append(found.relayed, f)
		case unanswered > 0:
			found.relayed = append(found.relayed, f)
			if f.kind() != kindNotice && f.kind() != kindParameterDescription { // each message has one other reply
				unanswered--
			}
		case f.kind() == kindDataRow:
			found.standing, err = p.readProbe(f)
		case f.kind() == kindParameterDescription:
			err = found.parameters.Decode(f.body())
		case f.kind() == kindRowDescription:
			err = found.columns.Decode(f.body())
		}
		if err != nil {
			return findings{}, err
		}
	}
	if r.bind != nil && name != "" && found.why == "" && found.statement != r.text {
		found.why = "the prepared statement has been replaced"
	}
	return found, nil
}

// mostHeld is the size of the largest answer from states. It is held until it is whole, so that PostgreSQL can still take over.
const mostHeld = 16 << 20

func (p *proxy) answerFromStates(ctx context.Context, r request, found findings) ([]pgproto3.BackendMessage, error) {
	if found.why != "" {
		return nil, &tables.Declined{Reason: found.why, Lasting: true}
	}
	p.settings = found.settings
	ctx, done := p.cancellable(ctx)
	defer done()
	st, values, err := p.prepareAsDescribed(ctx, r, found)
	if err != nil {
		return nil, err
	}
	var messages []pgproto3.BackendMessage
	result := &portal{statement: &statement{columns: st.Root.Schema()}}
	if r.bind != nil {
		messages = append(messages, &pgproto3.BindComplete{})
		result.formats = r.bind.ResultFormatCodes
	}
	if err := fitColumns(found.columns.Fields, result); err != nil {
		return nil, err
	}
	if r.described {
		messages = append(messages, &found.columns)
	}
	var rows frame
	count := 0
	answer, err := p.server.Service.Answer(ctx, st, values, func(b *vector.Batch) (err error) {
		count += b.Rows
		rows, err = p.appendRows(rows, result, b)
		return err
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	messages = append(messages, rows)
	if n := p.noticeOf(answer); n != nil {
		messages = append(messages, n)
	}
	return append(messages, &pgproto3.CommandComplete{CommandTag: fmt.Append(nil, "SELECT ", count)}), nil
}

func (p *proxy) appendRows(rows frame, result *portal, b *vector.Batch) (frame, error) {
	zone := p.settings.zone()
	for row := range b.Rows {
		cells, err := p.encodeRow(result, b, row, zone)
		if err != nil {
			return nil, err
		}
		rows, err = (&pgproto3.DataRow{Values: cells}).Encode(rows)
		if err != nil {
			return nil, err
		}
	}
	if len(rows) > mostHeld {
		return nil, errors.New("its answer is too large to hold")
	}
	return rows, nil
}

// prepareAsDescribed lowers a query with the types that PostgreSQL gives its parameters, and reads their values.
func (p *proxy) prepareAsDescribed(ctx context.Context, r request, found findings) (*tables.Statement, []ir.Value, error) {
	bind := cmp.Or(r.bind, &pgproto3.Bind{})
	oids := found.parameters.ParameterOIDs
	if len(bind.Parameters) != len(oids) || checkFormats(bind.ParameterFormatCodes, len(oids), "parameters") != nil {
		return nil, nil, errors.New("its parameters are not all there")
	}
	types := make([]ir.Type, len(oids))
	values := make([]ir.Value, len(oids))
	for i, oid := range oids {
		types[i] = pgcatalog.TypeWithOID(oid)
		if oid == pgtype.VarcharOID {
			types[i] = ir.Text.Type()
		}
		if types[i].Kind == ir.Unknown {
			return nil, nil, &tables.Declined{Reason: "asapd lacks the type of one of its parameters", Lasting: true}
		}
		var err error
		values[i], err = decode(p.types, bind.Parameters[i], binaryAt(bind.ParameterFormatCodes, i), oid, types[i], p.settings.zone())
		if err != nil {
			return nil, nil, err
		}
	}
	caller := p.caller()
	caller.Postgres = tables.Proxied
	caller.Now = found.now
	st, err := p.server.Service.PrepareFor(ctx, caller, r.text, types)
	if err != nil {
		return nil, nil, cmp.Or[error](context.Cause(ctx), &tables.Declined{Reason: err.Error(), Lasting: true})
	}
	return st, values, nil
}

// firstUserOID is where the OIDs of what is not built in start.
const firstUserOID = 16384

// fitColumns gives PostgreSQL's columns a portal's formats, and checks that asapd's values are of their types.
func fitColumns(fields []pgproto3.FieldDescription, result *portal) error {
	unlike := &tables.Declined{Reason: "asapd gives its columns other types than PostgreSQL does", Lasting: true}
	if len(fields) != len(result.columns) || checkFormats(result.formats, len(fields), "columns") != nil {
		return unlike
	}
	for i, column := range result.columns {
		oid := fields[i].DataTypeOID
		binary := binaryAt(result.formats, i)
		// An enum is its label in either format.
		writtenAsText := oid == pgtype.VarcharOID || oid >= firstUserOID || !binary && (oid == pgtype.UUIDOID || oid == pgtype.InetOID)
		if oid != pgcatalog.TypeOf(column.Type).OID && (column.Type.Kind != ir.Text || !writtenAsText) {
			return unlike
		}
		fields[i].Format = int16(vector.Bit(binary))
	}
	return nil
}
