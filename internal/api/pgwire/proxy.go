package pgwire

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/source/postgres"
)

// proxy passes a session's messages to its own connection to PostgreSQL, but for the queries that states answer.
// The session's goroutine reads the client, and a second one reads PostgreSQL.
type proxy struct {
	*session
	postgres *postgres.Server
	backend  *backend
	startup  map[string]string
	// isRole says that the client has signed in to the database of the states, as their role.
	isRole   bool
	greeting []frame // the settings that PostgreSQL reported at the start

	batch    []pgproto3.FrontendMessage // held back, since states may answer it
	unsynced bool                       // messages have been passed on since the last Sync
	declines declines

	writing sync.Mutex // held while anything is written to the client
	out     *bufio.Writer

	mu          sync.Mutex // guards the rest
	pending     int        // how many ReadyForQuery are to come
	since       time.Time  // when the query that is pending was passed on, if one is
	transaction byte
	prepared    map[string]pgproto3.Parse
	intercepted chan frame // takes the frames up to the next ReadyForQuery, if it is not nil
	known       settings   // as they were last read, or nil if a statement may have changed them
	ending      bool       // PostgreSQL has hung up, or has said that it will
	ended       chan struct{}
	absence     error // set before ended is closed, if the session goes on without PostgreSQL
}

func newProxy(c *session, startup map[string]string) *proxy {
	server := c.server.Service.Postgres()
	account := server.Account()
	return &proxy{
		session: c, postgres: server, startup: startup, isRole: c.user == account.User && databaseOf(startup) == account.Database,
		out: bufio.NewWriterSize(stallingWriter{c.conn}, backendBuffer), transaction: idle, prepared: map[string]pgproto3.Parse{}, ended: make(chan struct{}),
	}
}

// stallingWriter gives up on a client that takes nothing for too long.
type stallingWriter struct{ conn net.Conn }

func (w stallingWriter) Write(p []byte) (int, error) {
	if err := w.conn.SetWriteDeadline(time.Now().Add(stallTime)); err != nil {
		return 0, err
	}
	return w.conn.Write(p)
}

// run serves the client until either side hangs up.
func (p *proxy) run(ctx context.Context) error {
	go p.pump(ctx)
	defer p.hangUp(ctx)
	defer context.AfterFunc(ctx, func() { p.hangUp(ctx) })()
	if p.isRole {
		p.rememberDefaults(ctx)
	}
	for {
		message, err := p.receive()
		if errors.Is(err, os.ErrDeadlineExceeded) { // asapd is shutting down
			p.drain(ctx)
		}
		if err != nil {
			return err
		}
		if _, leaves := message.(*pgproto3.Terminate); leaves {
			p.drain(ctx)
			return nil
		}
		if err := p.take(ctx, message); err != nil {
			return p.goOnAlone(ctx, err)
		}
	}
}

// drain waits for the answers that are under way.
func (p *proxy) drain(ctx context.Context) {
	if p.backend.send(&pgproto3.Terminate{}) == nil {
		p.mu.Lock()
		p.known = nil // so that its end is not taken for the server's
		p.mu.Unlock()
		select {
		case <-p.ended:
		case <-ctx.Done():
		}
	}
}

// hangUp ends the connection to PostgreSQL, and with it a query whose answer nobody waits for.
func (p *proxy) hangUp(ctx context.Context) {
	p.mu.Lock()
	running := p.pending > 0 && !p.ending
	p.known = nil
	p.mu.Unlock()
	if running {
		p.backend.cancel(context.WithoutCancel(ctx), p.postgres)
	} else {
		_ = p.backend.conn.SetWriteDeadline(time.Now().Add(time.Second))
		_ = p.backend.send(&pgproto3.Terminate{}) // which only keeps a complaint out of its log
	}
	_ = p.backend.conn.Close()
}

// longestBatch is the most messages that are held back to see whether they are one query.
const longestBatch = 16

// take handles one of the client's messages.
func (p *proxy) take(ctx context.Context, message pgproto3.FrontendMessage) error {
	p.batch = append(p.batch, copyOf(message))
	switch message.(type) {
	case *pgproto3.Parse, *pgproto3.Bind, *pgproto3.Describe, *pgproto3.Execute, *pgproto3.Close:
		if len(p.batch) < longestBatch {
			return nil
		}
	}
	if p.isEnding() {
		return errEnding
	}
	batch := p.batch
	p.batch = nil
	tokens := p.guard(batch)
	if r, ok := p.requestIn(batch, tokens); ok {
		rest, err := p.tryStates(ctx, r)
		if errors.Is(err, errEnding) {
			p.batch = batch
		}
		if err != nil || len(rest) == 0 {
			return err
		}
		batch = rest
	}
	return p.forward(batch)
}

// copyOf returns a message that outlasts the next one's arrival.
func copyOf(message pgproto3.FrontendMessage) pgproto3.FrontendMessage {
	switch m := message.(type) {
	case *pgproto3.Query:
		return new(*m)
	case *pgproto3.Parse:
		return new(*m)
	case *pgproto3.Describe:
		return new(*m)
	case *pgproto3.Execute:
		return new(*m)
	case *pgproto3.Close:
		return new(*m)
	case *pgproto3.Bind:
		own := *m
		own.Parameters = nil
		for _, value := range m.Parameters {
			own.Parameters = append(own.Parameters, slices.Clone(value))
		}
		return &own
	}
	return message // it ends its batch
}

func (p *proxy) isEnding() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ending
}

// isQuiet reports whether PostgreSQL has answered all that it was sent, and can take a query.
func (p *proxy) isQuiet() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pending == 0 && !p.unsynced && p.transaction != failed
}

func (p *proxy) forward(batch []pgproto3.FrontendMessage) error {
	p.mu.Lock()
	for _, message := range batch {
		p.track(message)
		switch message.(type) {
		case *pgproto3.Query, *pgproto3.Execute:
			p.since = cmp.Or(p.since, time.Now())
		}
		switch message.(type) {
		case *pgproto3.Query, *pgproto3.Sync, *pgproto3.FunctionCall:
			p.pending++
			p.unsynced = false
		case *pgproto3.Parse, *pgproto3.Bind, *pgproto3.Describe, *pgproto3.Execute, *pgproto3.Close:
			p.unsynced = true
		}
	}
	p.mu.Unlock()
	if p.backend.send(batch...) != nil {
		return errEnding
	}
	return nil
}

// track keeps the texts of prepared statements. It may be wrong about one, so PostgreSQL is asked before states answer.
func (p *proxy) track(message pgproto3.FrontendMessage) {
	switch m := message.(type) {
	case *pgproto3.Parse:
		if len(p.prepared) >= maxNamed {
			clear(p.prepared)
		}
		p.prepared[m.Name] = *m
	case *pgproto3.Close:
		if m.ObjectType == 'S' {
			delete(p.prepared, m.Name)
		}
	case *pgproto3.Query:
		delete(p.prepared, "")
	}
}

// pump passes on what PostgreSQL sends, until it hangs up.
func (p *proxy) pump(ctx context.Context) {
	var farewell frame
	for farewell == nil {
		size, err := p.backend.nextSize()
		if err == nil {
			farewell, err = p.pumpFrame(size)
		}
		if err != nil {
			break
		}
	}
	p.end(ctx, farewell)
}

// pumpFrame handles the next frame. It returns the one that ends the session, unsent.
func (p *proxy) pumpFrame(size int) (farewell frame, _ error) {
	p.mu.Lock()
	intercepted := p.intercepted
	p.mu.Unlock()
	if size > backendBuffer && intercepted == nil {
		return nil, p.pass(size)
	}
	var f frame
	var err error
	if intercepted != nil {
		f, err = p.backend.receive()
	} else {
		f, err = p.backend.in.Peek(size)
	}
	if err != nil {
		return nil, err
	}
	if last := p.observe(f); last != nil {
		return last, nil
	}
	if intercepted == nil {
		return nil, p.pass(size)
	}
	intercepted <- f
	return nil, nil
}

// pass copies a frame to the client. It flushes unless more has already come.
func (p *proxy) pass(size int) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	for size > 0 {
		part, err := p.backend.in.Peek(min(size, backendBuffer))
		if err != nil {
			return err
		}
		if _, err := p.out.Write(part); err != nil {
			return err
		}
		size -= len(part)
		_, _ = p.backend.in.Discard(len(part)) // it is buffered
	}
	if p.backend.in.Buffered() > 0 {
		return nil
	}
	return p.out.Flush()
}

// observe follows the session's state. It returns the frame that ends the session, if this one leads to that.
func (p *proxy) observe(f frame) (farewell frame) {
	if f.kind() == kindDataRow {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch f.kind() {
	case kindReady:
		p.pending--
		p.transaction = f.body()[0]
		p.intercepted = nil
		if !p.since.IsZero() {
			p.server.Service.CountAnswer(planfile.FromUpstream, time.Since(p.since))
			p.since = time.Time{}
		}
	case kindError:
		delete(p.prepared, "") // its Parse may have been skipped
		if severity := errorIn(f).SeverityUnlocalized; severity == "FATAL" || severity == "PANIC" {
			return slices.Clone(f)
		}
	case kindParameterStatus:
		var setting pgproto3.ParameterStatus
		_ = setting.Decode(f.body()) // one that is malformed names nothing
		if setting.Name == readOnlySetting && setting.Value != "on" {
			p.known = nil
			return fatal(errWrites)
		}
		if setting.Name != "application_name" { // a statement's literals were read under the settings of its time
			clear(p.prepared)
		}
	}
	return nil
}

// write sends the client messages of asapd's own.
func (p *proxy) write(messages ...pgproto3.BackendMessage) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	for _, m := range messages {
		data, err := m.Encode(p.out.AvailableBuffer())
		if err != nil {
			return err
		}
		if _, err := p.out.Write(data); err != nil {
			return err
		}
	}
	return p.out.Flush()
}

// ask sends PostgreSQL messages and a Sync, and returns its replies up to ReadyForQuery. The session must be quiet.
func (p *proxy) ask(ctx context.Context, messages ...pgproto3.FrontendMessage) ([]frame, error) {
	intercepted := make(chan frame, 1)
	p.mu.Lock()
	p.intercepted = intercepted
	p.pending++
	p.mu.Unlock()
	_ = p.backend.send(append(messages, &pgproto3.Sync{})...) // if that fails, so does reading
	var replies []frame
	for {
		select {
		case f := <-intercepted:
			replies = append(replies, f)
			if f.kind() == kindReady {
				return replies, nil
			}
		case <-time.After(silenceTime): // it may only be waiting for a lock
			if p.absenceNow(ctx) != nil {
				_ = p.backend.conn.Close()
			}
		case <-p.ended:
			return nil, errEnding
		}
	}
}
