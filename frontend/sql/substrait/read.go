package substrait

import (
	"bytes"
	"slices"
	"strings"

	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"
	"github.com/substrait-io/substrait-protobuf/go/substraitpb/extensions"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/asapd/asapd/frontend/sql/internal/logical"
	"github.com/asapd/asapd/ir"
)

// The limits on one plan.
const (
	maxPlanBytes = 64 << 20
	maxColumns   = 4096
	maxDepth     = 4096
)

// Read turns a plan, in binary or JSON protobuf, into a query over the catalog's tables.
func Read(data []byte, catalog ir.Catalog) (q ir.Query, err error) {
	defer recoverInto(&err)
	plan := decode(data)
	r := newReader(plan, catalog)
	var roots []*pb.RelRoot
	for _, rel := range plan.Relations {
		if root := rel.GetRoot(); root != nil {
			roots = append(roots, root)
		}
	}
	if len(roots) != 1 {
		malformed("it has %d root relations, not one", len(roots))
	}
	q = ir.Query{Root: r.rel(roots[0].Input).Node(), Names: roots[0].Names}
	if q.Root == nil {
		malformed("its root refers to a query around it")
	}
	if width := len(q.Root.Schema()); len(q.Names) != width {
		malformed("its root has %d columns, but %d names", width, len(q.Names))
	}
	if err := ir.Check(q.Root); err != nil {
		malformed("%v", err)
	}
	return q, nil
}

func decode(data []byte) *pb.Plan {
	if len(data) > maxPlanBytes {
		unsupported("a plan of more than %d MiB", maxPlanBytes>>20)
	}
	plan := &pb.Plan{}
	var err error
	if text := bytes.TrimLeft(data, "\ufeff \t\r\n"); bytes.HasPrefix(text, []byte("{")) {
		// Fields that the specification has dropped, such as extensionUris, are still written.
		if err = (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, plan); err != nil && proto.Unmarshal(data, plan) == nil && len(plan.Relations) > 0 {
			err = nil // a binary plan may start with a line feed and a brace
		}
	} else {
		err = proto.Unmarshal(data, plan)
	}
	if err != nil {
		malformed("%v", err)
	}
	return plan
}

// function is what an anchor stands for.
type function struct {
	name string
	own  bool // one of the IR's, rather than of another producer's
	// standard gives it the meaning of Substrait's extensions, which DataFusion's namesakes do not have.
	standard bool
}

type reader struct {
	logical.Builder
	catalog    ir.Catalog
	relations  []*pb.PlanRel
	functions  map[uint32]function
	variations map[uint32]ir.Type
	// dataFusion departs from the specification in a few places, each noted where it is handled.
	dataFusion, ours bool

	referenced map[int32]*logical.Plan // a nil entry is being read
	outer      [][]ir.Expr             // the fields of the queries around this one, innermost last
	depth      int
	sorts      int // sort relations so far
	sites      int // calls of volatile functions so far
}

func newReader(plan *pb.Plan, catalog ir.Catalog) *reader {
	r := &reader{
		catalog: catalog, relations: plan.Relations, functions: map[uint32]function{}, variations: map[uint32]ir.Type{}, referenced: map[int32]*logical.Plan{},
		dataFusion: plan.GetVersion().GetProducer() == "datafusion", ours: plan.GetVersion().GetProducer() == producer,
	}
	urns := map[uint32]string{}
	for _, urn := range plan.ExtensionUrns {
		urns[urn.ExtensionUrnAnchor] = urn.Urn
	}
	for _, e := range plan.Extensions {
		if f := e.GetExtensionFunction(); f != nil {
			name, _, _ := strings.Cut(f.Name, ":")
			urn := urns[f.ExtensionUrnReference]
			standard := strings.HasPrefix(urn, standardURN) || urn != ownURN && !r.dataFusion
			r.functions[f.FunctionAnchor] = function{name: strings.ToLower(name), own: urn == ownURN, standard: standard}
		}
		v := e.GetExtensionTypeVariation()
		if i := slices.IndexFunc(variations, func(t ir.Type) bool { return t.String() == v.GetName() }); i >= 0 && v.TypeVariationAnchor != 0 {
			r.variations[v.TypeVariationAnchor] = variations[i]
		}
	}
	refuseEnhancement(plan.AdvancedExtensions)
	return r
}

func refuseEnhancement(e *extensions.AdvancedExtension) {
	if e.GetEnhancement() != nil {
		unsupported("the enhancement %s", e.Enhancement.TypeUrl)
	}
}

// at returns an item of a list that the plan indexes.
func at[T any, I int32 | uint32](list []T, i I, what string) T {
	if i < 0 || int(i) >= len(list) {
		malformed("it refers to %s %d, of %d", what, i, len(list))
	}
	return list[i]
}

func (r *reader) rel(rel *pb.Rel) *logical.Plan {
	if r.depth++; r.depth > maxDepth {
		unsupported("a plan deeper than %d relations", maxDepth)
	}
	defer func() { r.depth-- }()
	p := r.direct(rel)
	if len(p.Columns) > maxColumns {
		unsupported("a relation of more than %d columns", maxColumns)
	}
	_, content := chosen(rel)
	if extensible, ok := content.(interface {
		GetAdvancedExtension() *extensions.AdvancedExtension
	}); ok {
		refuseEnhancement(extensible.GetAdvancedExtension())
	}
	if common, ok := content.(interface{ GetCommon() *pb.RelCommon }); ok && rel.GetProject() == nil {
		refuseEnhancement(common.GetCommon().GetAdvancedExtension())
		return r.emit(p, p.Refs(), common.GetCommon())
	}
	return p
}

// emit computes those of the fields that a relation's output mapping asks for.
func (r *reader) emit(p *logical.Plan, fields []ir.Expr, common *pb.RelCommon) *logical.Plan {
	if mapping := common.GetEmit(); mapping != nil {
		all := fields
		fields = nil
		for _, i := range mapping.OutputMapping {
			fields = append(fields, at(all, i, "field"))
		}
	}
	return r.Select(p, fields...)
}

// direct reads a relation without its output mapping, unless it is a projection.
func (r *reader) direct(rel *pb.Rel) *logical.Plan {
	switch n := rel.GetRelType().(type) {
	case *pb.Rel_Read:
		return r.read(n.Read)
	case *pb.Rel_Filter:
		return r.filter(r.factors(n.Filter.GetInput()), n.Filter.GetCondition())
	case *pb.Rel_Project:
		in := r.rel(n.Project.GetInput())
		row := r.over(in.Refs())
		fields := append(in.Refs(), row.typed(n.Project.GetExpressions())...)
		return r.emit(row.attach(in), fields, n.Project.GetCommon())
	case *pb.Rel_Sort:
		r.sorts++
		return r.slice(n.Sort.GetInput(), n.Sort.GetSorts(), logical.Limit{Count: ir.NoLimit})
	case *pb.Rel_Fetch:
		return r.fetch(n.Fetch)
	case *pb.Rel_Aggregate:
		return r.aggregate(n.Aggregate)
	case *pb.Rel_Cross:
		return logical.Join{}.Of(r.rel(n.Cross.GetLeft()), r.rel(n.Cross.GetRight()))
	case *pb.Rel_Join:
		return r.join(n.Join)
	case *pb.Rel_Set:
		return r.set(n.Set)
	case *pb.Rel_Reference:
		return r.reference(n.Reference.GetSubtreeOrdinal())
	}
	name, _ := chosen(rel)
	unsupported("the relation %s", name)
	return nil
}

func (r *reader) reference(ordinal int32) *logical.Plan {
	p, seen := r.referenced[ordinal]
	if seen && p == nil {
		malformed("relation %d refers to itself", ordinal)
	}
	if !seen {
		outer := r.outer
		r.referenced[ordinal], r.outer = nil, nil
		p = r.rel(at(r.relations, ordinal, "relation").GetRel())
		r.referenced[ordinal], r.outer = p, outer
	}
	return r.Renamed(p)
}

// factors reads a product as its parts, so that a filter above it can make joins of them.
func (r *reader) factors(rel *pb.Rel) []*logical.Plan {
	if c := rel.GetCross(); c != nil && c.Common.GetEmit() == nil && c.AdvancedExtension == nil {
		return slices.Concat(r.factors(c.Left), r.factors(c.Right))
	}
	if j := rel.GetJoin(); j.GetType() == pb.JoinRel_JOIN_TYPE_INNER && j.Expression == nil && j.PostJoinFilter == nil && j.Common.GetEmit() == nil && j.AdvancedExtension == nil {
		return slices.Concat(r.factors(j.Left), r.factors(j.Right))
	}
	return []*logical.Plan{r.rel(rel)}
}

func (r *reader) filter(factors []*logical.Plan, condition *pb.Expression) *logical.Plan {
	var fields []ir.Expr
	for _, f := range factors {
		fields = append(fields, f.Refs()...)
	}
	row := r.over(fields)
	p, rest := r.JoinAll(factors, ir.Conjuncts(row.condition(condition)))
	return r.Select(row.where(p, rest), fields...)
}

//nolint:staticcheck // producers still write the deprecated forms
func (r *reader) fetch(f *pb.FetchRel) *logical.Plan {
	number := func(e *pb.Expression, otherwise int64) int64 {
		if e == nil {
			return otherwise
		}
		v, constant := ir.ConstOf(r.over(nil).expr(e))
		switch {
		case constant && v.Null:
			return otherwise
		case !constant || !v.Type.Kind.IsInteger():
			unsupported("a count or offset that is not an integer literal")
		}
		return v.Int
	}
	limit := logical.Limit{Count: number(f.GetCountExpr(), ir.NoLimit), Offset: number(f.GetOffsetExpr(), f.GetOffset())}
	if count, ok := f.GetCountMode().(*pb.FetchRel_Count); ok {
		limit.Count = count.Count
	} else if f.GetCountMode() == nil && r.dataFusion && f.GetOffsetMode() == nil {
		limit.Count = 0 // older versions have a plain field, and protobuf leaves out its zero
	}
	if limit.Count < ir.NoLimit || limit.Offset < 0 {
		malformed("a fetch has a negative count or offset")
	}
	if sort := f.GetInput().GetSort(); sort != nil && sort.Common.GetEmit() == nil {
		return r.slice(sort.Input, sort.Sorts, limit)
	}
	before := r.sorts
	p := r.slice(f.GetInput(), nil, limit)
	if p.Node() == nil && r.sorts > before {
		unsupported("in a correlated subquery, a fetch that is not right above its sort")
	}
	return p
}

func (r *reader) slice(input *pb.Rel, sorts []*pb.SortField, limit logical.Limit) *logical.Plan {
	in := r.rel(input)
	row := r.over(in.Refs())
	limit.Order = row.order(sorts)
	return logical.Keep(limit.Over(row.attach(in)), in.Columns)
}
