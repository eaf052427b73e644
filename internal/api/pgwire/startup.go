package pgwire

import (
	"crypto/rand"
	"crypto/tls"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

// start takes a connection up to its first query. io.EOF means that it has nothing more to say.
func (c *session) start() error {
	secure := false
	for range 3 { // GSS, TLS and the start itself
		message, err := c.wire.ReceiveStartupMessage()
		if err != nil {
			return protocolViolation.Errorf("the startup message is not valid: %v", err)
		}
		switch m := message.(type) {
		case *pgproto3.CancelRequest:
			c.server.cancel(m.ProcessID, m.SecretKey)
			return io.EOF
		case *pgproto3.StartupMessage:
			if c.server.TLS != nil && !secure {
				return invalidAuthorization.Errorf("this server requires TLS")
			}
			return c.greet(m)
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

func (c *session) greet(m *pgproto3.StartupMessage) error {
	options := slices.DeleteFunc(slices.Sorted(maps.Keys(m.Parameters)), func(name string) bool { return !strings.HasPrefix(name, "_pq_.") })
	if m.ProtocolVersion != pgproto3.ProtocolVersion30 || len(options) > 0 {
		c.wire.Send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: options})
	}
	if c.user = m.Parameters["user"]; c.server.Password != "" {
		if err := c.authenticate(); err != nil {
			return err
		}
	}
	if err := c.settings.start(m.Parameters); err != nil {
		return err
	}
	c.initial = maps.Clone(c.settings)
	c.resetSettings()
	if _, _ = rand.Read(c.secret[:]); !c.server.admit(c) {
		return tooManyConnections.Errorf("asapd already has %d connections, which is its limit", maxConnections)
	}
	c.wire.Send(&pgproto3.AuthenticationOk{})
	c.reportSettings()
	c.wire.Send(&pgproto3.BackendKeyData{ProcessID: c.id, SecretKey: c.secret[:]})
	return c.ready()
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
