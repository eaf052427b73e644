package workload

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
)

// operatorDashboard reads a GrafanaDashboard, the resource of the Grafana Operator.
func (f *finder) operatorDashboard(t tree, depth int) {
	name, spec := t.get("metadata", "name").text(), t.get("spec")
	f.inputs = map[string]string{}
	defer func() { f.inputs = nil }()
	for _, input := range spec.get("datasources").list() {
		f.inputs[input.get("inputName").text()] = input.get("datasourceName").text()
	}
	found := f.found
	f.visit(name, spec.get("json"), depth+1)
	if packed := spec.get("gzipJson"); packed.text() != "" {
		f.packed(name, packed, depth)
	}
	if f.found > found {
		return
	}
	reason := "it holds no dashboard"
	for _, key := range []string{"url", "grafanaCom", "jsonnet", "jsonnetLib", "configMapRef"} {
		if spec.get(key).node != nil {
			reason = fmt.Sprintf("its dashboard is given by %s, which is not followed: name the dashboard's own file, or use --grafana", key)
		}
	}
	f.out.Skipped = append(f.out.Skipped, Skipped{File: f.file, Name: cmp.Or(name, "GrafanaDashboard"), Reason: reason})
}

// binaryData reads the compressed dashboards and rules of a ConfigMap.
func (f *finder) binaryData(configMap tree, depth int) {
	const gzipInBase64 = "H4sI"
	for key, value := range configMap.get("binaryData").fields() {
		if strings.HasPrefix(value.text(), gzipInBase64) {
			f.packed(key, value, depth)
		}
	}
}

// packed reads a document that was compressed with gzip, and written in base64.
func (f *finder) packed(name string, t tree, depth int) {
	text, err := unpack(t.text(), maxFileBytes-f.unpacked)
	f.unpacked += len(text)
	if err != nil {
		f.found++
		f.out.Skipped = append(f.out.Skipped, Skipped{File: f.file, Name: name, Reason: fmt.Sprintf("line %d: %v", f.lineOf(t), err)})
		return
	}
	f.embedded(name, string(text), t, depth+1)
}

func unpack(encoded string, limit int) ([]byte, error) {
	compressed, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(encoded), ""))
	if err != nil {
		return nil, fmt.Errorf("not base64: %w", err)
	}
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, fmt.Errorf("not gzip: %w", err)
	}
	text, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	if err != nil {
		return text, fmt.Errorf("damaged gzip: %w", err)
	}
	if len(text) > limit {
		return text, fmt.Errorf("unpacked, the file is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	return text, nil
}
