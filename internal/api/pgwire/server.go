package pgwire

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/asapd/asapd/internal/server/tables"
)

// The limits of the server.
const (
	maxConnections = 256
	maxMessage     = 2 << 20 // bytes
	maxNamed       = 1024    // prepared statements of one connection, and portals
	startupTime    = 30 * time.Second
	stallTime      = 5 * time.Minute // for a client to take what is sent
	drainTime      = 25 * time.Second
)

// Server is one listener's settings and connections.
type Server struct {
	Service  *tables.Service
	Password string      // of every user; if empty, none is asked for
	TLS      *tls.Config // if set, it is required
	Log      *slog.Logger

	mu       sync.Mutex
	sessions map[uint32]*session
	lastID   uint32
	openings openings
}

// Listen opens an address. It must be on loopback, unless a password or a PostgreSQL decides who gets in.
func (s *Server) Listen(ctx context.Context, address string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if s.Password == "" && s.Service.Postgres() == nil && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("%s is not on loopback, so it needs a password: give --pg-password-file", address)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", resolved.String())
}

// Serve answers connections until the context ends. Statements in flight then get some time to finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var running sync.WaitGroup
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil { // out of descriptors, which passes
			s.Log.Warn("a PostgreSQL connection is not accepted", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		running.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(work, func() { _ = conn.Close() })()
			defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
			newSession(s, conn).run(work)
		})
	}
	defer time.AfterFunc(drainTime, abandon).Stop()
	running.Wait()
}

func (s *Server) admit(c *session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions == nil {
		s.sessions = map[uint32]*session{}
	}
	if len(s.sessions) >= maxConnections {
		return false
	}
	s.lastID++
	c.id, s.sessions[s.lastID] = s.lastID, c
	return true
}

func (s *Server) dismiss(c *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, c.id)
}

// identify records the key with which a session's client cancels, and what else has to be done then, or nil.
func (s *Server) identify(c *session, key pgproto3.BackendKeyData, cancelElsewhere func(context.Context)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.key = key
	c.cancelElsewhere = cancelElsewhere
}

func (s *Server) cancel(ctx context.Context, request *pgproto3.CancelRequest) {
	c := s.sessionWith(request)
	if c == nil {
		return
	}
	if cancel := c.cancel.Load(); cancel != nil {
		(*cancel)(errCanceled)
	}
	if c.cancelElsewhere != nil {
		c.cancelElsewhere(ctx)
	}
}

func (s *Server) sessionWith(request *pgproto3.CancelRequest) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.sessions {
		if c.key.ProcessID == request.ProcessID && len(c.key.SecretKey) > 0 && subtle.ConstantTimeCompare(request.SecretKey, c.key.SecretKey) == 1 {
			return c
		}
	}
	return nil
}
