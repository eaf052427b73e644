package grafanasim

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// variableQuery is label_values(label), label_values(selector, label), query_result(expr), or a bare selector.
type variableQuery struct{ label, selector, expr string }

var (
	labelValuesPattern = regexp.MustCompile(`(?s)^label_values\((?:(.+),)?\s*([\w.$]+)\s*\)$`)
	queryResultPattern = regexp.MustCompile(`(?s)^query_result\((.+)\)$`)
)

func parseVariableQuery(text string) variableQuery {
	text = strings.TrimSpace(text)
	if parts := labelValuesPattern.FindStringSubmatch(text); parts != nil {
		return variableQuery{selector: strings.TrimSpace(parts[1]), label: parts[2]}
	}
	if parts := queryResultPattern.FindStringSubmatch(text); parts != nil {
		return variableQuery{expr: parts[1]}
	}
	return variableQuery{selector: text}
}

func (q variableQuery) request(view View) Request {
	if q.expr != "" {
		return instantRequest(q.expr, view.To)
	}
	form := url.Values{"start": {fmt.Sprint(view.From.Unix())}, "end": {fmt.Sprint(view.To.Unix())}}
	if q.selector != "" {
		form.Set("match[]", q.selector)
	}
	if q.label == "" {
		return Request{Method: http.MethodPost, Path: "/api/v1/series", Form: form}
	}
	return Request{Method: http.MethodGet, Path: "/api/v1/label/" + q.label + "/values", Form: form}
}

// texts returns the lines that a reply offers, before the variable's regular expression picks from them.
func (q variableQuery) texts(body []byte) ([]string, error) {
	switch {
	case q.label != "":
		var reply struct{ Data []string }
		err := json.Unmarshal(body, &reply)
		return reply.Data, err
	case q.expr != "":
		return sampleTexts(body)
	}
	var reply struct{ Data []map[string]string }
	err := json.Unmarshal(body, &reply)
	var texts []string
	for _, labels := range reply.Data {
		texts = append(texts, seriesText(labels, ","))
	}
	return texts, err
}

// sampleTexts writes each sample of a vector like `up{job="a", pod="b"} 1 1700000000000`.
func sampleTexts(body []byte) ([]string, error) {
	var reply struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.RawMessage
			}
		}
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return nil, err
	}
	var texts []string
	for _, sample := range reply.Data.Result {
		seconds, err := strconv.ParseFloat(string(sample.Value[0]), 64)
		if err != nil {
			return nil, err
		}
		value := strings.Trim(string(sample.Value[1]), `"`)
		texts = append(texts, fmt.Sprintf("%s %s %.0f", seriesText(sample.Metric, ", "), value, seconds*1000))
	}
	return texts, nil
}

func seriesText(labels map[string]string, separator string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if name != "__name__" {
			pairs = append(pairs, name+`="`+labels[name]+`"`)
		}
	}
	return labels["__name__"] + "{" + strings.Join(pairs, separator) + "}"
}
