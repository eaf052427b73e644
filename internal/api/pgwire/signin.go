package pgwire

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/remote"
)

// In front of a PostgreSQL, a client signs in to that server itself, and keeps a connection of its own there.

// ownDatabase is the database under which clients find asapd's own tables and metrics.
const ownDatabase = "asapd"

// isForPostgres reports whether a startup message asks for a database of the PostgreSQL that asapd stands in front of.
func (s *Server) isForPostgres(parameters map[string]string) bool {
	server := s.Service.Postgres()
	if server == nil {
		return false
	}
	return databaseOf(parameters) != ownDatabase || server.Account().Database == ownDatabase || !s.Service.HasOwnTables()
}

func databaseOf(parameters map[string]string) string {
	return cmp.Or(parameters["database"], parameters["user"])
}

func (c *session) isOnLoopback() bool {
	address, isTCP := c.conn.RemoteAddr().(*net.TCPAddr)
	return isTCP && address.IP.IsLoopback()
}

func (c *session) isEncrypted() bool {
	_, encrypted := c.conn.(*tls.Conn)
	return encrypted
}

// signIn takes a client of PostgreSQL up to its first query.
func (c *session) signIn(ctx context.Context, asked map[string]string) error {
	if _, replicates := asked["replication"]; replicates {
		return sqlstate.FeatureNotSupported.Errorf("replication does not pass through asapd; connect to PostgreSQL itself")
	}
	if !c.server.admit(c) {
		return errTooMany
	}
	parameters := maps.Clone(asked)
	maps.DeleteFunc(parameters, func(name, _ string) bool {
		return strings.HasPrefix(name, "_pq_.") || strings.EqualFold(name, readOnlySetting)
	})
	parameters[readOnlySetting] = "on"
	p := newProxy(c, parameters)
	patience := startupTime / 3
	if p.postgres.IsAway() {
		patience = silenceTime
	}
	soon, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := p.postgres.Dial(soon)
	if err != nil {
		return p.signInStranded(ctx, err)
	}
	p.backend = newBackend(conn)
	_ = conn.SetDeadline(time.Now().Add(patience))
	err = p.backend.send(&pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: parameters})
	if err == nil {
		err = p.relayGreeting(ctx)
	}
	if err != nil || c.away != nil {
		_ = conn.Close()
		return err
	}
	c.proxy = p
	return conn.SetDeadline(time.Time{})
}

// cannotConnectNow is PostgreSQL's code while it starts or shuts down.
const cannotConnectNow = "57P03"

// relayGreeting passes on PostgreSQL's challenges and the client's replies, up to the first ReadyForQuery.
func (p *proxy) relayGreeting(ctx context.Context) error {
	challenged := false
	for first := true; ; first = false {
		f, err := p.backend.receive()
		if err != nil {
			err = remote.Unreachable.Errorf("PostgreSQL at %s does not answer: %v", p.postgres.Address(), err)
		} else if f.kind() == kindError && errorIn(f).Code == cannotConnectNow {
			err = sqlstate.Code(cannotConnectNow).Errorf("%s", errorIn(f).Message)
		}
		if err != nil && first {
			return p.signInStranded(ctx, err)
		}
		if err != nil {
			return err
		}
		_ = p.backend.conn.SetDeadline(time.Now().Add(startupTime)) // it is there, and the client may be slow
		switch {
		case f.kind() == kindError:
			p.wire.Send(f)
			return cmp.Or(p.flush(), io.EOF)
		case f.kind() == kindAuthentication && authenticationKind(f) != pgproto3.AuthTypeOk:
			challenged = true
			err = p.relayChallenge(f)
		case f.kind() == kindAuthentication && !challenged:
			err = p.admitUnchallenged(f)
		default:
			err = p.noteGreeting(f)
			p.wire.Send(f)
		}
		if err != nil {
			return err
		}
		if f.kind() == kindReady {
			return p.flush()
		}
	}
}

func errorIn(f frame) (e pgproto3.ErrorResponse) {
	_ = e.Decode(f.body()) // one that is malformed has no code
	return e
}

func authenticationKind(f frame) uint32 { return binary.BigEndian.Uint32(f.body()) }

func (p *proxy) noteGreeting(f frame) error {
	if f.kind() == kindParameterStatus {
		p.greeting = append(p.greeting, f)
	}
	if f.kind() != kindBackendKey {
		return nil
	}
	err := p.backend.key.Decode(f.body())
	p.server.identify(p.session, p.backend.key, func(ctx context.Context) { p.backend.cancel(ctx, p.postgres) })
	return err
}

// admitUnchallenged decides on a client that PostgreSQL has let in for where it comes from, which is where asapd does.
func (p *proxy) admitUnchallenged(ok frame) error {
	_, overTCP := p.backend.conn.RemoteAddr().(*net.TCPAddr)
	if p.server.Password != "" {
		if err := p.authenticate(p.server.Password); err != nil {
			return err
		}
	} else if !overTCP || !p.isOnLoopback() {
		return invalidAuthorization.Errorf("PostgreSQL asks for no password, since it trusts asapd's machine or user, which this client may not share; " +
			"have it ask for one, or start asapd with --pg-password-file")
	}
	p.wire.Send(ok)
	return nil
}

const scramMechanism = "SCRAM-SHA-256"

func (p *proxy) relayChallenge(challenge frame) error {
	var message pgproto3.BackendMessage = challenge
	kind := authenticationKind(challenge)
	switch kind {
	case pgproto3.AuthTypeSASLFinal:
		p.wire.Send(challenge)
		return nil
	case pgproto3.AuthTypeCleartextPassword:
		if !p.isEncrypted() && !p.isOnLoopback() {
			return invalidAuthorization.Errorf("PostgreSQL asks for the password itself, and this connection is not encrypted; give asapd --pg-tls-cert")
		}
	case pgproto3.AuthTypeSASL:
		var offer pgproto3.AuthenticationSASL
		if err := offer.Decode(challenge.body()); err != nil {
			return err
		}
		if slices.Contains(offer.AuthMechanisms, scramMechanism+"-PLUS") && p.isEncrypted() {
			return p.proveForClient()
		}
		offer.AuthMechanisms = slices.DeleteFunc(offer.AuthMechanisms, func(name string) bool { return strings.HasSuffix(name, "-PLUS") })
		message = &offer
	}
	reply, err := p.exchange(message, kind)
	if err != nil {
		return err
	}
	return p.backend.send(reply)
}

// proveForClient asks the client for its password, and runs SCRAM with that. With TLS on both sides
// SCRAM cannot be passed on: it is made to notice that the two channels are not one.
func (p *proxy) proveForClient() error {
	reply, err := p.exchange(&pgproto3.AuthenticationCleartextPassword{}, pgproto3.AuthTypeCleartextPassword)
	if err != nil {
		return err
	}
	password, ok := reply.(*pgproto3.PasswordMessage)
	if !ok {
		return protocolViolation.Errorf("a password is expected")
	}
	client, err := scramClient(password.Password)
	if err != nil {
		return err
	}
	return p.proveBy(client.NewConversation())
}

func (p *proxy) proveBy(conversation *scram.ClientConversation) error {
	const authenticationHeader = 4
	first, err := conversation.Step("")
	var next pgproto3.FrontendMessage = &pgproto3.SASLInitialResponse{AuthMechanism: scramMechanism, Data: []byte(first)}
	for err == nil && !conversation.Done() {
		if err := p.backend.send(next); err != nil {
			return err
		}
		f, failure := p.backend.receive()
		if failure != nil {
			return failure
		}
		if f.kind() != kindAuthentication {
			p.wire.Send(f)
			return cmp.Or(p.flush(), io.EOF)
		}
		var reply string
		reply, err = conversation.Step(string(f.body()[authenticationHeader:]))
		next = &pgproto3.SASLResponse{Data: []byte(reply)}
	}
	if err != nil {
		return invalidAuthorization.Errorf("PostgreSQL has not proved that it knows the password: %v", err)
	}
	return nil
}
