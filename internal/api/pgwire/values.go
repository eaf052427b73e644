package pgwire

import (
	"encoding/binary"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// The binary format counts from the year 2000.
const epochDays, epochMicros = 10957, 10957 * 86400 * 1e6

func encode(types *pgtype.Map, v ir.Value, asBinary bool, zone *time.Location) ([]byte, error) {
	be, kind := binary.BigEndian, v.Type.Kind
	switch {
	case v.Null:
		return nil, nil
	case !asBinary:
		return append([]byte{}, v.Output(zone)...), nil
	}
	switch kind {
	case ir.Bool:
		return []byte{byte(v.Int)}, nil
	case ir.Int16:
		return be.AppendUint16(nil, uint16(v.Int)), nil
	case ir.Int32, ir.OID:
		return be.AppendUint32(nil, uint32(v.Int)), nil
	case ir.Array:
		return encodeArray(types, v, zone)
	case ir.Int64, ir.Time:
		return be.AppendUint64(nil, uint64(v.Int)), nil
	case ir.Float32:
		return be.AppendUint32(nil, math.Float32bits(float32(v.Float))), nil
	case ir.Float64:
		return be.AppendUint64(nil, math.Float64bits(v.Float)), nil
	case ir.Decimal, ir.Numeric:
		var number pgtype.Numeric
		if err := number.Scan(v.Format(zone)); err != nil {
			return nil, err
		}
		if x := v.Number(); x.IsFinite() { // Scan may drop trailing zeros
			number.Int, number.Exp = x.Unscaled(), int32(-x.Scale())
		}
		return types.Encode(pgtype.NumericOID, pgtype.BinaryFormatCode, number, nil)
	case ir.Date:
		return be.AppendUint32(nil, uint32(v.Int-epochDays)), nil
	case ir.Timestamp, ir.TimestampTZ:
		return be.AppendUint64(nil, uint64(v.Int-epochMicros)), nil
	case ir.Interval:
		return be.AppendUint32(be.AppendUint32(be.AppendUint64(nil, uint64(v.Int)), uint32(v.Days)), uint32(v.Months)), nil
	case ir.JSON:
		return append([]byte{1}, v.Text...), nil
	}
	return append([]byte{}, v.Format(zone)...), nil
}

// decode reads a parameter that was sent as the type oid, and that the plan reads as t.
func decode(types *pgtype.Map, data []byte, isBinary bool, oid uint32, t ir.Type, zone *time.Location) (v ir.Value, err error) {
	if data == nil {
		return ir.NullValue(t), nil
	}
	if isBinary && t.Kind == ir.Array {
		return decodeArray(types, data, t, zone)
	}
	if isBinary {
		if data, err = textOf(types, data, oid); err != nil {
			return v, err
		}
	}
	text := string(data)
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return v, sqlstate.CharacterNotInRepertoire.Errorf("invalid byte sequence for encoding UTF8")
	}
	return ir.ParseValue(text, t, zone)
}

func textOf(types *pgtype.Map, data []byte, oid uint32) (text []byte, err error) {
	malformed := invalidBinary.Errorf("incorrect binary data format for the type with OID %d", oid)
	switch oid {
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID, pgtype.UnknownOID, pgtype.JSONOID:
		return data, nil
	case pgtype.JSONBOID:
		if len(data) == 0 || data[0] != 1 {
			return nil, malformed
		}
		return data[1:], nil
	}
	known, ok := types.TypeForOID(oid)
	if !ok || pgcatalog.TypeWithOID(oid).Kind == ir.Unknown {
		return nil, sqlstate.FeatureNotSupported.Errorf("a parameter of the type with OID %d must be sent as text", oid)
	}
	value, err := known.Codec.DecodeValue(types, oid, pgtype.BinaryFormatCode, data)
	if err == nil {
		text, err = types.Encode(oid, pgtype.TextFormatCode, value, nil)
	}
	if err != nil {
		return nil, malformed
	}
	return text, nil
}
