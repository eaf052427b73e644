package substrait

import (
	"slices"

	"github.com/substrait-io/substrait-protobuf/go/substraitpb/extensions"

	"github.com/asapd/asapd/ir"
)

// variations are the types that Substrait lacks. Each is written as a variation, with the type's name, of
// a string, or for a numeric of a double.
var variations = func() []ir.Type {
	all := []ir.Type{ir.JSON.Type(), ir.Numeric.Type(), ir.Time.Type()}
	for kind := ir.Bool; kind < ir.Array; kind++ {
		if array := ir.ArrayOf(kind.Type()); array.Element == kind {
			all = append(all, array)
		}
	}
	return all
}()

// variationAnchor returns 0 for a type that is no variation.
func variationAnchor(t ir.Type) uint32 {
	const first = 100 // clear of the variations that DataFusion uses without declaring them
	if i := slices.Index(variations, t); i >= 0 {
		return first + uint32(i)
	}
	return 0
}

// declareVariations declares only those that the plan uses, since some consumers refuse any.
func (w *writer) declareVariations(root ir.Node) {
	used := map[ir.Type]bool{}
	ir.Walk(root, func(n ir.Node) {
		for _, e := range slices.Concat(n.Schema().Refs(), ir.ExprsOf(n)) {
			ir.Contains(e, func(e ir.Expr) bool {
				used[e.Type()] = true
				return false
			})
		}
	})
	for _, t := range variations {
		if used[t] {
			w.plan.Extensions = append(w.plan.Extensions, &extensions.SimpleExtensionDeclaration{
				MappingType: &extensions.SimpleExtensionDeclaration_ExtensionTypeVariation_{ExtensionTypeVariation: &extensions.SimpleExtensionDeclaration_ExtensionTypeVariation{
					ExtensionUrnReference: w.urn(ownURN), TypeVariationAnchor: variationAnchor(t), Name: t.String(),
				}},
			})
		}
	}
}
