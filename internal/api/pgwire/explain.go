package pgwire

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

func (c *session) prepareExplain(ctx context.Context, text string, tokens []token, oids []uint32) (*statement, error) {
	analyze, tokens, err := explainOptions(tokens)
	if err != nil {
		return nil, err
	}
	if len(tokens) == 0 {
		return nil, sqlstate.SyntaxError.Errorf("EXPLAIN needs a query")
	}
	q, err := c.prepareQuery(ctx, text, tokens, oids)
	if err != nil {
		return nil, err
	}
	return q.described(listing("EXPLAIN", []string{"QUERY PLAN"}, func(ctx context.Context, values []ir.Value) ([]string, error) {
		if err := q.refresh(ctx); err != nil {
			return nil, err
		}
		lines, err := c.server.Service.Explain(ctx, q.For(c.caller()))
		if err != nil || !analyze {
			return lines, err
		}
		measured, err := q.analyze(ctx, values)
		return append(lines, measured...), err
	})), nil
}

// analyze runs the query, drops its rows, and tells what happened.
func (q *query) analyze(ctx context.Context, values []ir.Value) ([]string, error) {
	start := time.Now()
	rows := 0
	a, err := q.session.server.Service.Answer(ctx, q.For(q.session.caller()), values, func(b *vector.Batch) error {
		rows += b.Rows
		return nil
	})
	return []string{
		"Actual Source: " + a.Source,
		"Actual Guarantee: " + a.Guarantee.String(),
		fmt.Sprint("Actual Rows: ", rows),
		fmt.Sprintf("Execution Time: %.3f ms", time.Since(start).Seconds()*1000),
	}, err
}

// detailOptions ask PostgreSQL for more or less detail. asapd's plans have one form.
var detailOptions = []string{"verbose", "costs", "settings", "buffers", "wal", "timing", "summary"}

// explainOptions reads what stands between EXPLAIN and its query.
func explainOptions(tokens []token) (analyze bool, rest []token, err error) {
	isAnalyze := func(t token) bool { return t.word() == "analyze" || t.word() == "analyse" }
	closing := slices.IndexFunc(tokens, func(t token) bool { return t.text == ")" })
	if tokens[0].text != "(" || closing < 2 || slices.Contains([]string{"select", "with", "values", "table", "("}, tokens[1].word()) {
		for len(tokens) > 0 && (isAnalyze(tokens[0]) || tokens[0].word() == "verbose") {
			analyze = analyze || isAnalyze(tokens[0])
			tokens = tokens[1:]
		}
		return analyze, tokens, nil
	}
	for i := 1; i < closing; i += 2 {
		name, value := tokens[i], "on"
		if i+1 < closing && tokens[i+1].text != "," {
			i++
			value = tokens[i].value()
		}
		switch {
		case isAnalyze(name):
			analyze, err = pgtext.ParseBool(value)
		case name.word() == "format" && !strings.EqualFold(value, "text"):
			err = sqlstate.FeatureNotSupported.Errorf("EXPLAIN has only the format TEXT")
		case name.word() != "format" && !slices.Contains(detailOptions, name.word()):
			err = sqlstate.SyntaxError.Errorf("unrecognized EXPLAIN option %.100q", name.text)
		}
		if err != nil {
			return false, nil, err
		}
	}
	return analyze, tokens[closing+1:], nil
}
