package pgwire

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

// start takes a connection up to its first query. io.EOF means that it has nothing more to say.
func (c *session) start(ctx context.Context) error {
	secure := false
	for range 3 { // GSS, TLS and the start itself
		message, err := c.wire.ReceiveStartupMessage()
		if err != nil {
			return protocolViolation.Errorf("the startup message is not valid: %v", err)
		}
		switch m := message.(type) {
		case *pgproto3.CancelRequest:
			c.server.cancel(ctx, m)
			return io.EOF
		case *pgproto3.StartupMessage:
			if c.server.TLS != nil && !secure {
				return invalidAuthorization.Errorf("this server requires TLS")
			}
			return c.greet(ctx, m)
		}
		_, asksTLS := message.(*pgproto3.SSLRequest)
		if !asksTLS || secure || c.server.TLS == nil {
			_, err = io.WriteString(c.conn, "N")
		} else if _, err = io.WriteString(c.conn, "S"); err == nil {
			secure = true
			c.use(tls.Server(c.conn, c.server.TLS)) // which drops whatever was sent ahead in the clear
		}
		if err != nil {
			return err
		}
	}
	return protocolViolation.Errorf("there is no startup message")
}

func (c *session) greet(ctx context.Context, m *pgproto3.StartupMessage) error {
	options := slices.DeleteFunc(slices.Sorted(maps.Keys(m.Parameters)), func(name string) bool { return !strings.HasPrefix(name, "_pq_.") })
	if m.ProtocolVersion != pgproto3.ProtocolVersion30 || len(options) > 0 {
		c.wire.Send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: options})
	}
	c.user = m.Parameters["user"]
	if c.server.isForPostgres(m.Parameters) {
		return c.signIn(ctx, m.Parameters)
	}
	if c.server.Password != "" {
		if err := c.authenticate(c.server.Password); err != nil {
			return err
		}
	} else if !c.isOnLoopback() {
		return invalidAuthorization.Errorf("asapd's own tables are served to other machines only with --pg-password-file")
	}
	if err := c.settings.start(m.Parameters); err != nil {
		return err
	}
	c.initial = maps.Clone(c.settings)
	c.resetSettings()
	if !c.server.admit(c) {
		return errTooMany
	}
	c.wire.Send(&pgproto3.AuthenticationOk{})
	c.reportSettings()
	c.sendOwnKey()
	return c.ready()
}

var errTooMany = tooManyConnections.Errorf("asapd already has %d connections, which is its limit", maxConnections)

func (c *session) sendOwnKey() {
	key := pgproto3.BackendKeyData{ProcessID: c.id, SecretKey: make([]byte, 4)}
	_, _ = rand.Read(key.SecretKey) // it never fails
	c.server.identify(c, key, nil)
	c.wire.Send(&key)
}

func (c *session) exchange(challenge pgproto3.BackendMessage, kind uint32) (pgproto3.FrontendMessage, error) {
	c.wire.Send(challenge)
	if err := c.flush(); err != nil {
		return nil, err
	}
	if err := c.wire.SetAuthType(kind); err != nil {
		return nil, err
	}
	return c.receive()
}
