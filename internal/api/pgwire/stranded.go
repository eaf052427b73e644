package pgwire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/remote"
)

// While PostgreSQL is away, a client of the states' role is stranded: its session goes on as one of
// asapd's own, in which states answer sealed ranges and all else fails. It ends when the server is back.

var errEnding = errors.New("PostgreSQL has ended the connection")

func fatal(err error) frame {
	f, _ := errorResponse("FATAL", err).Encode(nil) // it is short
	return f
}

// silenceTime is how long a server that may be away has to answer, before a client is stranded.
const silenceTime = 2 * time.Second

// absenceNow returns the error that says that PostgreSQL is away, or nil. One that is known to be gets little time to show that it is back.
func (p *proxy) absenceNow(ctx context.Context) error {
	if p.postgres.IsAway() {
		soon, cancel := context.WithTimeout(ctx, silenceTime/4)
		defer cancel()
		ctx = soon
	}
	err := p.postgres.Reach(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return remote.Unreachable.Errorf("PostgreSQL at %s does not answer", p.postgres.Address())
	}
	if sqlstate.Of(err, "") != remote.Unreachable {
		return nil
	}
	return err
}

// end decides what becomes of a session whose connection to PostgreSQL has ended, with a last frame or nil.
func (p *proxy) end(ctx context.Context, farewell frame) {
	p.mu.Lock()
	p.ending = true
	mayStay := p.known != nil && p.transaction == idle && (p.pending == 0 || p.intercepted != nil)
	p.mu.Unlock()
	var absence error
	if mayStay {
		absence = p.absenceNow(ctx)
	}
	if absence == nil {
		if farewell != nil {
			_ = p.write(farewell) // the connection ends either way
		}
		_ = p.write()
		_ = p.conn.Close()
		close(p.ended)
		return
	}
	if farewell != nil {
		absence = sqlstate.Code(errorIn(farewell).Code).Errorf("%s", errorIn(farewell).Message)
	}
	p.absence = absence
	close(p.ended)
	p.endWhenBack(ctx)
}

// endWhenBack hangs up on the client once it could connect anew, as PostgreSQL would have when it left.
func (p *proxy) endWhenBack(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if p.absenceNow(ctx) == nil {
			_ = p.conn.Close()
			return
		}
	}
}

// goOnAlone takes over a session whose batch could not be passed on.
func (p *proxy) goOnAlone(ctx context.Context, cause error) error {
	if !errors.Is(cause, errEnding) {
		return cause
	}
	<-p.ended
	if p.absence == nil || p.batch == nil || p.unsynced {
		return io.EOF
	}
	p.mu.Lock()
	known := p.known
	p.mu.Unlock()
	if known == nil {
		return p.absence
	}
	p.strand(p.absence, known)
	for _, m := range p.prepared {
		if st, err := p.prepareText(ctx, m.Query, m.ParameterOIDs); err == nil { // to use another is an error
			p.statements[m.Name] = st
		}
	}
	return p.converse(ctx, p.batch...)
}

func (c *session) strand(absence error, known settings) {
	c.away = absence
	c.initial = known
	c.committed = known
	c.resetSettings()
}

// whileAway returns the error that a stranded client gets in place of another.
func (c *session) whileAway(err error) error {
	if c.away == nil || errors.Is(err, errCanceled) || errors.Is(err, errTimeout) || errors.Is(err, c.away) {
		return err
	}
	return sqlstate.Of(c.away, remote.Unreachable).Errorf("%v; states cannot answer instead: %v", c.away, err)
}

// openings remembers how PostgreSQL began the sessions of the states' role, by what their startup messages asked for.
type openings struct {
	mu    sync.Mutex
	known map[string]opening
}

type opening struct {
	greeting []frame
	settings settings
}

func openingKey(startup map[string]string) string {
	asked := maps.Clone(startup)
	delete(asked, "application_name")
	return fmt.Sprintf("%q", asked)
}

// rememberDefaults reads a new session's settings, for it and others like it to go on with if PostgreSQL leaves.
func (p *proxy) rememberDefaults(ctx context.Context) {
	const most = 64
	replies, _ := p.ask(ctx, probeMessages(nil, "")...) // the client finds out that the connection has ended
	for _, f := range replies {
		if f.kind() != kindDataRow {
			continue
		}
		found, err := p.readProbe(f)
		if err != nil || found.why != "" {
			return
		}
		all := &p.server.openings
		all.mu.Lock()
		if all.known == nil || len(all.known) >= most {
			all.known = map[string]opening{}
		}
		all.known[openingKey(p.startup)] = opening{p.greeting, found.settings}
		all.mu.Unlock()
	}
}

// signInStranded lets a client in who proves what asapd's own DSN does, and whose like PostgreSQL has let in before.
func (p *proxy) signInStranded(ctx context.Context, absence error) error {
	all := &p.server.openings
	all.mu.Lock()
	before, known := all.known[openingKey(p.startup)]
	all.mu.Unlock()
	if !known || p.absenceNow(ctx) == nil {
		return absence
	}
	account := p.postgres.Account()
	password := account.Password
	if account.Open {
		password = p.server.Password
	}
	if password == "" && (!account.Open || !p.isOnLoopback()) {
		return absence
	}
	if password != "" {
		if err := p.authenticate(password); err != nil {
			return err
		}
	}
	p.strand(absence, before.settings)
	p.wire.Send(&pgproto3.AuthenticationOk{})
	for _, f := range before.greeting {
		p.wire.Send(f)
	}
	p.sendOwnKey()
	go p.endWhenBack(ctx)
	return p.ready()
}
