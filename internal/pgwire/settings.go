package pgwire

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/sqlstate"
)

// settings are a session's, by their names in lower case.
type settings map[string]string

// reported are the settings that a client is told without asking.
var reported = []string{
	"server_version", "server_encoding", "client_encoding", "DateStyle", "IntervalStyle", "TimeZone", "integer_datetimes",
	"standard_conforming_strings", "application_name", "is_superuser",
}

// fixed are the settings that answers depend on: each one's value, then other ways to ask for the same.
var fixed = map[string][]string{
	"server_version": {"15.0"}, "server_version_num": {"150000"}, "server_encoding": {"UTF8"}, "integer_datetimes": {"on"}, "is_superuser": {"off"},
	"client_encoding": {"UTF8", "UTF-8", "unicode"}, "datestyle": {"ISO, MDY", "ISO"}, "intervalstyle": {"postgres"},
	"timezone":                    {"UTC", "Etc/UTC", "GMT", "Z", "0", "+00:00", "local"},
	"standard_conforming_strings": {"on", "true"}, "search_path": {`"$user", public`, "$user, public", "public"},
	"transaction_isolation": {"read committed"}, "transaction_read_only": {"on", "true"}, "lc_collate": {"C"}, "max_identifier_length": {"63"},
}

func defaults() settings {
	s := settings{"application_name": "", "extra_float_digits": "1", "statement_timeout": "0", "client_min_messages": "notice"}
	for name, values := range fixed {
		s[name] = values[0]
	}
	return s
}

// set refuses what would have to change an answer, and remembers anything else.
func (s settings) set(name, value string) error {
	const most, longest = 200, 4096
	name = strings.ToLower(name)
	if same := fixed[name]; same != nil {
		if !slices.ContainsFunc(same, func(v string) bool {
			return strings.EqualFold(strings.ReplaceAll(v, " ", ""), strings.ReplaceAll(value, " ", ""))
		}) {
			return sqlstate.FeatureNotSupported.Errorf("%s is always %s in asapd", name, same[0])
		}
		return nil
	}
	if _, known := s[name]; !known && len(s) >= most || len(name)+len(value) > longest {
		return sqlstate.ProgramLimitExceeded.Errorf("a connection may have %d settings of %d bytes", most, longest)
	}
	if _, err := timeout(value); name == "statement_timeout" && err != nil {
		return sqlstate.InvalidParameterValue.Errorf("invalid value for parameter %q: %q", name, value)
	}
	s[name] = value
	return nil
}

func (s settings) get(name string) (string, error) {
	value, ok := s[strings.ToLower(name)]
	if !ok {
		return "", sqlstate.UndefinedObject.Errorf("unrecognized configuration parameter %.100q", name)
	}
	return value, nil
}

func timeout(value string) (time.Duration, error) {
	if _, err := strconv.Atoi(value); err == nil {
		value += "ms"
	}
	return time.ParseDuration(strings.NewReplacer(" ", "", "min", "m").Replace(value))
}
