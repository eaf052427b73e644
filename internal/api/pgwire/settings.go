package pgwire

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// settings are a session's, by their names in lower case.
type settings map[string]string

// reported are the settings that a client is told without asking.
var reported = []string{
	"server_version", "server_encoding", "client_encoding", "DateStyle", "IntervalStyle", "TimeZone", "integer_datetimes",
	"standard_conforming_strings", "application_name", "is_superuser",
}

var on, off = []string{"on", "true", "yes", "1"}, []string{"off", "false", "no", "0"}

// plainLocales write numbers and times as the C locale does.
var plainLocales = []string{"C", "POSIX", "C.UTF-8", "en_US", "en_US.UTF-8"}

// fixed are the settings that answers depend on, and that cannot change: each one's value, then other ways to ask for the same.
var fixed = map[string][]string{
	"integer_datetimes": on, "is_superuser": off,
	"client_encoding": {"UTF8", "unicode", "SQL_ASCII"}, // the last asks for the server's bytes as they are
	"datestyle":       {"ISO, MDY", "ISO", "MDY", "MDY, ISO", "ISO, US", "US"}, "intervalstyle": {"postgres"}, "timezone_abbreviations": {"Default"},
	"search_path":           {`"$user", public`, "public", "public, pg_catalog", "pg_catalog, public"},
	"transaction_isolation": {"read committed", "read uncommitted"}, "default_transaction_isolation": {"read committed", "read uncommitted"},
	"transaction_read_only": on, "role": {"none"},
	"standard_conforming_strings": on, "array_nulls": on, "transform_null_equals": off, "quote_all_identifiers": off,
	"lc_numeric": plainLocales, "lc_time": plainLocales,
}

func init() {
	for name, value := range pgcatalog.Settings {
		fixed[name] = []string{value}
	}
}

// harmless matches PostgreSQL's settings that no answer of asapd depends on, and an application's own, which have a dot.
var harmless = regexp.MustCompile(`^(.+\..+|(enable|debug|log|trace|track|vacuum|tcp|gin|parallel|max_parallel|min_parallel|maintenance|effective|temp)_.+|` +
	`(geqo|jit|xml).*|.+_(cost|timeout|collapse_limit)|application_name|backslash_quote|bytea_output|check_function_bodies|` +
	`client_connection_check_interval|client_min_messages|constraint_exclusion|cursor_tuple_fraction|default_statistics_target|` +
	`default_table_access_method|default_tablespace|default_text_search_config|(default_)?transaction_deferrable|default_transaction_read_only|` +
	`escape_string_warning|force_parallel_mode|hash_mem_multiplier|lc_messages|lc_monetary|password_encryption|plan_cache_mode|row_security|` +
	`ssl_renegotiation_limit|synchronize_seqscans|synchronous_commit|work_mem)$`)

// checked are the settings that take effect. Each function returns a value as it is shown.
var checked = map[string]func(value string) (string, error){
	"timezone":      zoneSetting,
	accuracySetting: checkAccuracy,
	"statement_timeout": func(value string) (string, error) {
		_, err := timeout(value)
		return value, err
	},
	"extra_float_digits": func(value string) (string, error) {
		if value != "1" && value != "2" && value != "3" {
			return "", sqlstate.FeatureNotSupported.Errorf("asapd writes every digit of a float, so extra_float_digits must be 1, 2 or 3")
		}
		return value, nil
	},
}

func defaults() settings {
	s := settings{
		"application_name": "", "extra_float_digits": "1", "statement_timeout": "0", "client_min_messages": "notice", "timezone": "UTC",
		accuracySetting: "", noticesSetting: "off", "jit": "off", "default_table_access_method": "heap",
	}
	for name, values := range fixed {
		s[name] = values[0]
	}
	return s
}

var punctuation = regexp.MustCompile(`[^[:alnum:]]`)

func sameValue(a, b string) bool {
	return strings.EqualFold(punctuation.ReplaceAllString(a, ""), punctuation.ReplaceAllString(b, ""))
}

// set refuses a setting that would have to change an answer and cannot.
func (s settings) set(name, value string) error {
	const most, longest = 200, 4096
	name = strings.ToLower(name)
	if _, known := s[name]; !known && len(s) >= most || len(name)+len(value) > longest {
		return sqlstate.ProgramLimitExceeded.Errorf("a connection may have %d settings of %d bytes", most, longest)
	}
	switch {
	case fixed[name] != nil:
		if !slices.ContainsFunc(fixed[name], func(same string) bool { return sameValue(same, value) }) {
			return sqlstate.FeatureNotSupported.Errorf("%s is always %s in asapd, and cannot be %.100q", name, fixed[name][0], value)
		}
	case checked[name] != nil:
		shown, err := checked[name](value)
		if err != nil {
			return sqlstate.Of(err, sqlstate.InvalidParameterValue).Errorf("invalid value for parameter %q: %v", name, err)
		}
		s[name] = shown
	case harmless.MatchString(name):
		s[name] = value
	default:
		return unknownSetting(name)
	}
	return nil
}

func unknownSetting(name string) error {
	return sqlstate.UndefinedObject.Errorf("unrecognized configuration parameter %.100q", name)
}

func (s settings) get(name string) (string, error) {
	value, ok := s[strings.ToLower(name)]
	if !ok {
		return "", unknownSetting(name)
	}
	return value, nil
}

// zone returns the session's time zone.
func (s settings) zone() *time.Location {
	zone, _ := pgtime.SessionZone(s["timezone"]) // it was checked when it was set
	return zone
}

// zoneSetting takes a zone's name, or a number of hours or an interval, which count east.
func zoneSetting(value string) (string, error) {
	span, isInterval := strings.CutPrefix(strings.ToLower(value), "interval")
	_, notNumber := strconv.ParseFloat(value, 64)
	if !isInterval && notNumber != nil {
		zone, err := pgtime.SessionZone(value)
		return zone.String(), err
	}
	east, err := pgtext.ParseInterval(strings.Trim(strings.TrimSuffix(strings.TrimSuffix(span, "tominute"), "hour"), " '"), "hour")
	if err != nil {
		return "", err
	}
	if east.Months != 0 || east.Days != 0 || max(east.Micros, -east.Micros) >= pgtime.Day {
		return "", errors.New("a time zone's offset must be less than a day")
	}
	offset := func(micros int64) string {
		return pgtext.FormatOffset(time.Unix(0, 0).In(time.FixedZone("", int(micros/pgtime.Second))))
	}
	return "<" + offset(east.Micros) + ">" + offset(-east.Micros), nil
}

func timeout(value string) (time.Duration, error) {
	if _, err := strconv.Atoi(value); err == nil {
		value += "ms"
	}
	return time.ParseDuration(strings.NewReplacer(" ", "", "min", "m").Replace(value))
}

// start applies the parameters of a startup message. Those in options come first, so that the others win.
func (s settings) start(parameters map[string]string) error {
	if err := s.setOptions(parameters["options"]); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if name == "user" || name == "database" || name == "options" || strings.HasPrefix(name, "_pq_.") {
			continue
		}
		if err := s.set(name, parameters[name]); err != nil {
			return err
		}
	}
	return nil
}

var (
	// option matches -c name=value or --name=value, in which a backslash keeps a space.
	option  = regexp.MustCompile(`^(?:-c\s*|--)([^\s=]+)=((?:\\.|[^\s\\])*)\s*`)
	escaped = regexp.MustCompile(`\\(.)`)
)

func (s settings) setOptions(options string) error {
	for rest := strings.TrimSpace(options); rest != ""; {
		m := option.FindStringSubmatch(rest)
		if m == nil {
			return sqlstate.SyntaxError.Errorf("options must be -c name=value or --name=value, not %.100q", rest)
		}
		if err := s.set(strings.ReplaceAll(m[1], "-", "_"), escaped.ReplaceAllString(m[2], "$1")); err != nil {
			return err
		}
		rest = rest[len(m[0]):]
	}
	return nil
}
