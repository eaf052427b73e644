package workload

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// kind is one form of file that holds queries.
type kind struct {
	name string
	// is tells the kind from the content.
	is func(*source) bool
	// extensions decide for a file whose content no kind claims, so that its reader names the fault.
	extensions []string
	read       func(*loader, *source) error
	// strict kinds fail the load even when they were only found in a folder.
	strict bool
}

// kinds lists every form, in the order in which they are tried.
func kinds() []kind {
	return []kind{
		{name: "Prometheus's query log", is: isQueryLog, read: readQueryLog},
		{name: "dashboards or rules", is: isMonitoring, read: readMonitoring},
		{name: "a workload file", is: isWorkloadFile, read: readWorkloadFile, strict: true},
		{name: "SQL statements", is: isSQL, extensions: []string{".sql"}, read: readSQL},
		{name: "PromQL, a query a line", is: isPromQL, extensions: []string{".promql"}, read: readPromQL},
	}
}

func kindOf(src *source) (kind, error) {
	all := kinds()
	if i := slices.IndexFunc(all, func(k kind) bool { return k.is(src) }); i >= 0 {
		return all[i], nil
	}
	names := make([]string, len(all))
	for i, k := range all {
		if slices.Contains(k.extensions, strings.ToLower(path.Ext(src.name))) {
			return k, nil
		}
		names[i] = k.name
	}
	if strings.TrimSpace(src.text) == "" {
		return kind{}, errorAt(src.name, 0, "the file is empty")
	}
	_, notJSON := src.jsonFault()
	if err := cmp.Or(src.fenced(), notJSON, explainNearWorkloadFile(src)); err != nil {
		return kind{}, err
	}
	return kind{}, errorAt(src.name, 0, "not a kind of file that holds queries (%s)", strings.Join(names, "; "))
}
