package ir

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"math"

	"github.com/zeebo/xxh3"
)

// ID is the 128-bit structural hash of a node or an expression. Equal IDs mean the same thing.
type ID struct{ hi, lo uint64 }

func (id ID) String() string {
	return hex.EncodeToString(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 16), id.hi), id.lo))
}

// Compare gives IDs an arbitrary but stable order.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.hi, other.hi), cmp.Compare(id.lo, other.lo))
}

// digest collects what identifies a thing. Lists and strings carry their lengths, so that no two
// different things collect the same bytes.
type digest []byte

func newDigest(tag string) digest { return make(digest, 0, 256).text(tag) }

func (d digest) int(i int64) digest { return binary.AppendVarint(d, i) }
func (d digest) float(f float64) digest {
	return binary.LittleEndian.AppendUint64(d, math.Float64bits(f))
}
func (d digest) text(s string) digest { return append(d.int(int64(len(s))), s...) }
func (d digest) typ(t Type) digest {
	return append(d, byte(t.Kind), t.Precision, t.Scale, byte(t.Element))
}

func (d digest) bool(b bool) digest {
	if b {
		return append(d, 1)
	}
	return append(d, 0)
}

func (d digest) id(id ID) digest {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(d, id.hi), id.lo)
}

func (d digest) ints(is []int) digest {
	d = d.int(int64(len(is)))
	for _, i := range is {
		d = d.int(int64(i))
	}
	return d
}

func (d digest) value(v Value) digest {
	d = d.typ(v.Type).bool(v.Null)
	if v.Null {
		return d
	}
	return d.int(v.Int).int(v.High).float(v.Float).text(v.Text).int(int64(v.Months)).int(int64(v.Days))
}

// expr adds an expression, which may be nil.
func (d digest) expr(e Expr) digest {
	if e == nil {
		return d.id(ID{})
	}
	return d.id(e.ID())
}

func (d digest) exprs(es []Expr) digest {
	d = d.int(int64(len(es)))
	for _, e := range es {
		d = d.expr(e)
	}
	return d
}

func (d digest) order(keys []SortKey) digest {
	d = d.int(int64(len(keys)))
	for _, k := range keys {
		d = d.expr(k.Expr).bool(k.Descending).bool(k.NullsFirst)
	}
	return d
}

func (d digest) sum() ID {
	h := xxh3.Hash128(d)
	return ID{h.Hi, h.Lo}
}
