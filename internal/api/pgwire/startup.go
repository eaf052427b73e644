package pgwire

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/text/secure/precis"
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

func (c *session) exchange(ask pgproto3.BackendMessage, kind uint32) (pgproto3.FrontendMessage, error) {
	c.wire.Send(ask)
	if err := c.flush(); err != nil {
		return nil, err
	}
	if err := c.wire.SetAuthType(kind); err != nil {
		return nil, err
	}
	return c.receive()
}

// authenticate is SCRAM-SHA-256 (RFC 5802 and 7677) without channel binding.
func (c *session) authenticate() error {
	const mechanism, iterations = "SCRAM-SHA-256", 4096
	refused, encode := invalidPassword.Errorf("password authentication failed for user %.100q", c.user), base64.StdEncoding.EncodeToString
	message, err := c.exchange(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{mechanism}}, pgproto3.AuthTypeSASL)
	if err != nil {
		return err
	}
	first, ok := message.(*pgproto3.SASLInitialResponse)
	if !ok || first.AuthMechanism != mechanism {
		return refused
	}
	binding, bare, _ := strings.Cut(string(first.Data), ",,")
	_, nonce, ok := strings.Cut(bare, ",r=")
	if !ok || binding != "n" && binding != "y" {
		return refused
	}
	nonce, _, _ = strings.Cut(nonce, ",")
	nonce, salt := nonce+rand.Text(), []byte(rand.Text())
	challenge := "r=" + nonce + ",s=" + encode(salt) + ",i=4096"
	if message, err = c.exchange(&pgproto3.AuthenticationSASLContinue{Data: []byte(challenge)}, pgproto3.AuthTypeSASLContinue); err != nil {
		return err
	}
	final, ok := message.(*pgproto3.SASLResponse)
	if !ok {
		return refused
	}
	password, err := precis.OpaqueString.String(c.server.Password)
	if err != nil { // clients then use it as it is, too
		password = c.server.Password
	}
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	if err != nil {
		return err
	}
	unproved := "c=" + encode([]byte(binding+",,")) + ",r=" + nonce
	transcript, proof := bare+","+challenge+","+unproved, sign(salted, "Client Key")
	stored := sha256.Sum256(proof)
	subtle.XORBytes(proof, proof, sign(stored[:], transcript))
	if !hmac.Equal(final.Data, []byte(unproved+",p="+encode(proof))) {
		return refused
	}
	c.wire.Send(&pgproto3.AuthenticationSASLFinal{Data: []byte("v=" + encode(sign(sign(salted, "Server Key"), transcript)))})
	return nil
}

func sign(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}
