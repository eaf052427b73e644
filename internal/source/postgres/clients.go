package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/asapd/asapd/internal/source/remote"
)

// What it takes to let other clients through to the server.

// Account is what the DSN signs in with.
type Account struct {
	User, Database, Password string
	// Open says that the account proves nothing that any program on this machine could not: it
	// has no password or certificate, and does not come by a socket, where its user is known.
	Open bool
}

// Account returns that of the DSN.
func (s *Server) Account() Account {
	c := s.config
	network, _ := pgconn.NetworkAddress(c.Host, c.Port)
	certified := c.TLSConfig != nil && len(c.TLSConfig.Certificates) > 0
	return Account{User: c.User, Database: c.Database, Password: c.Password, Open: c.Password == "" && !certified && network == "tcp"}
}

// Dial opens a connection for a client to sign in on. It is as secure as the DSN asks, and carries none of its credentials.
func (s *Server) Dial(ctx context.Context) (net.Conn, error) {
	first := &pgconn.FallbackConfig{Host: s.config.Host, Port: s.config.Port, TLSConfig: s.config.TLSConfig}
	var failure error
	for _, target := range slices.Insert(slices.Clone(s.config.Fallbacks), 0, first) {
		conn, err := s.dial(ctx, target)
		if err == nil {
			return conn, nil
		}
		failure = err
	}
	return nil, remote.Unreachable.Errorf("PostgreSQL at %s cannot be reached: %v", s.Address(), failure)
}

func (s *Server) dial(ctx context.Context, target *pgconn.FallbackConfig) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.ConnectTimeout)
	defer cancel()
	network, address := pgconn.NetworkAddress(target.Host, target.Port)
	conn, err := s.config.DialFunc(ctx, network, address)
	if err != nil || target.TLSConfig == nil {
		return conn, err
	}
	secure, err := s.secure(ctx, conn, target.TLSConfig)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return secure, nil
}

func (s *Server) secure(ctx context.Context, conn net.Conn, config *tls.Config) (net.Conn, error) {
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	request, err := new(pgproto3.SSLRequest).Encode(nil)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	var reply [1]byte
	if _, err := io.ReadFull(conn, reply[:]); err != nil {
		return nil, err
	}
	if reply[0] != 'S' {
		return nil, errors.New("it does not offer TLS")
	}
	anonymous := config.Clone()
	anonymous.Certificates = nil
	anonymous.GetClientCertificate = nil
	secure := tls.Client(conn, anonymous)
	return secure, secure.HandshakeContext(ctx)
}
