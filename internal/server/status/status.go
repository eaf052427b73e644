// Package status is how a running asapd is doing, as /asap/api/status and the page show it.
package status

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/asapd/asapd/coverage"
)

// Status is that of the whole process.
type Status struct {
	Backfilled bool    `json:"backfilled"` // every state has all of its past, and none is faulty
	Bytes      int64   `json:"bytes"`
	States     []State `json:"states"`

	Settled  bool      `json:"settled"` // every state that can be fed has all of its past
	Faulty   int       `json:"faulty"`  // how many states are evicted or cannot be fed
	Budget   int64     `json:"budget"`
	Upstream string    `json:"upstream"`
	AsOf     time.Time `json:"as_of,omitzero"`
	Trouble  string    `json:"trouble,omitempty"`
	// Age is the seconds since AsOf. Past Staleness, the newest points are not answered from states.
	Age       float64        `json:"age_seconds,omitempty"`
	Staleness model.Duration `json:"staleness,omitempty"`
	// Lateness is how late a sample may arrive before it changes what was sealed.
	Lateness model.Duration `json:"lateness,omitempty"`

	Shadow      *Shadow     `json:"shadow,omitempty"` // nil unless asapd is in shadow mode
	AuditCounts AuditCounts `json:"audit_counts"`
	Audits      []Audit     `json:"audits,omitempty"` // the last of each query, the newest first
}

// Shadow is what states would have done for the requests in shadow mode.
type Shadow struct {
	Requests int `json:"requests"`
	Served   int `json:"served"` // wholly from states
	// Seconds is the time that the requests took, and SecondsWithStates the time that they would have taken.
	Seconds           float64 `json:"seconds"`
	SecondsWithStates float64 `json:"seconds_with_states"`
}

// AuditCounts are the audits so far, by result.
type AuditCounts struct {
	Equal     int `json:"equal"`
	Different int `json:"different"`
	Undecided int `json:"undecided"`
}

// Audit is one comparison of a served answer with its reference.
type Audit struct {
	Query    string    `json:"query"`
	Language string    `json:"language"`
	At       time.Time `json:"at"`
	Result   string    `json:"result"`
	Promised string    `json:"promised"` // the answer's guarantee
	// ErrorSeen is the largest relative error of a value. It is nil if the answers could not be paired.
	ErrorSeen *float64 `json:"error_seen,omitempty"`
	Detail    string   `json:"detail,omitempty"`
}

// AddTrouble adds a message, unless it is empty or already there.
func (s *Status) AddTrouble(message string) {
	if strings.Contains(s.Trouble, message) {
		return
	}
	if s.Trouble != "" {
		s.Trouble += "; "
	}
	s.Trouble += message
}

// Add adds a state.
func (s *Status) Add(state State) {
	s.States = append(s.States, state)
	s.Bytes += state.Bytes
	s.Settled = s.Settled && (state.Filled == 1 || state.Fault != "")
	if state.Fault != "" {
		s.Faulty++
	}
}

// WithoutMessages returns the status without the texts of errors, which may quote data.
func (s Status) WithoutMessages() Status {
	const hidden = "sign in to see why"
	if s.Trouble != "" {
		s.Trouble = hidden
	}
	s.Audits = nil
	s.States = slices.Clone(s.States)
	for i := range s.States {
		if s.States[i].Fault != "" {
			s.States[i].Fault = hidden
		}
		s.States[i].Asked = ""
	}
	return s
}

// State is what one state holds.
type State struct {
	ID       string        `json:"id"`
	Feed     coverage.Feed `json:"feed,omitempty"` // of a PromQL state
	Bytes    int64         `json:"bytes"`
	Series   int           `json:"series"`
	Filled   float64       `json:"filled"` // the share of its past that it has
	Fault    string        `json:"fault,omitempty"`
	Timeline []Stretch     `json:"timeline"`
	// Resting says that nobody has asked for it lately, so it is fed seldom.
	Resting bool `json:"resting,omitempty"`
	// Asked is the selector or query of a state that requests have left. The plan has no such state.
	Asked string `json:"asked,omitempty"`
}

// Stretch is a time over which a state is sealed, provisional or missing. A table state has one, which is held.
type Stretch struct {
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	Status string    `json:"status"`
}
