// Package realpostgres starts a real PostgreSQL on loopback, for the tests and benchmarks that compare with it.
package realpostgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// Superuser is let in without a password. Every other role has to prove one.
const Superuser = "u"

const authentication = "host all " + Superuser + " 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\nlocal all all trust\n"

// Server is one in the C collation and UTC.
type Server struct {
	Port int
	// Dir has its data, its log and its socket.
	Dir      string
	settings []string
}

// Program returns the path of one of PostgreSQL's programs.
func Program(name string) (string, error) {
	bin := os.Getenv("ASAPD_POSTGRES_BIN")
	if bin == "" {
		return "", errors.New("set ASAPD_POSTGRES_BIN to the folder with initdb and psql")
	}
	return filepath.Join(bin, name), nil
}

// Launch starts a server with some settings, each written name=value. The caller removes it.
func Launch(settings ...string) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{Port: listener.Addr().(*net.TCPAddr).Port, settings: settings}
	if err := listener.Close(); err != nil {
		return nil, err
	}
	s.Dir, err = os.MkdirTemp("", "asapd-postgres") // another user cannot enter a test's own folder
	if err != nil {
		return nil, err
	}
	err = s.give(s.Dir)
	if err == nil {
		err = s.control("initdb", "-o", "-U "+Superuser+" -A trust --locale=C -E UTF8 -N")
	}
	if err == nil {
		err = s.Write("pg_hba.conf", []byte(authentication))
	}
	if err == nil {
		err = s.Resume()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.Dir))
	}
	return s, nil
}

// Start is Launch for a server that ends with a test.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	s, err := Launch(append(settings, "jit=off")...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Remove)
	return s
}

// give hands a file to the user that the server runs as, which is never root.
func (s *Server) give(path string) error {
	if os.Getuid() != 0 {
		return nil
	}
	return exec.Command("chown", "nobody", path).Run()
}

// Write puts a file into the data directory.
func (s *Server) Write(name string, data []byte) error {
	path := filepath.Join(s.Dir, "data", name)
	return errors.Join(os.WriteFile(path, data, 0o600), s.give(path))
}

func (s *Server) control(args ...string) error {
	program, err := Program("pg_ctl")
	if err != nil {
		return err
	}
	line := slices.Concat([]string{program, "-D", filepath.Join(s.Dir, "data")}, args)
	if os.Getuid() == 0 {
		line = slices.Concat([]string{"runuser", "-u", "nobody", "--"}, line)
	}
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir = s.Dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", line, err, out)
	}
	return nil
}

// Resume starts the server again, perhaps with more settings.
func (s *Server) Resume(settings ...string) error {
	s.settings = append(s.settings, settings...)
	all := slices.Concat([]string{"fsync=off", "timezone=Etc/UTC"}, s.settings)
	options := fmt.Sprintf("-h 127.0.0.1 -p %d -k %s -c %s", s.Port, s.Dir, strings.Join(all, " -c "))
	return s.control("start", "-w", "-l", filepath.Join(s.Dir, "log"), "-o", options)
}

// Stop shuts the server down, as its operator would.
func (s *Server) Stop() error { return s.control("stop", "-w", "-m", "fast") }

// Remove ends the server and deletes its files.
func (s *Server) Remove() {
	_ = s.control("stop", "-m", "immediate") // it may be stopped
	_ = os.RemoveAll(s.Dir)
}

// Log returns what the server has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.Dir, "log")) // there is one from its start
	return string(text)
}

// Address is where it listens.
func (s *Server) Address() string { return fmt.Sprint("127.0.0.1:", s.Port) }

// URL returns the DSN of a user, written "name" or "name:password".
func (s *Server) URL(user string) string {
	return "postgres://" + user + "@" + s.Address() + "/postgres"
}

// Connect opens a connection of the superuser's that ends with a test.
func (s *Server) Connect(t testing.TB) *pgconn.PgConn {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), s.URL(Superuser))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}
