package prom

import (
	"net/http"
	"testing"
)

func TestOnlyAQuerysOwnSizeIsTooMuch(t *testing.T) {
	for message, want := range map[string]bool{
		"query processing would load too many samples into memory in query execution": true,
		"the query exceeded the maximum number of series (limit: 1000 series)":        true,
		"expanding series: too many unhealthy instances in the ring":                  false,
		"too many outstanding requests":                                               false,
		"open /data/01H/index: too many open files":                                   false,
		"dial tcp store:10901: i/o timeout":                                           false,
	} {
		if got := TooMuch(&Error{Status: http.StatusInternalServerError, Message: message}); got != want {
			t.Errorf("%q: got %v", message, got)
		}
	}
}
