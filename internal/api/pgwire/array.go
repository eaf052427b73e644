package pgwire

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/crypto/cryptobyte"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/pgtext"
	"github.com/asapd/asapd/ir"
)

// In binary, an array is its number of dimensions, whether it has a NULL, its element's type, each
// dimension's length and first position, and each item after its length. All numbers have 32 bits.

const nullLength = math.MaxUint32

func encodeArray(types *pgtype.Map, v ir.Value, zone *time.Location) ([]byte, error) {
	items := v.Items()
	hasNull := slices.ContainsFunc(items, func(item ir.Value) bool { return item.Null })
	header := []uint32{uint32(min(len(items), 1)), uint32(vector.Bit(hasNull)), pgcatalog.TypeOf(v.Type.Element.Type()).OID}
	if len(items) > 0 {
		header = append(header, uint32(len(items)), 1)
	}
	out, err := binary.Append(nil, binary.BigEndian, header)
	for i := 0; i < len(items) && err == nil; i++ {
		var data []byte
		data, err = encode(types, items[i], true, zone)
		length := uint32(len(data))
		if items[i].Null {
			length = nullLength
		}
		out = append(binary.BigEndian.AppendUint32(out, length), data...)
	}
	return out, err
}

func decodeArray(types *pgtype.Map, data []byte, t ir.Type, zone *time.Location) (ir.Value, error) {
	malformed := invalidBinary.Errorf("incorrect binary data format for the type %s", t)
	in := cryptobyte.String(data)
	var dimensions, oid, count uint32
	if !in.ReadUint32(&dimensions) || !in.Skip(4) || !in.ReadUint32(&oid) {
		return ir.Value{}, malformed
	}
	first := uint32(1)
	if dimensions > 0 && (!in.ReadUint32(&count) || !in.ReadUint32(&first)) {
		return ir.Value{}, malformed
	}
	if dimensions > 1 || first != 1 {
		return ir.Value{}, pgtext.ErrArrayShape
	}
	var items []ir.Value
	for range count {
		var length uint32
		var encoded []byte
		if !in.ReadUint32(&length) || length != nullLength && !in.ReadBytes(&encoded, int(length)) {
			return ir.Value{}, malformed
		}
		item, err := decode(types, encoded, true, oid, t.Element.Type(), zone)
		if err != nil {
			return ir.Value{}, err
		}
		items = append(items, item)
	}
	if !in.Empty() {
		return ir.Value{}, malformed
	}
	return ir.ArrayValue(t, items), nil
}
