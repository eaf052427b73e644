// Package realclickhouse starts a real ClickHouse on loopback for the tests that compare with it: the
// one that chdb embeds, behind a small HTTP front, since chdb has no server of its own.
package realclickhouse

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/asapd/asapd/workload"
)

//go:embed front.js
var front []byte

// Password is the one that the server asks for.
const Password = "s3cr3t/pw"

// Server is a running ClickHouse.
type Server struct {
	DSN workload.DSN
	// Files is the folder whose files its tables may read.
	Files string
	// Away makes the server at the DSN hang up on every request.
	Away atomic.Bool
	// Cut makes it hang up after a long answer, without saying that the answer is whole.
	Cut atomic.Bool

	t    testing.TB
	dir  string
	stop func()

	mu      sync.Mutex
	front   string
	queries []string
	bytes   int
}

// Start starts a server that ends with the test. Its time zone is not UTC, so that depending on one shows.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{Files: t.TempDir(), t: t, dir: t.TempDir()}
	s.start()
	recorder := httptest.NewServer(http.HandlerFunc(s.record))
	t.Cleanup(recorder.Close)
	s.DSN = workload.DSN("http://reader:" + strings.ReplaceAll(Password, "/", "%2F") + "@" + recorder.Listener.Addr().String() + "/test")
	// The default database of chdb is of a kind that a server does not have.
	if status, answer, err := s.post(t.Context(), "", []byte("CREATE DATABASE test ENGINE = Atomic")); err != nil || status != http.StatusOK {
		t.Fatalf("%s %v", answer, err)
	}
	return s
}

func (s *Server) start() {
	s.t.Helper()
	chdb := os.Getenv("ASAPD_CHDB")
	if chdb == "" {
		s.t.Fatal("set ASAPD_CHDB; `. .ci/tools` installs the programs and sets it")
	}
	cmd := exec.CommandContext(s.t.Context(), "node", filepath.Join(s.dir, "front.js"), chdb, filepath.Join(s.dir, "data"))
	cmd.Dir = s.Files
	cmd.Env = append(os.Environ(), "TZ=Asia/Kathmandu")
	cmd.Stderr = os.Stderr
	in, errIn := cmd.StdinPipe() // which closes if the test's process dies
	out, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, os.WriteFile(cmd.Args[1], front, 0o600), cmd.Start()); err != nil {
		s.t.Fatal(err)
	}
	s.stop = sync.OnceFunc(func() {
		_ = in.Close()
		_ = cmd.Wait() // it is killed
	})
	s.t.Cleanup(s.stop)
	port, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		s.t.Fatal("the front does not start: ", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.front = "http://127.0.0.1:" + strings.TrimSpace(port)
}

// Restrict gives the user row policies or grants, which are written as in users.xml. An embedded
// ClickHouse takes them only from there, so it is started again over the same data.
func (s *Server) Restrict(user string) {
	s.t.Helper()
	s.stop()
	config := "<clickhouse><users_config>config.xml</users_config><profiles><default/></profiles><users><default><password/>" +
		"<profile>default</profile>" + user + "</default></users></clickhouse>"
	if err := os.WriteFile(filepath.Join(s.Files, "config.xml"), []byte(config), 0o600); err != nil {
		s.t.Fatal(err)
	}
	s.start()
}

func (s *Server) post(ctx context.Context, parameters string, query []byte) (status int, answer []byte, err error) {
	s.mu.Lock()
	address := s.front
	s.mu.Unlock()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address+"/?"+parameters, bytes.NewReader(query))
	if err != nil {
		return 0, nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

func (s *Server) record(w http.ResponseWriter, r *http.Request) {
	if _, password, _ := r.BasicAuth(); password != Password {
		http.Error(w, "Code: 516. DB::Exception: reader: Authentication failed. (AUTHENTICATION_FAILED)", http.StatusForbidden)
		return
	}
	query, errQuery := io.ReadAll(r.Body)
	status, answer, err := s.post(r.Context(), r.URL.RawQuery, query)
	if s.Away.Load() || errors.Join(errQuery, err) != nil {
		panic(http.ErrAbortHandler)
	}
	s.mu.Lock()
	s.queries, s.bytes = append(s.queries, string(query)), s.bytes+len(answer)
	s.mu.Unlock()
	w.WriteHeader(status)
	_, _ = w.Write(answer) // the client has gone
	if s.Cut.Load() && len(answer) > 10_000 {
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
}

// Traffic returns the queries that came to the DSN since it was last called, and the bytes of their answers.
func (s *Server) Traffic() (queries []string, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queries, bytes, s.queries, s.bytes = s.queries, s.bytes, nil, 0
	return queries, bytes
}

// Try runs a statement, and returns its rows as tab-separated text.
func (s *Server) Try(statement string) (string, error) { return s.TryWith("", statement) }

// TryWith is Try in a session with some settings, which are written as in a URL.
func (s *Server) TryWith(settings, statement string) (string, error) {
	status, answer, err := s.post(s.t.Context(), "database=test&"+settings, []byte(statement))
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%.1500s", answer)
	}
	return string(answer), err
}

// Run is Try for statements that must succeed. It returns the last one's rows.
func (s *Server) Run(statements ...string) (rows string) {
	s.t.Helper()
	for _, statement := range statements {
		var err error
		if rows, err = s.Try(statement); err != nil {
			s.t.Fatalf("%.1500s\n%v", statement, err)
		}
	}
	return rows
}
