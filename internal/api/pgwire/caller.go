package pgwire

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/internal/server/timeseries"
	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// asapd's own settings. PostgreSQL keeps any setting with a dot in its name, so they work in front of it too.
const (
	// accuracySetting takes the place of the workload's accuracy, unless it is empty.
	accuracySetting = "asapd.accuracy"
	// noticesSetting has each answer say where it came from.
	noticesSetting = "asapd.notices"
)

func checkAccuracy(value string) (string, error) {
	if value == "" {
		return "", nil
	}
	_, err := workload.ParseAccuracy(value)
	return value, err
}

func (s settings) wantsNotices() bool { return slices.Contains(on, strings.ToLower(s[noticesSetting])) }

// caller returns what the service has to know of the session.
func (c *session) caller() tables.Caller {
	caller := tables.Caller{Zone: c.settings.zone()}
	if accuracy, err := workload.ParseAccuracy(c.settings[accuracySetting]); err == nil && c.settings[accuracySetting] != "" {
		caller.Accuracy = &accuracy
	}
	if c.away != nil {
		caller.Postgres = tables.Stranded
	}
	return caller
}

func notice(message string) *pgproto3.NoticeResponse {
	return &pgproto3.NoticeResponse{Severity: "NOTICE", SeverityUnlocalized: "NOTICE", Code: "00000", Message: asMessage(message)}
}

// noticeOf returns what a client is told with an answer, or nil.
func (c *session) noticeOf(a timeseries.Answer) *pgproto3.NoticeResponse {
	kind := "approximate"
	if a.Guarantee.Kind == ir.Exact {
		kind = "exact"
	}
	if a.Guarantee.Kind == ir.Exact && !c.settings.wantsNotices() {
		return nil
	}
	return notice(fmt.Sprintf("this answer is %s (source: %s; guarantee: %s; as of %s)", kind, a.Source, a.Guarantee, a.AsOf.UTC().Format(time.RFC3339)))
}
