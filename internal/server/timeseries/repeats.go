package timeseries

import (
	"slices"
	"time"

	"github.com/asapd/asapd/internal/engine/series"
	"github.com/asapd/asapd/internal/planner/planfile"
)

// A dashboard on a fixed time in the past sends the very same requests at each refresh. Those that
// have no rendering, being instant queries or read for, are answered with the body that they last got.
// Any change that is noticed drops it. No digest may stand for it, so it is kept as briefly as a forwarded answer.

const mostBodyBytes = 32 << 20

type bodyKey struct {
	query    string
	grid     series.Grid
	end      int64
	instant  bool
	accuracy askedAccuracy
}

type keptBody struct {
	answer Answer
	at     time.Time
	bytes  int64 // with its key
}

// isRepeatable reports whether an answer was computed from samples, and all that it reads is sealed.
func (v *view) isRepeatable(c *compiled, r Request, a Answer) bool {
	if c.overSamples == nil || !a.fromSamples || r.End > v.sealedUpTo() {
		return false
	}
	needs := v.needs(c.Root, r.Grid, series.Request{Start: r.Grid.Start, End: r.End})
	return !slices.ContainsFunc(needs, func(n need) bool { return n.To > v.sealedUpTo() })
}

func (rs *reads) keepBody(r Request, a Answer, now time.Time) {
	const overhead = 1024
	body := keptBody{
		answer: Answer{Source: planfile.FromState, Guarantee: a.Guarantee, AsOf: a.AsOf, JSON: a.JSON},
		at:     now,
		bytes:  int64(overhead + len(r.Query) + len(a.JSON)),
	}
	key := bodyKey{r.Query, r.Grid, r.End, r.Instant, r.askedAccuracy()}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.bodies == nil {
		rs.bodies = map[bodyKey]keptBody{}
	}
	if known, ok := rs.bodies[key]; ok {
		rs.bodyBytes -= known.bytes
		delete(rs.bodies, key)
	}
	if rs.bodyBytes+body.bytes <= mostBodyBytes {
		body.answer.JSON = slices.Clone(a.JSON)
		rs.bodies[key] = body
		rs.bodyBytes += body.bytes
	}
}

// repeat returns the last answer to the same request, appended to the request's buffer.
func (rs *reads) repeat(r Request, now time.Time) (Answer, bool) {
	rs.mu.Lock()
	body, ok := rs.bodies[bodyKey{r.Query, r.Grid, r.End, r.Instant, r.askedAccuracy()}]
	rs.mu.Unlock()
	if !ok || now.Sub(body.at) > keptFor {
		return Answer{}, false
	}
	body.answer.JSON = append(r.JSON, body.answer.JSON...)
	return body.answer, true
}
