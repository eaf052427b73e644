package grafanasim

import (
	"encoding/json"
	"strconv"
	"strings"
)

// Grafana's versions have written one field in several ways. These types read all of them.

// looseInt is a number, perhaps in quotes. Anything else is 0.
type looseInt int

func (n *looseInt) UnmarshalJSON(text []byte) error {
	number, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	if err == nil {
		*n = looseInt(number)
	}
	return nil
}

// looseStrings is a list of strings, or one string.
type looseStrings []string

func (s *looseStrings) UnmarshalJSON(text []byte) error {
	var list []string
	var one string
	if json.Unmarshal(text, &list) == nil {
		*s = list
	} else if json.Unmarshal(text, &one) == nil {
		*s = []string{one}
	}
	return nil
}

// looseQuery is a variable's query: a string, or an object that holds it.
type looseQuery string

func (q *looseQuery) UnmarshalJSON(text []byte) error {
	var plain string
	if json.Unmarshal(text, &plain) == nil {
		*q = looseQuery(plain)
		return nil
	}
	var object struct {
		Query  string
		Legacy string `json:"__legacyStringValue"`
		Spec   *looseQuery
	}
	if err := json.Unmarshal(text, &object); err != nil {
		return err
	}
	*q = looseQuery(object.Query + object.Legacy)
	if object.Spec != nil {
		*q = *object.Spec
	}
	return nil
}

// dataSource is a reference to one. An old dashboard has only its name, which says nothing of its type.
type dataSource struct{ kind string }

func (d *dataSource) UnmarshalJSON(text []byte) error {
	var object struct{ Type string }
	if json.Unmarshal(text, &object) == nil {
		d.kind = object.Type
	}
	return nil
}

// mayBePrometheus is true unless another type is named. "datasource" is the type of "Mixed".
func (d dataSource) mayBePrometheus() bool {
	return d.kind == "" || d.kind == "datasource" || strings.Contains(d.kind, "prometheus")
}
