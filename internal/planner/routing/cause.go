package routing

// Why says why states did not answer a PromQL request wholly: by its kind, and in words.
type Why struct {
	Cause  Cause
	Reason string
}

// Cause is a kind of reason. It is a label in the metrics.
type Cause string

// The causes.
const (
	UnknownQuery  Cause = "unknown_query"
	OtherMatchers Cause = "other_matchers"
	OtherWindow   Cause = "other_window"
	OtherStep     Cause = "other_step"
	OtherValues   Cause = "other_values"
	NotPlanned    Cause = "not_planned" // the plan leaves it to the upstream
	Unsupported   Cause = "unsupported" // only the upstream can evaluate it, or say what is wrong with it
	NoPlan        Cause = "no_plan"
	Backfilling   Cause = "backfilling"
	FaultyState   Cause = "faulty_state"
	OutOfRange    Cause = "out_of_range"
	Stale         Cause = "stale"
	History       Cause = "history_changed"
	Audit         Cause = "audit"
	Edges         Cause = "window_edges"
	Request       Cause = "request" // its caller, headers or parameters
	Shadow        Cause = "shadow"
	Failed        Cause = "error"
)
