package pgwire

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/asapd/asapd/frontend/sql"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// The codes that only a server raises.
const (
	protocolViolation    sqlstate.Code = "08P01"
	invalidBinary        sqlstate.Code = "22P03"
	noTransaction        sqlstate.Code = "25P01"
	inFailedTransaction  sqlstate.Code = "25P02"
	invalidStatementName sqlstate.Code = "26000"
	invalidAuthorization sqlstate.Code = "28000"
	invalidPassword      sqlstate.Code = "28P01"
	invalidCursorName    sqlstate.Code = "34000"
	invalidSavepoint     sqlstate.Code = "3B001"
	duplicateCursor      sqlstate.Code = "42P03"
	duplicateStatement   sqlstate.Code = "42P05"
	tooManyConnections   sqlstate.Code = "53300"
	objectNotReady       sqlstate.Code = "55000"
	queryCanceled        sqlstate.Code = "57014"
)

var (
	errCanceled = queryCanceled.Errorf("canceling statement due to user request")
	errTimeout  = queryCanceled.Errorf("canceling statement due to statement timeout")
)

// The statuses of a transaction.
const idle, open, failed = 'I', 'T', 'E'

// session is one connection.
type session struct {
	server *Server
	conn   net.Conn
	input  struct{ io.Reader } // what wire reads, which changes after the start
	wire   *pgproto3.Backend
	types  *pgtype.Map

	id              uint32
	key             pgproto3.BackendKeyData
	cancelElsewhere func(context.Context)                   // may be nil
	cancel          atomic.Pointer[context.CancelCauseFunc] // of the statement that runs

	settings  settings          // in effect
	lasting   settings          // what they will be after a commit
	committed settings          // and after a rollback
	initial   settings          // and after RESET ALL
	told      map[string]string // the reported ones, as the client knows them

	user       string
	status     byte
	statements map[string]*statement
	portals    map[string]*portal
	savepoints []savepoint

	proxy *proxy // set if it is a session of PostgreSQL's
	away  error  // set if it was one, or would have been, and PostgreSQL is away
}

func newSession(s *Server, conn net.Conn) *session {
	c := &session{
		server: s, types: pgtype.NewMap(), settings: defaults(), told: map[string]string{}, status: idle,
		statements: map[string]*statement{}, portals: map[string]*portal{},
	}
	c.use(conn)
	return c
}

func (c *session) use(conn net.Conn) {
	c.conn = conn
	c.input.Reader = conn
	c.wire = pgproto3.NewBackend(&c.input, conn)
	c.wire.SetMaxBodyLen(maxMessage)
}

func (c *session) run(ctx context.Context) {
	defer c.server.dismiss(c)
	defer c.closeAllPortals()
	defer func() {
		if p := recover(); p != nil {
			c.server.Log.Error("a PostgreSQL connection ends after an internal error", "error", p)
		}
	}()
	slow := time.AfterFunc(startupTime, func(conn net.Conn) func() { return func() { _ = conn.Close() } }(c.conn))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := c.start(ctx)
	slow.Stop()
	if err == nil {
		c.input.Reader = newReadAhead(ctx, c.conn, cancel)
		err = c.serve(ctx)
	}
	if sqlstate.Of(err, "") != "" {
		c.wire.Send(errorResponse("FATAL", err))
		_ = c.flush() // the connection ends either way
	}
}

func (c *session) serve(ctx context.Context) error {
	if c.proxy != nil {
		return c.proxy.run(ctx)
	}
	return c.converse(ctx)
}

func (c *session) receive() (pgproto3.FrontendMessage, error) {
	m, err := c.wire.Receive()
	var long *pgproto3.ExceededMaxBodyLenErr
	var network net.Error
	switch {
	case err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, &network):
		return m, err
	case errors.As(err, &long):
		return nil, sqlstate.ProgramLimitExceeded.Errorf("the message is over the limit of %d MiB", maxMessage>>20)
	}
	return nil, protocolViolation.Errorf("the message is not valid: %v", err)
}

func (c *session) flush() error {
	return errors.Join(c.conn.SetWriteDeadline(time.Now().Add(stallTime)), c.wire.Flush())
}

func (c *session) ready() error {
	if c.status == idle {
		c.endTransaction(true)
	}
	if c.away == nil { // PostgreSQL has reported its own
		c.reportSettings()
	}
	c.wire.Send(&pgproto3.ReadyForQuery{TxStatus: c.status})
	return c.flush()
}

func errorResponse(severity string, err error) *pgproto3.ErrorResponse {
	response := &pgproto3.ErrorResponse{Severity: severity, SeverityUnlocalized: severity, Code: string(sqlstate.Of(err, sqlstate.InternalError)), Message: err.Error()}
	if placed := (*sql.Error)(nil); errors.As(err, &placed) {
		response.Message, response.Position = placed.Message, int32(placed.Position)
	}
	response.Message = asMessage(response.Message)
	return response
}

func asMessage(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "?")
}

func (c *session) report(err error) {
	c.wire.Send(errorResponse("ERROR", c.whileAway(err)))
	if c.status == idle {
		c.endTransaction(false)
	} else {
		c.status = failed
	}
}

// converse answers messages until the client leaves, first those that have already been received.
func (c *session) converse(ctx context.Context, received ...pgproto3.FrontendMessage) error {
	next := func() (pgproto3.FrontendMessage, error) {
		if len(received) == 0 {
			return c.receive()
		}
		message := received[0]
		received = received[1:]
		return message, nil
	}
	for skipping, unsent := false, 0; ; unsent++ {
		message, err := next()
		if err != nil {
			return err
		}
		switch m := message.(type) {
		case *pgproto3.Terminate:
			return nil
		case *pgproto3.Sync:
			skipping, unsent, err = false, 0, c.ready()
		case *pgproto3.Flush:
			err = c.flush()
		case *pgproto3.Query:
			if !skipping {
				c.attempt(ctx, func(ctx context.Context) error { return c.simple(ctx, m.String) })
				err = c.ready()
			}
		case *pgproto3.Parse, *pgproto3.Bind, *pgproto3.Describe, *pgproto3.Execute, *pgproto3.Close:
			// After an error, everything up to the next Sync is dropped.
			skipping = skipping || !c.attempt(ctx, func(ctx context.Context) error { return c.extended(ctx, m) })
			if unsent%64 == 63 {
				err = c.flush()
			}
		default:
			return protocolViolation.Errorf("a message of the kind %T is not expected here", m)
		}
		if err != nil {
			return err
		}
	}
}

// cancellable returns the context of work that the client can cancel, and that its statement timeout ends.
func (c *session) cancellable(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	c.cancel.Store(&cancel)
	limit, _ := timeout(c.settings["statement_timeout"]) // it was checked when it was set
	if limit <= 0 {
		return ctx, func() { cancel(nil) }
	}
	timer := time.AfterFunc(limit, func() { cancel(errTimeout) })
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// attempt does work that the client can cancel, and sends its error.
func (c *session) attempt(ctx context.Context, work func(context.Context) error) (ok bool) {
	ctx, done := c.cancellable(ctx)
	defer done()
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.report(err)
	}
	return err == nil
}

func (c *session) simple(ctx context.Context, text string) error {
	pieces, err := split(text)
	if err != nil {
		return err
	}
	if len(pieces) == 0 {
		c.wire.Send(&pgproto3.EmptyQueryResponse{})
	}
	for _, piece := range pieces {
		st, err := c.prepare(ctx, text, piece, nil)
		if err != nil {
			return err
		}
		p := &portal{statement: st, formats: []int16{int16(vector.Bit(st.binary))}}
		if st.names != nil {
			c.describe(p)
		}
		if err := c.execute(ctx, p, 0); err != nil {
			return err
		}
	}
	return nil
}
