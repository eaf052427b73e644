package substrait

import (
	"encoding/binary"
	"math"
	"math/big"
	"time"

	pb "github.com/substrait-io/substrait-protobuf/go/substraitpb"
	"google.golang.org/protobuf/proto"

	"github.com/asapd/asapd/frontend/sql/internal/typing"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/ir"
)

// chosen returns the name and content of the member of a oneof that is set.
func chosen(m proto.Message) (name string, content proto.Message) {
	r := m.ProtoReflect()
	field := r.WhichOneof(r.Descriptor().Oneofs().Get(0))
	if field == nil {
		return "an empty " + string(r.Descriptor().Name()), nil
	}
	if field.Message() != nil {
		content = r.Get(field).Message().Interface()
	}
	return string(field.Name()), content
}

var kindsByName = map[string]ir.Kind{
	"bool": ir.Bool, "i8": ir.Int16, "i16": ir.Int16, "i32": ir.Int32, "i64": ir.Int64, "fp32": ir.Float32, "fp64": ir.Float64,
	"string": ir.Text, "varchar": ir.Text, "fixed_char": ir.Text, "date": ir.Date, "timestamp": ir.Timestamp, "precision_timestamp": ir.Timestamp,
	"timestamp_tz": ir.TimestampTZ, "precision_timestamp_tz": ir.TimestampTZ,
	"interval_year": ir.Interval, "interval_day": ir.Interval, "interval_compound": ir.Interval,
}

// knownType returns the Unknown type for one that the IR lacks.
func (r *reader) knownType(t *pb.Type) ir.Type {
	if d := t.GetDecimal(); d != nil && d.Precision >= 1 && d.Precision <= ir.MaxPrecision && d.Scale >= 0 && d.Scale <= d.Precision {
		return ir.DecimalType(int(d.Precision), int(d.Scale))
	}
	if varied, ok := r.variations[t.GetString_().GetTypeVariationReference()+t.GetFp64().GetTypeVariationReference()]; ok {
		return varied
	}
	name, _ := chosen(t)
	return kindsByName[name].Type()
}

func (r *reader) typ(t *pb.Type) ir.Type {
	known := r.knownType(t)
	if known.Kind == ir.Unknown {
		name, _ := chosen(t)
		unsupported("the type %s", name)
	}
	return known
}

func writeType(t ir.Type) *pb.Type {
	if t.Kind == ir.OID || t.Element == ir.OID {
		unsupported("the type oid")
	}
	const nullable = pb.Type_NULLABILITY_NULLABLE
	out := &pb.Type{}
	switch t.Kind {
	case ir.Bool:
		out.Kind = &pb.Type_Bool{Bool: &pb.Type_Boolean{Nullability: nullable}}
	case ir.Int16:
		out.Kind = &pb.Type_I16_{I16: &pb.Type_I16{Nullability: nullable}}
	case ir.Int32:
		out.Kind = &pb.Type_I32_{I32: &pb.Type_I32{Nullability: nullable}}
	case ir.Int64:
		out.Kind = &pb.Type_I64_{I64: &pb.Type_I64{Nullability: nullable}}
	case ir.Float32:
		out.Kind = &pb.Type_Fp32{Fp32: &pb.Type_FP32{Nullability: nullable}}
	case ir.Float64, ir.Numeric:
		out.Kind = &pb.Type_Fp64{Fp64: &pb.Type_FP64{Nullability: nullable, TypeVariationReference: variationAnchor(t)}}
	case ir.Decimal:
		out.Kind = &pb.Type_Decimal_{Decimal: &pb.Type_Decimal{Nullability: nullable, Precision: int32(t.Precision), Scale: int32(t.Scale)}}
	case ir.Text, ir.JSON, ir.Time, ir.Array:
		out.Kind = &pb.Type_String_{String_: &pb.Type_String{Nullability: nullable, TypeVariationReference: variationAnchor(t)}}
	case ir.Date:
		out.Kind = &pb.Type_Date_{Date: &pb.Type_Date{Nullability: nullable}}
	case ir.Timestamp:
		out.Kind = &pb.Type_PrecisionTimestamp_{PrecisionTimestamp: &pb.Type_PrecisionTimestamp{Nullability: nullable, Precision: 6}}
	case ir.TimestampTZ:
		out.Kind = &pb.Type_PrecisionTimestampTz{PrecisionTimestampTz: &pb.Type_PrecisionTimestampTZ{Nullability: nullable, Precision: 6}}
	case ir.Interval:
		out.Kind = &pb.Type_IntervalCompound_{IntervalCompound: &pb.Type_IntervalCompound{Nullability: nullable, Precision: 6}}
	default:
		unsupported("the type %s", t)
	}
	return out
}

// literal gives a string no type yet, since DataFusion compares dates with strings before it coerces them.
//
//nolint:staticcheck // producers still write the deprecated forms
func (r *reader) literal(l *pb.Expression_Literal) ir.Expr {
	name, _ := chosen(l)
	v := ir.Value{Type: kindsByName[name].Type()}
	switch x := l.GetLiteralType().(type) {
	case *pb.Expression_Literal_Null:
		v = ir.NullValue(r.knownType(x.Null))
	case *pb.Expression_Literal_Boolean:
		v = ir.BoolValue(x.Boolean)
	case *pb.Expression_Literal_I8, *pb.Expression_Literal_I16, *pb.Expression_Literal_I32, *pb.Expression_Literal_I64:
		v.Int = int64(l.GetI8()) + int64(l.GetI16()) + int64(l.GetI32()) + l.GetI64()
	case *pb.Expression_Literal_Fp32:
		v.Float = float64(x.Fp32)
	case *pb.Expression_Literal_Fp64:
		v.Float = x.Fp64
	case *pb.Expression_Literal_String_, *pb.Expression_Literal_FixedChar, *pb.Expression_Literal_VarChar_:
		v = ir.Value{Text: l.GetString_() + l.GetFixedChar() + l.GetVarChar().GetValue()}
		if varied, ok := r.variations[l.TypeVariationReference]; ok {
			v = must(typing.Parse(v.Text, varied))
		}
	case *pb.Expression_Literal_Decimal_:
		v = r.decimal(x.Decimal)
	case *pb.Expression_Literal_Date:
		v.Int = must(pgtime.CheckDate(int64(x.Date)))
	case *pb.Expression_Literal_Timestamp, *pb.Expression_Literal_TimestampTz:
		v.Int = must(pgtime.CheckTimestamp(l.GetTimestamp() + l.GetTimestampTz()))
	case *pb.Expression_Literal_PrecisionTimestamp_:
		v.Int = must(pgtime.CheckTimestamp(micros(x.PrecisionTimestamp.GetValue(), x.PrecisionTimestamp.GetPrecision())))
	case *pb.Expression_Literal_PrecisionTimestampTz:
		v.Int = must(pgtime.CheckTimestamp(micros(x.PrecisionTimestampTz.GetValue(), x.PrecisionTimestampTz.GetPrecision())))
	case *pb.Expression_Literal_IntervalYearToMonth_, *pb.Expression_Literal_IntervalDayToSecond_:
		v = interval(l.GetIntervalYearToMonth(), l.GetIntervalDayToSecond())
	case *pb.Expression_Literal_IntervalCompound_:
		v = interval(x.IntervalCompound.GetIntervalYearToMonth(), x.IntervalCompound.GetIntervalDayToSecond())
	default:
		unsupported("the literal %s", name)
	}
	return ir.NewConst(v)
}

func (r *reader) decimal(d *pb.Expression_Literal_Decimal) ir.Value {
	if len(d.GetValue()) != 16 {
		malformed("a decimal has %d bytes, not 16", len(d.GetValue()))
	}
	t := r.typ(&pb.Type{Kind: &pb.Type_Decimal_{Decimal: &pb.Type_Decimal{Precision: d.Precision, Scale: d.Scale}}})
	v := ir.Value{Type: t, Int: int64(binary.LittleEndian.Uint64(d.Value)), High: int64(binary.LittleEndian.Uint64(d.Value[8:]))}
	if v.Unscaled().CmpAbs(pgtext.PowerOfTen(int(d.Precision))) >= 0 {
		malformed("the decimal %s does not fit %s", v, t)
	}
	return v
}

// micros converts a count of 10^-precision seconds.
func micros(count int64, precision int32) int64 {
	if precision < 0 || precision > 12 {
		malformed("a time has the precision %d", precision)
	}
	n := pgtext.Rescale(big.NewInt(count), int(precision), 6)
	if !n.IsInt64() {
		malformed("a time is out of range")
	}
	return n.Int64()
}

//nolint:staticcheck // producers still write the deprecated form
func interval(long *pb.Expression_Literal_IntervalYearToMonth, short *pb.Expression_Literal_IntervalDayToSecond) ir.Value {
	time := int64(short.GetSeconds())*pgtime.Second + int64(short.GetMicroseconds()) + micros(short.GetSubseconds(), short.GetPrecision())
	return ir.IntervalValue(must(pgtime.MakeInterval(int64(long.GetYears())*12+int64(long.GetMonths()), int64(short.GetDays()), time)))
}

func writeLiteral(v ir.Value) *pb.Expression {
	l := &pb.Expression_Literal{Nullable: true}
	switch kind := v.Type.Kind; {
	case v.Null:
		l.LiteralType = &pb.Expression_Literal_Null{Null: writeType(v.Type)}
	case kind == ir.Bool:
		l.LiteralType = &pb.Expression_Literal_Boolean{Boolean: v.Int != 0}
	case kind == ir.OID || v.Type.Element == ir.OID:
		unsupported("the type oid")
	case kind == ir.Int16:
		l.LiteralType = &pb.Expression_Literal_I16{I16: int32(v.Int)}
	case kind == ir.Int32:
		l.LiteralType = &pb.Expression_Literal_I32{I32: int32(v.Int)}
	case kind == ir.Int64:
		l.LiteralType = &pb.Expression_Literal_I64{I64: v.Int}
	case kind == ir.Float32:
		l.LiteralType = &pb.Expression_Literal_Fp32{Fp32: float32(v.Float)}
	case kind == ir.Float64:
		l.LiteralType = &pb.Expression_Literal_Fp64{Fp64: v.Float}
	case kind == ir.Decimal:
		digits := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, uint64(v.Int)), uint64(v.High))
		l.LiteralType = &pb.Expression_Literal_Decimal_{Decimal: &pb.Expression_Literal_Decimal{Value: digits, Precision: int32(v.Type.Precision), Scale: int32(v.Type.Scale)}}
	case kind == ir.Numeric:
		return writeCast(writeLiteral(ir.TextValue(v.Format(time.UTC))), v.Type)
	case kind == ir.Text || variationAnchor(v.Type) != 0:
		l.LiteralType = &pb.Expression_Literal_String_{String_: v.Format(time.UTC)}
		l.TypeVariationReference = variationAnchor(v.Type)
	case kind == ir.Date:
		l.LiteralType = &pb.Expression_Literal_Date{Date: int32(v.Int)}
	case kind == ir.Timestamp:
		l.LiteralType = &pb.Expression_Literal_PrecisionTimestamp_{PrecisionTimestamp: &pb.Expression_Literal_PrecisionTimestamp{Precision: 6, Value: v.Int}}
	case kind == ir.TimestampTZ:
		l.LiteralType = &pb.Expression_Literal_PrecisionTimestampTz{PrecisionTimestampTz: &pb.Expression_Literal_PrecisionTimestamp{Precision: 6, Value: v.Int}}
	case kind == ir.Interval && max(v.Int, -v.Int)/pgtime.Second <= math.MaxInt32:
		l.LiteralType = &pb.Expression_Literal_IntervalCompound_{IntervalCompound: &pb.Expression_Literal_IntervalCompound{
			IntervalYearToMonth: &pb.Expression_Literal_IntervalYearToMonth{Years: v.Months / 12, Months: v.Months % 12},
			IntervalDayToSecond: &pb.Expression_Literal_IntervalDayToSecond{
				Days: v.Days, Seconds: int32(v.Int / pgtime.Second), Subseconds: v.Int % pgtime.Second,
				PrecisionMode: &pb.Expression_Literal_IntervalDayToSecond_Precision{Precision: 6},
			},
		}}
	default:
		unsupported("the constant %s", v)
	}
	return &pb.Expression{RexType: &pb.Expression_Literal_{Literal: l}}
}
