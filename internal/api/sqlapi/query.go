package sqlapi

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/internal/source/remote"
)

const (
	// heldBack is how much of an answer is gathered before it is sent, so that most failures still get a status.
	heldBack = 1 << 20
	// stallTime is how long a client may take no bytes, while its query holds memory.
	stallTime = time.Minute
)

func readQuery(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := limitedBody(w, r, promapi.MaxQueryLength)
	if err != nil {
		return nil, err
	}
	return readBody(body, r.Header.Get("Content-Encoding"), 0, promapi.MaxQueryLength)
}

func (s handler) serveSQL(w http.ResponseWriter, r *http.Request) {
	text, err := readQuery(w, r)
	if err != nil {
		failBody(w, err)
		return
	}
	caller, err := s.callerOf(r)
	if err != nil {
		failSQL(w, http.StatusBadRequest, "bad_data", err)
		return
	}
	out := &response{w: w}
	st, err := s.PrepareFor(r.Context(), caller, string(text), nil)
	var declined *tables.Declined
	switch {
	case err != nil && caller.Postgres == tables.Stranger:
		s.failToPrepare(w, err)
		return
	case err != nil:
		err = s.forward(r.Context(), out, string(text), err)
	default:
		err = s.answer(r.Context(), out, st)
	}
	if errors.As(err, &declined) {
		err = s.forward(r.Context(), out, string(text), declined)
		if sqlstate.Of(err, "") == remote.Unreachable && !out.begun {
			err = s.answerStranded(r.Context(), out, st, err)
		}
	}
	switch {
	case err == nil:
		_ = out.send() // the caller has gone
	case out.begun:
		out.abort(err)
	default:
		failSQL(w, http.StatusUnprocessableEntity, "execution", err)
	}
}

func (s handler) answer(ctx context.Context, out *response, st *tables.Statement) error {
	out.waiting.Reset()
	rows := report.NewRows(out, "json", st.Names, st.Root.Schema())
	answer, err := s.Stream(ctx, st, nil, func(a timeseries.Answer, b *vector.Batch) error {
		out.answer = a
		return rows.Write(b)
	})
	if err != nil {
		return err
	}
	out.answer = answer
	return rows.Close()
}

// response sends an answer as it is written.
type response struct {
	w       http.ResponseWriter
	answer  timeseries.Answer
	waiting bytes.Buffer
	begun   bool
}

func (r *response) Write(p []byte) (int, error) {
	r.waiting.Write(p)
	if !r.begun && r.waiting.Len() < heldBack {
		return len(p), nil
	}
	return len(p), r.send()
}

func (r *response) send() error {
	if !r.begun {
		promapi.Describe(r.w.Header(), r.answer)
		r.w.Header().Set("Content-Type", "application/json")
		r.begun = true
	}
	r.setDeadline(time.Now().Add(stallTime))
	defer r.setDeadline(time.Time{})
	_, err := r.waiting.WriteTo(r.w)
	return err
}

// abort ends an answer whose status has gone out. It says why, in a way that is not JSON, and lets
// nothing more be written, so the client sees a broken transfer and not its end.
func (r *response) abort(cause error) {
	r.waiting.WriteString("\nerror: " + cause.Error() + "\n")
	if r.send() == nil {
		_ = http.NewResponseController(r.w).Flush() // the caller has gone
	}
	r.setDeadline(time.Unix(1, 0))
}

func (r *response) setDeadline(t time.Time) {
	_ = http.NewResponseController(r.w).SetWriteDeadline(t) // It fails only once the connection is closed.
}

// failSQL does not blame a query for a server that is away, or busy.
func failSQL(w http.ResponseWriter, status int, kind string, err error) {
	var refusal *memory.Error
	if sqlstate.Of(err, "") == remote.Unreachable || errors.As(err, &refusal) {
		status, kind = http.StatusServiceUnavailable, "unavailable"
	}
	promapi.Fail(w, status, kind, err.Error())
}
