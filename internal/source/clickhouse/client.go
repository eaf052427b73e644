package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	ch "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/source/clickhouse/chsql"
	"github.com/asapd/asapd/internal/source/remote"
	"github.com/asapd/asapd/workload"
)

const (
	refused sqlstate.Code = "58000" // system_error
	denied  sqlstate.Code = "42501" // insufficient_privilege
)

// settings are those with which a profile could make an answer partial, old or different. Each has
// its default, which even a read-only user may ask for.
var settings = ch.Settings{
	"read_overflow_mode": "throw", "read_overflow_mode_leaf": "throw", "group_by_overflow_mode": "throw", "sort_overflow_mode": "throw",
	"result_overflow_mode": "throw", "timeout_overflow_mode": "throw", "timeout_overflow_mode_leaf": "throw", "set_overflow_mode": "throw",
	"distinct_overflow_mode": "throw", "join_overflow_mode": "throw", "transfer_overflow_mode": "throw", // within a view
	"extremes":                0, // the native client takes them for two more rows
	"skip_unavailable_shards": 0, "use_query_cache": 0, "limit": 0, "offset": 0, "transform_null_in": 0,
	"aggregate_functions_null_for_empty": 0, "empty_result_for_aggregation_by_empty_set": 0, "empty_result_for_aggregation_by_constant_keys_on_empty_set": 1,
}

// Settings returns the clause that gives a statement of a script the settings that a source's queries have.
func Settings() string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		value := settings[name]
		if text, ok := value.(string); ok {
			value = chsql.Text(text)
		}
		list = append(list, fmt.Sprint(name, " = ", value))
	}
	return "SETTINGS " + strings.Join(list, ", ")
}

// Source is a declared table's way to its server. It is safe for concurrent use.
type Source struct {
	Declared workload.Table

	conn    driver.Conn
	address string
	secrets []string
}

// Open checks a table's DSN, and connects only when it has to. The connections end with the context.
func Open(ctx context.Context, declared workload.Table) (*Source, error) {
	options, err := parse(string(declared.ClickHouse))
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", declared.Name, err)
	}
	password := options.Auth.Password
	s := &Source{Declared: declared, address: strings.Join(options.Addr, ",")}
	if password != "" {
		s.secrets = []string{password, url.QueryEscape(password), strings.TrimPrefix(url.UserPassword("", password).String(), ":")}
	}
	if s.conn, err = ch.Open(options); err != nil {
		return nil, s.explain(ctx, err)
	}
	context.AfterFunc(ctx, func() { _ = s.conn.Close() }) // nobody is left to tell
	return s, nil
}

// parse repeats nothing of a DSN that it refuses: where that is malformed, any part may be the password.
func parse(dsn string) (*ch.Options, error) {
	const form = "write clickhouse://USER:PASSWORD@HOST:PORT/DATABASE, or http:// or https:// for the HTTP port, and percent-encode the password"
	scheme, rest, _ := strings.Cut(dsn, "://")
	_, query, _ := strings.Cut(rest, "?")
	if given, _ := url.ParseQuery(query); scheme == "https" && !given.Has("secure") { // the client wants to be told twice
		dsn += map[bool]string{false: "?", true: "&"}[strings.Contains(rest, "?")] + "secure=true"
	}
	options, err := ch.ParseDSN(dsn)
	port := map[string]string{"clickhouse": "9000", "tcp": "9000", "http": "8123", "https": "8443"}[scheme]
	if end := strings.IndexAny(rest, "/?#"); err != nil || port == "" || end >= 0 && strings.Contains(rest[end:], "@") {
		return nil, errors.New("its DSN or one of its options is not valid: " + form)
	}
	if options.TLS != nil && options.Protocol == ch.Native {
		port = "9440"
	}
	for i, address := range options.Addr {
		if _, _, err := net.SplitHostPort(address); err != nil {
			options.Addr[i] = address + ":" + port
		}
	}
	maps.Copy(options.Settings, settings)
	options.Debug = false //nolint:staticcheck // a DSN can still set it, and it prints to standard output
	options.DialTimeout, options.MaxOpenConns = cmp.Or(options.DialTimeout, 10*time.Second), cmp.Or(options.MaxOpenConns, 64)
	return options, nil
}

// errThrown says that a query met a row for which ClickHouse's value would not be PostgreSQL's.
var errThrown = errors.New("ClickHouse cannot compute it")

// unknownSetting finds the setting that a server does not have, or that the client cannot send to one so old.
var unknownSetting = regexp.MustCompile(`Unknown setting '?(\w+)|[Ss]etting (\w+) (?:is neither a builtin|has unsupported data type)`)

// tooOld reports whether an error's text is about one of the settings that every query has.
func tooOld(text string) bool {
	found := unknownSetting.FindStringSubmatch(text)
	return found != nil && (settings[found[1]+found[2]] != nil || found[1]+found[2] == "client_protocol_version")
}

// explain names the table and the server, and keeps nothing of the client's error but its text without the password.
func (s *Source) explain(ctx context.Context, err error) error {
	const thrownByQuery, accessDenied = 395, 497
	if ctx.Err() != nil {
		return ctx.Err()
	}
	code, what, text := remote.Unreachable, "cannot be reached", err.Error()
	if request := (*url.Error)(nil); errors.As(err, &request) {
		text = request.Err.Error()
	}
	if exception := (*ch.Exception)(nil); errors.As(err, &exception) {
		code, what, text = refused, fmt.Sprint("answers with error ", exception.Code), exception.Message
		if exception.Code == thrownByQuery && strings.Contains(text, chsql.Thrown) {
			return errThrown
		}
		if exception.Code == accessDenied {
			code = denied
		}
	}
	if tooOld(text) {
		code, what, text = refused, "is too old", "asapd needs version 24 or later"
	}
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return code.Errorf("table %s: ClickHouse at %s %s: %.600s", s.Declared.Name, s.address, what, strings.TrimSpace(text))
}

// cursor is the rows of a query that is under way.
type cursor struct {
	source *Source
	ctx    context.Context //nolint:containedctx // it lasts as long as the query
	rows   driver.Rows
	cancel func()
}

func (s *Source) query(ctx context.Context, text string) (*cursor, error) {
	// The client would send a deadline as a setting, which a read-only user may not change.
	endless, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	c := &cursor{source: s, ctx: ctx, cancel: func() { stop(); cancel() }}
	var err error
	if c.rows, err = s.conn.Query(endless, text); err != nil {
		c.cancel()
		return nil, s.explain(ctx, err)
	}
	return c, nil
}

// next reads a row into some pointers, and reports whether there was one.
func (c *cursor) next(into ...any) (more bool, err error) {
	if more = c.rows.Next(); more {
		err = c.rows.Scan(into...)
	} else {
		err = cmp.Or(c.rows.Err(), c.ctx.Err())
	}
	if err != nil {
		return false, c.source.explain(c.ctx, err)
	}
	return more, nil
}

func (c *cursor) close() {
	c.cancel()
	_ = c.rows.Close() // next has told what went wrong with the rows that were wanted
}

// each reads every row of a query into the same pointers, and calls f after each.
func (s *Source) each(ctx context.Context, text string, f func(), into ...any) error {
	c, err := s.query(ctx, text)
	if err != nil {
		return err
	}
	defer c.close()
	for {
		if more, err := c.next(into...); !more {
			return err
		}
		f()
	}
}
