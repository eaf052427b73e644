package workload

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"
)

// includeItem reads one item of include: a path, or a mapping of a path and the accuracy of its queries.
func (f workloadFile) includeItem(n *yaml.Node) error {
	if dealias(n).Kind != yaml.MappingNode {
		name, err := scalar(n)
		if err != nil {
			return err
		}
		return f.path(relativeTo(f.src.name, name))
	}
	var name string
	var accuracy *Accuracy
	err := f.src.decode(n, "an item of include", fields{
		"path":     into(&name, verbatim),
		"accuracy": into(&accuracy, optional(ParseAccuracy)),
	})
	if err != nil {
		return err
	}
	if name == "" {
		return errors.New("an item needs a path")
	}
	before := len(f.named)
	if err := f.path(relativeTo(f.src.name, name)); err != nil {
		return err
	}
	for i, q := range f.out.Queries {
		if q.Accuracy == nil && slices.Contains(f.named[before:], q.File) {
			f.out.Queries[i].Accuracy = accuracy
		}
	}
	return nil
}
