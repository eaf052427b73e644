package promtest

import (
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// corpusDashboards returns the JSON of each PromQL dashboard of the corpus.
func corpusDashboards(t *testing.T) []string {
	t.Helper()
	readShared(t, "corpus/counts.tsv") // it skips the test where there is no corpus
	files, err := os.ReadDir(shared + "/corpus/dashboards")
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, file := range files {
		text := readShared(t, "corpus/dashboards/"+file.Name())
		if strings.HasSuffix(file.Name(), ".json") {
			all = append(all, text)
		} else {
			all = append(all, dashboardsInManifests(t, text)...)
		}
	}
	return all
}

// manifest is a ConfigMap of Kubernetes, or a list of them.
type manifest struct {
	Data  map[string]string
	Items []manifest
}

func dashboardsInManifests(t *testing.T, text string) []string {
	t.Helper()
	var all []string
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document manifest
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, document.dashboards()...)
	}
}

func (m manifest) dashboards() []string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(m.Data)) {
		if strings.HasSuffix(name, ".json") {
			all = append(all, m.Data[name])
		}
	}
	for _, item := range m.Items {
		all = append(all, item.dashboards()...)
	}
	return all
}
