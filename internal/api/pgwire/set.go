package pgwire

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// settingName reads the name that some tokens start with.
func settingName(tokens []token) (name string, rest []token) {
	for len(tokens) > 0 && tokens[0].text != "=" && tokens[0].word() != "to" && !slices.Contains([]string{"timezone", "names", "role", "schema"}, name) {
		name += strings.ToLower(tokens[0].value())
		tokens = tokens[1:]
	}
	if len(tokens) > 0 && (tokens[0].text == "=" || tokens[0].word() == "to") {
		tokens = tokens[1:]
	}
	return cmp.Or(settingSynonyms[name], name), tokens
}

var settingSynonyms = map[string]string{"names": "client_encoding", "schema": "search_path", "transactionisolationlevel": "transaction_isolation"}

func (c *session) prepareSet(verb string, tokens []token) (*statement, error) {
	local := len(tokens) > 0 && tokens[0].word() == "local"
	if local || len(tokens) > 0 && tokens[0].word() == "session" {
		tokens = tokens[1:]
	}
	name, tokens := settingName(tokens)
	if name == "" || (verb == "set") != (len(tokens) > 0) {
		return nil, sqlstate.SyntaxError.Errorf("write SET name = value, or RESET name")
	}
	var written strings.Builder
	for _, t := range tokens {
		written.WriteString(t.value())
	}
	resets := verb == "reset" || tokens[0].word() == "default" || name == "timezone" && tokens[0].word() == "local"
	return command(strings.ToUpper(verb), func() error {
		if resets && name == "all" {
			c.resetSettings()
			return nil
		}
		value := written.String()
		if resets {
			value = c.initial[name]
		}
		return c.set(name, value, local)
	}), nil
}

// set changes a setting. A local change ends with the transaction.
func (c *session) set(name, value string, local bool) error {
	if c.away != nil && !strings.HasPrefix(name, "asapd.") && name != "application_name" && name != "extra_float_digits" {
		return c.away
	}
	if err := c.settings.set(name, value); err != nil {
		return err
	}
	if !local {
		c.lasting[name] = c.settings[name]
	}
	return nil
}

func (c *session) prepareShow(tokens []token) (*statement, error) {
	name, _ := settingName(tokens)
	if name == "all" {
		return listing("SHOW", []string{"name", "setting"}, func(context.Context, []ir.Value) (cells []string, _ error) {
			for _, name := range slices.Sorted(maps.Keys(c.settings)) {
				cells = append(cells, name, c.settings[name])
			}
			return cells, nil
		}), nil
	}
	_, err := c.settings.get(name)
	return listing("SHOW", []string{name}, func(context.Context, []ir.Value) ([]string, error) { return []string{c.settings[name]}, nil }), err
}

func (c *session) resetSettings() {
	c.settings = maps.Clone(c.initial)
	c.lasting = maps.Clone(c.initial)
}

// endTransaction drops what SET LOCAL did, and unless it commits, what SET did too.
func (c *session) endTransaction(commits bool) {
	if commits {
		c.committed = maps.Clone(c.lasting)
	}
	c.settings = maps.Clone(c.committed)
	c.lasting = maps.Clone(c.committed)
	c.status = idle
	c.savepoints = nil
	c.closePortals(commits)
}

// reportSettings tells the client of the reported settings that have changed since it was last told.
func (c *session) reportSettings() {
	for _, name := range reported {
		value := c.settings[strings.ToLower(name)]
		if last, told := c.told[name]; !told || last != value {
			c.wire.Send(&pgproto3.ParameterStatus{Name: name, Value: value})
			c.told[name] = value
		}
	}
}
