package batch

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/asapd/asapd/internal/engine"
	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/database"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// feedMetrics gives the plan's PromQL states their past, if it has any.
func (j *Job) feedMetrics(ctx context.Context) error {
	if len(j.plan.PromQL().States) == 0 || j.Database.Upstream == nil {
		return nil
	}
	j.Progress.Begin("feeding", -1)
	s := timeseries.New(timeseries.Config{Upstream: j.Database.Upstream, Workload: j.Workload, Pool: j.Database.Pool})
	if err := s.CatchUp(ctx); err != nil {
		return err
	}
	s.Adopt(timeseries.Assignment{Plan: j.plan, Workload: j.Workload, Dialect: s.Standing().Dialect})
	if err := s.Backfill(ctx); err != nil {
		return err
	}
	j.sidecar = s
	return nil
}

var openVariable = regexp.MustCompile(`"\$(\w+)"`)

// flagsFor returns the flags that would give a value to each open variable of a query.
func flagsFor(text string) string {
	var flags []string
	for _, match := range openVariable.FindAllStringSubmatch(text, -1) {
		if match[1] != ir.AllValues {
			flags = append(flags, "--var "+match[1]+"=VALUE")
		}
	}
	slices.Sort(flags)
	return cmp.Or(strings.Join(slices.Compact(flags), " "), "--var NAME=VALUE")
}

// askable returns a query's first form that leaves no variable open but "All".
func (j *Job) askable(q workload.Query) (text string, phase time.Duration, err error) {
	for _, form := range q.Forms {
		text = strings.ReplaceAll(form.Text, "$"+ir.AllValues, ".*")
		if lowered, err := j.Planner.Lower(q, text); err == nil && !lowered.Root.Traits().Has(ir.Parametric) {
			return text, q.Forms[0].Phase, nil
		}
	}
	if len(q.Forms) > 0 {
		return "", 0, fmt.Errorf("a variable of its dashboard has no saved value; give one with %s", flagsFor(q.Forms[0].Text))
	}
	return q.Text, 0, nil
}

// answerPromQL answers a query over its range, up to the last of its instants that is past.
func (j *Job) answerPromQL(ctx context.Context, q workload.Query, record *planfile.Query, out io.Writer) error {
	if j.Database.Upstream == nil {
		return database.ErrNoUpstream
	}
	text, phase, err := j.askable(q)
	if err != nil {
		return err
	}
	end := j.Database.Now().UnixMilli()
	request := timeseries.Request{Query: text, Grid: series.Instant(end), End: end, Instant: true}
	if step := time.Duration(record.Step).Milliseconds(); step > 0 {
		end -= (end - phase.Milliseconds()) % step
		steps := time.Duration(record.Range).Milliseconds() / step
		request = timeseries.Request{Query: text, Grid: series.NewGrid(end-steps*step, end, step), End: end}
	}
	answer := timeseries.Answer{Source: planfile.FromUpstream, Reason: record.Reason}
	if j.sidecar != nil && j.sidecar.CatchUp(ctx) == nil {
		answer = j.sidecar.Answer(ctx, request)
	}
	if answer.Source == planfile.FromUpstream {
		result, err := j.Database.Upstream.Query(ctx, text, request.Grid)
		if err != nil {
			return err
		}
		answer.Vector, record.States = result.Vector, []string{}
	}
	if answer.Source != record.Source {
		record.Reason = answer.Reason
	}
	if record.Source, record.Guarantee = answer.Source, answer.Guarantee.String(); !request.Instant {
		answer.Vector.SortByLabels()
	}
	rows := j.newRows(out, []string{"labels", "ts", "value"}, ir.VectorSchema)
	env := engine.Env{States: map[string]table.Table{"answer": database.Unfold(answer.Vector.Relation(), ir.VectorSchema)}}
	if err := engine.RunBatches(ctx, ir.ReadState{State: "answer", Columns: ir.VectorSchema}.Build(), env, rows.Write); err != nil {
		return err
	}
	return rows.Close()
}
