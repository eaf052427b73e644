package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/workload"
)

// What asapd takes of a server for its own reading.
const (
	maxConnections = 4
	// patience is how long a server has to show that it is there, and a connection to come free.
	patience = 10 * time.Second
	// statementTimeout holds unless the DSN has one.
	statementTimeout = "2min"
	// connectionLifetime bounds how long a change of the role's own settings goes unseen.
	connectionLifetime = 5 * time.Minute
)

// readingSettings make what asapd reads independent of the role's defaults. With row_security off,
// a read that a policy would filter fails instead. PostgreSQL takes a bucket of time to have as many values as
// the time, and would sort a whole table to group by it.
const readingSettings = `SET search_path = pg_catalog; SET TimeZone = 'UTC'; SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres;
	SET extra_float_digits = 3; SET standard_conforming_strings = on; SET transform_null_equals = off; SET row_security = off;
	SET lock_timeout = '10s'; SET jit = off; SET enable_sort = off; SET max_parallel_workers_per_gather = 0`

// Server is one database of a PostgreSQL, as the role of a DSN sees it. It is safe for concurrent use.
type Server struct {
	config *pgconn.Config
	pool   *pgxpool.Pool
	asking chan struct{} // has an item for each connection that [Server.Ask] has open

	away atomic.Bool

	mu        sync.Mutex
	identity  Identity
	overloads overloads
}

// Identity is what decides which tables a session's names stand for, and which of their rows it sees.
type Identity struct {
	Role string
	// Schemas is the search path in effect, as PostgreSQL writes current_schemas(true).
	Schemas string
}

// Open checks a DSN, and connects only when it has to. The connections end with the context.
func Open(ctx context.Context, dsn workload.DSN) (*Server, error) {
	config, err := pgxpool.ParseConfig(string(dsn))
	if err != nil { // its message may quote a password
		return nil, errors.New("the DSN of PostgreSQL cannot be read: write postgres://USER:PASSWORD@HOST:5432/DATABASE, and check the files that it names")
	}
	own := config.ConnConfig
	own.Database = cmp.Or(own.Database, own.User)
	own.ConnectTimeout = cmp.Or(own.ConnectTimeout, patience)
	own.RuntimeParams["application_name"] = cmp.Or(own.RuntimeParams["application_name"], "asapd")
	own.RuntimeParams["statement_timeout"] = cmp.Or(own.RuntimeParams["statement_timeout"], statementTimeout)
	own.RuntimeParams["default_transaction_read_only"] = "on"
	own.RuntimeParams["client_encoding"] = "UTF8"
	own.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	s := &Server{config: own.Config.Copy(), asking: make(chan struct{}, maxConnections)}
	config.MaxConns = maxConnections
	config.MaxConnLifetime = connectionLifetime
	config.AfterConnect = s.prepareConnection
	s.pool, err = pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, s.pool.Close)
	return s, nil
}

func (s *Server) prepareConnection(ctx context.Context, conn *pgx.Conn) error {
	var id Identity
	err := conn.QueryRow(ctx, "SELECT current_user, pg_catalog.current_schemas(true)::pg_catalog.text").Scan(&id.Role, &id.Schemas)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.identity = id
	s.mu.Unlock()
	_, err = conn.Exec(ctx, readingSettings)
	return err
}

// Identity returns that of asapd's own sessions. It is empty until one has been opened.
func (s *Server) Identity() Identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.identity
}

// Address returns where the server is, without credentials.
func (s *Server) Address() string {
	return net.JoinHostPort(s.config.Host, strconv.Itoa(int(s.config.Port)))
}

// Reach returns the reason why the server cannot be used now, if there is one.
func (s *Server) Reach(ctx context.Context) error {
	return s.with(ctx, func(conn *pgx.Conn) error {
		soon, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return conn.Ping(soon)
	})
}

// IsAway reports whether the last attempt to use the server found it unreachable.
func (s *Server) IsAway() bool { return s.away.Load() }

// with runs some work on one of the connections.
func (s *Server) with(ctx context.Context, work func(*pgx.Conn) error) error {
	soon, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := s.pool.Acquire(soon)
	if err != nil {
		return s.explain(ctx, err)
	}
	defer conn.Release()
	err = work(conn.Conn())
	if err != nil && conn.Conn().IsClosed() {
		s.pool.Reset() // the others are likely to have ended with it
	}
	return s.explain(ctx, err)
}

// explain gives an error the code that says whether the server is away.
func (s *Server) explain(ctx context.Context, err error) error {
	code := string(sqlstate.Of(err, ""))
	switch {
	case err == nil:
		s.away.Store(false)
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case code == "" || strings.HasPrefix(code, "57P"): // it is shutting down, or starting
		s.away.Store(true)
		return remote.Unreachable.Errorf("PostgreSQL at %s cannot be reached: %v", s.Address(), err)
	}
	return fmt.Errorf("PostgreSQL at %s: %w", s.Address(), err)
}
