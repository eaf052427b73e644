package sqlapi

import (
	"cmp"
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"time"

	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// callerOf reads a request's accuracy, and who it is to PostgreSQL.
func (s handler) callerOf(r *http.Request) (caller tables.Caller, _ error) {
	if s.isRole(r) {
		caller.Postgres = tables.SignedIn
	}
	caller.WithoutStates = r.URL.Query().Get("states") == "off"
	asked := cmp.Or(r.URL.Query().Get("accuracy"), r.Header.Get("X-Asap-Accuracy"))
	if asked == "" {
		return caller, nil
	}
	accuracy, err := workload.ParseAccuracy(asked)
	if err != nil {
		return caller, fmt.Errorf("accuracy: %w", err)
	}
	caller.Accuracy = &accuracy
	return caller, nil
}

// isRole reports whether a request proves as much as the DSN of PostgreSQL does.
func (s handler) isRole(r *http.Request) bool {
	if s.Postgres() == nil {
		return false
	}
	account := s.Postgres().Account()
	if account.Open { // which is no more than being on this machine, and the gate has let it pass
		return true
	}
	user, password, _ := r.BasicAuth()
	return user == account.User && account.Password != "" && subtle.ConstantTimeCompare([]byte(password), []byte(account.Password)) == 1
}

func (s handler) failToPrepare(w http.ResponseWriter, err error) {
	if s.Postgres() == nil || sqlstate.Of(err, "") != sqlstate.UndefinedTable {
		failSQL(w, http.StatusBadRequest, "bad_data", err)
		return
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="asapd"`)
	promapi.Fail(w, http.StatusUnauthorized, "unauthorized",
		err.Error()+"; to see PostgreSQL's tables, send the user and password of --postgres by basic authentication")
}

// forward has PostgreSQL answer, for a reason.
func (s handler) forward(ctx context.Context, out *response, text string, reason error) error {
	began := time.Now()
	out.waiting.Reset()
	out.answer = timeseries.Answer{Source: planfile.FromUpstream, Reason: reason.Error()}
	err := report.Forwarded(ctx, s.Postgres(), text, func(names []string, columns ir.Schema) *report.Rows {
		return report.NewRows(out, "json", names, columns)
	})
	if err == nil {
		s.CountAnswer(planfile.FromUpstream, time.Since(began))
	}
	return err
}

// answerStranded answers a sealed range while PostgreSQL is away, and otherwise returns the error that says so.
func (s handler) answerStranded(ctx context.Context, out *response, st *tables.Statement, absence error) error {
	caller := st.Caller
	caller.Postgres = tables.Stranded
	if s.answer(ctx, out, st.For(caller)) != nil {
		return absence
	}
	return nil
}
