package substrait

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"
	"github.com/substrait-io/substrait-protobuf/go/substraitpb/extensions"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/ir"
)

// Write returns a query as a binary plan. One that reads a metric or a state cannot be written.
func Write(q ir.Query) ([]byte, error) { return Storage(nil).Write(q) }

// WriteJSON is Write in protobuf's JSON form.
func WriteJSON(q ir.Query) ([]byte, error) { return Storage(nil).WriteJSON(q) }

// Write is the package's Write, for tables that are stored so.
func (s Storage) Write(q ir.Query) (data []byte, err error) {
	defer recoverInto(&err)
	return proto.MarshalOptions{Deterministic: true}.Marshal(writePlan(q, s))
}

// WriteJSON is Write in protobuf's JSON form.
func (s Storage) WriteJSON(q ir.Query) (data []byte, err error) {
	defer recoverInto(&err)
	// protojson varies its spacing on purpose, and we want the same bytes each time.
	var out bytes.Buffer
	err = json.Indent(&out, must(protojson.Marshal(writePlan(q, s))), "", " ")
	return append(out.Bytes(), '\n'), err
}

type writer struct {
	plan      *pb.Plan
	storage   Storage
	inlines   bool // few consumers follow a reference
	consumers map[ir.ID]int
	ordinals  map[ir.ID]int32 // of the shared nodes that are written
	urns      map[string]uint32
	anchors   map[[2]string]uint32
	exprs     int // written so far
}

func writePlan(q ir.Query, storage Storage) *pb.Plan {
	w := &writer{
		plan:    &pb.Plan{Version: &pb.Version{MinorNumber: 85, Producer: producer}},
		storage: storage, inlines: treeSize(q.Root) <= maxInlined,
		consumers: ir.Consumers(q.Root), ordinals: map[ir.ID]int32{}, urns: map[string]uint32{}, anchors: map[[2]string]uint32{},
	}
	root := &pb.RelRoot{Input: w.rel(q.Root), Names: q.Names}
	w.plan.Relations = append(w.plan.Relations, &pb.PlanRel{RelType: &pb.PlanRel_Root{Root: root}})
	w.declareVariations(q.Root)
	return w.plan
}

func (w *writer) urn(name string) uint32 {
	if w.urns[name] == 0 {
		w.urns[name] = uint32(len(w.urns) + 1)
		w.plan.ExtensionUrns = append(w.plan.ExtensionUrns, &extensions.SimpleExtensionURN{ExtensionUrnAnchor: w.urns[name], Urn: name})
	}
	return w.urns[name]
}

func (w *writer) anchor(urn, name string) uint32 {
	key := [2]string{urn, name}
	if w.anchors[key] == 0 {
		w.anchors[key] = uint32(len(w.anchors) + 1)
		w.plan.Extensions = append(w.plan.Extensions, &extensions.SimpleExtensionDeclaration{
			MappingType: &extensions.SimpleExtensionDeclaration_ExtensionFunction_{ExtensionFunction: &extensions.SimpleExtensionDeclaration_ExtensionFunction{
				ExtensionUrnReference: w.urn(urn), FunctionAnchor: w.anchors[key], Name: name,
			}},
		})
	}
	return w.anchors[key]
}

func (w *writer) rel(n ir.Node) *pb.Rel {
	if _, scan := n.(*ir.Scan); scan || w.consumers[n.ID()] < 2 || w.inlines && !n.Traits().Has(ir.Volatile) {
		return w.operator(n)
	}
	if _, written := w.ordinals[n.ID()]; !written {
		rel := w.operator(n)
		w.ordinals[n.ID()] = int32(len(w.plan.Relations))
		w.plan.Relations = append(w.plan.Relations, &pb.PlanRel{RelType: &pb.PlanRel_Rel{Rel: rel}})
	}
	return &pb.Rel{RelType: &pb.Rel_Reference{Reference: &pb.ReferenceRel{SubtreeOrdinal: w.ordinals[n.ID()]}}}
}

func (w *writer) operator(node ir.Node) *pb.Rel {
	switch n := node.(type) {
	case *ir.Scan:
		return w.scan(n)
	case *ir.Values:
		return writeValues(n)
	case *ir.Filter:
		return w.filter(w.rel(n.Input), n.Predicate)
	case *ir.Project:
		return project(w.rel(n.Input), len(n.Input.Schema()), w.exprList(n.Exprs))
	case *ir.Sort:
		return w.sort(n.Input, n.Keys)
	case *ir.Limit:
		return w.limit(n)
	case *ir.Aggregate:
		return w.aggregate(n)
	case *ir.Window:
		fields := w.exprList(n.Input.Schema().Refs())
		for _, c := range n.Calls {
			fields = append(fields, w.window(n, c))
		}
		return project(w.rel(n.Input), len(n.Input.Schema()), fields)
	case *ir.Join:
		return w.join(n)
	case *ir.SetOp:
		set := &pb.SetRel{Common: direct()}
		for code, op := range setOps {
			if op.Kind == n.Kind && op.All == n.All {
				set.Op = code
			}
		}
		for _, branch := range n.Branches {
			set.Inputs = append(set.Inputs, w.rel(branch))
		}
		return &pb.Rel{RelType: &pb.Rel_Set{Set: set}}
	}
	unsupported("a query that evaluates PromQL or reads a state")
	return nil
}

// direct says what is the default, since substrait-go cannot read a relation that does not.
func direct() *pb.RelCommon {
	return &pb.RelCommon{EmitKind: &pb.RelCommon_Direct_{Direct: &pb.RelCommon_Direct{}}}
}

// project gives only the fields, where Substrait would give them after the width columns of its input.
func project(input *pb.Rel, width int, fields []*pb.Expression) *pb.Rel {
	emit := &pb.RelCommon_Emit{}
	for i := range fields {
		emit.OutputMapping = append(emit.OutputMapping, int32(width+i))
	}
	return &pb.Rel{RelType: &pb.Rel_Project{Project: &pb.ProjectRel{
		Common: &pb.RelCommon{EmitKind: &pb.RelCommon_Emit_{Emit: emit}}, Input: input, Expressions: fields,
	}}}
}

func writeSchema(schema ir.Schema) *pb.NamedStruct {
	out := &pb.NamedStruct{Struct: &pb.Type_Struct{Nullability: pb.Type_NULLABILITY_REQUIRED}}
	for i, c := range schema {
		if c.Name == "" {
			c.Name = "column" + strconv.Itoa(i+1)
		}
		out.Names, out.Struct.Types = append(out.Names, c.Name), append(out.Struct.Types, writeType(c.Type))
	}
	return out
}

func (w *writer) filter(input *pb.Rel, condition ir.Expr) *pb.Rel {
	return &pb.Rel{RelType: &pb.Rel_Filter{Filter: &pb.FilterRel{Common: direct(), Input: input, Condition: w.expr(condition)}}}
}

//nolint:staticcheck // a consumer that lacks the newer form takes it for no rows
func writeValues(n *ir.Values) *pb.Rel {
	table := &pb.ReadRel_VirtualTable{}
	for _, row := range n.Rows {
		fields := &pb.Expression_Literal_Struct{}
		for _, v := range row {
			fields.Fields = append(fields.Fields, writeLiteral(v).GetLiteral())
		}
		table.Values = append(table.Values, fields)
	}
	return &pb.Rel{RelType: &pb.Rel_Read{Read: &pb.ReadRel{Common: direct(), BaseSchema: writeSchema(n.Schema()), ReadType: &pb.ReadRel_VirtualTable_{VirtualTable: table}}}}
}

func (w *writer) sort(input ir.Node, keys []ir.SortKey) *pb.Rel {
	if len(keys) == 0 {
		return w.rel(input)
	}
	return &pb.Rel{RelType: &pb.Rel_Sort{Sort: &pb.SortRel{Common: direct(), Input: w.rel(input), Sorts: w.order(keys)}}}
}

func (w *writer) limit(n *ir.Limit) *pb.Rel {
	if n.NaNLast || n.CountFrom != nil {
		unsupported("PromQL's topk")
	}
	if len(n.Per) > 0 {
		// Substrait has no limit for each group, so the rows are numbered and filtered.
		calls := []ir.WindowCall{{Measure: ir.Measure{Fn: ir.RowNumber, Type: ir.Int64.Type()}}}
		numbered := ir.Window{Input: n.Input, Partition: n.Per, Order: n.Order, Calls: calls}.Build()
		number := numbered.Schema().Ref(len(n.Schema()))
		conditions := []ir.Expr{ir.Predicate(ir.Gt, number, typing.Int(n.Offset))}
		if last := n.Offset + n.Count; n.Count != ir.NoLimit && last >= 0 {
			conditions = append(conditions, ir.Predicate(ir.Le, number, typing.Int(last)))
		}
		return w.operator(ir.Project{Input: ir.Where(numbered, conditions...), Exprs: n.Schema().Refs()}.Build())
	}
	fetch := &pb.FetchRel{Common: direct(), Input: w.sort(n.Input, n.Order), OffsetMode: &pb.FetchRel_OffsetExpr{OffsetExpr: writeLiteral(ir.IntValue(n.Offset))}}
	if n.Count != ir.NoLimit {
		fetch.CountMode = &pb.FetchRel_CountExpr{CountExpr: writeLiteral(ir.IntValue(n.Count))}
	}
	return &pb.Rel{RelType: &pb.Rel_Fetch{Fetch: fetch}}
}

func (w *writer) aggregate(n *ir.Aggregate) *pb.Rel {
	a := &pb.AggregateRel{Common: direct(), Input: w.rel(n.Input), GroupingExpressions: w.exprList(n.Keys)}
	for _, m := range n.Measures {
		a.Measures = append(a.Measures, &pb.AggregateRel_Measure{Measure: w.measure(m), Filter: w.expr(m.Filter)})
	}
	sets := n.Sets
	if len(sets) == 0 {
		sets = [][]int{make([]int, len(n.Keys))}
		for i := range n.Keys {
			sets[0][i] = i
		}
	}
	// Substrait tells a row's set by its position, and the IR by the keys that it lacks.
	width := len(n.Keys) + len(n.Measures)
	var marks []ir.Expr
	for i, set := range sets {
		g := &pb.AggregateRel_Grouping{}
		for _, key := range set {
			g.ExpressionReferences = append(g.ExpressionReferences, uint32(key))
		}
		position := ir.NewConst(ir.Value{Type: ir.Int32.Type(), Int: int64(i)})
		a.Groupings, marks = append(a.Groupings, g), append(marks, ir.Predicate(ir.Eq, ir.NewRef(width, position.Type()), position), typing.Int(leftOut(set, len(n.Keys))))
	}
	rel := &pb.Rel{RelType: &pb.Rel_Aggregate{Aggregate: a}}
	fields := n.Schema().Refs()[:width]
	switch len(n.Sets) {
	case 0:
		return rel
	case 1:
		return project(rel, width, w.exprList(append(fields, marks[1])))
	}
	marks = slices.Delete(marks, len(marks)-2, len(marks)-1) // the last is the ELSE
	return project(rel, width+1, w.exprList(append(fields, ir.NewCall(ir.Case, ir.Int64.Type(), marks...))))
}

func (w *writer) join(n *ir.Join) *pb.Rel {
	kind := n.Kind
	if kind == ir.SingleJoin && hasOnePartner(n) {
		kind = ir.LeftJoin // which every consumer has
	}
	join := func(left *pb.Rel, on ...ir.Expr) *pb.Rel {
		return &pb.Rel{RelType: &pb.Rel_Join{Join: &pb.JoinRel{Common: direct(), Left: left, Right: w.rel(n.Right), Expression: w.expr(ir.AllOf(on...)), Type: joinTypes[kind][0]}}}
	}
	switch {
	case joinTypes[n.Kind] == nil:
		unsupported("PromQL's vector matching")
	case n.On == nil && (kind == ir.InnerJoin || kind == ir.LeftJoin && hasOneRow(n.Right)):
		return &pb.Rel{RelType: &pb.Rel_Cross{Cross: &pb.CrossRel{Common: direct(), Left: w.rel(n.Left), Right: w.rel(n.Right)}}}
	case n.Kind != ir.MarkJoin:
		return join(w.rel(n.Left), n.On)
	}
	// Consumers differ on when a mark is NULL, so each is only asked whether it is true. A second mark
	// finds the rows whose test is NULL.
	width, boolean := len(n.Left.Schema()), ir.Bool.Type()
	marked := func(i int) ir.Expr { return ir.Predicate(ir.NotDistinct, ir.NewRef(width+i, boolean), ir.True) }
	first := project(join(w.rel(n.Left), n.On, n.Test), width+1, w.exprList(append(n.Left.Schema().Refs(), marked(0))))
	if n.Test == nil {
		return first
	}
	w.consumers[n.Right.ID()]++
	w.inlines = w.inlines && w.exprs < maxExprs/64 // marks within marks double the plan each time
	unknown := ir.Remap(ir.AllOf(n.On, ir.Predicate(ir.IsNull, n.Test)), func(c int) int {
		if c >= width {
			return c + 1 // past the first mark
		}
		return c
	})
	value := ir.NewCall(ir.Case, boolean, marked(0), ir.True, marked(1), ir.NewConst(ir.NullValue(boolean)), ir.False)
	return project(join(first, unknown), width+2, w.exprList(append(n.Left.Schema().Refs(), value)))
}

// hasOnePartner reports whether no left row of a join can have two partners.
func hasOnePartner(n *ir.Join) bool {
	keys, _ := n.Keys()
	var fixed []ir.Expr
	for _, k := range keys {
		fixed = append(fixed, k.Right)
	}
	for right := n.Right; ; right = right.Inputs()[0] {
		switch r := right.(type) {
		case *ir.Project:
			fixed = ir.SubstituteAll(fixed, r.Exprs)
		case *ir.Filter:
		case *ir.Limit:
			return r.Count >= 0 && r.Count <= 1 && len(r.Per) == 0
		case *ir.Aggregate:
			return len(r.Sets) == 0 && !slices.ContainsFunc(r.Schema().Refs()[:len(r.Keys)], func(key ir.Expr) bool {
				return !slices.ContainsFunc(fixed, func(e ir.Expr) bool { return e.ID() == key.ID() })
			})
		default:
			return false
		}
	}
}

func hasOneRow(n ir.Node) bool {
	if p, ok := n.(*ir.Project); ok {
		return hasOneRow(p.Input)
	}
	a, ok := n.(*ir.Aggregate)
	return ok && len(a.Keys) == 0 && len(a.Sets) == 0
}

// maxInlined is the most nodes that a plan may have with each shared one written out.
const maxInlined = 2000

// treeSize counts those nodes, up to just over the limit.
func treeSize(root ir.Node) int {
	sizes := map[ir.ID]int{}
	ir.Walk(root, func(n ir.Node) {
		size := 1
		for _, in := range n.Inputs() {
			size += sizes[in.ID()]
		}
		sizes[n.ID()] = min(size, maxInlined+1)
	})
	return sizes[root.ID()]
}
