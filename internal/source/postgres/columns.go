package postgres

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/pgcatalog"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// understanding says how much asapd knows of a column's type.
type understanding int

const (
	// whole is for a type that asapd has too.
	whole understanding = iota
	// asLabel, asUUID and asAddress are for an enum, a UUID and an inet, which are read as texts. Those tell values apart, and no more.
	asLabel
	asUUID
	asAddress
	// unknown is for any other. The column is listed, so that names resolve as they do in PostgreSQL, but never read.
	unknown
)

// column is one as the catalog describes it.
type column struct {
	Name     string
	TypeOID  uint32 // of a domain, its base's
	Modifier int32
	Labels   string // of an enum
	// Bytewise says that its texts are ordered by their bytes, and Exact that they are equal only if their bytes are.
	Bytewise, Exact bool
	// Usual says that it has the collation of the database, or none.
	Usual bool
	// Leads says that an index or the partitioning starts with it.
	Leads bool
}

// read returns the type that the column is read as.
func (c column) read() (ir.Type, understanding) {
	t := pgcatalog.TypeWithOID(c.TypeOID)
	switch {
	case !c.Exact:
		return ir.Text.Type(), unknown
	case c.Labels != "":
		return ir.Text.Type(), asLabel
	case c.TypeOID == pgtype.UUIDOID:
		return ir.Text.Type(), asUUID
	case c.TypeOID == pgtype.InetOID:
		return ir.Text.Type(), asAddress
	case c.TypeOID == pgtype.VarcharOID:
		return ir.Text.Type(), whole
	case t.Kind == ir.Unknown || t.Kind == ir.Array || t.Kind == ir.OID:
		return ir.Text.Type(), unknown
	case t.Kind == ir.Numeric && c.Modifier > 0:
		const header = 4
		precision, scale := int(c.Modifier-header)>>16, int(c.Modifier-header)&0xffff
		if precision <= ir.MaxPrecision && scale <= precision {
			return ir.DecimalType(precision, scale), whole
		}
	}
	return t, whole
}

// term returns the SQL that has the column's values as they are read.
func (c column) term() string {
	name := pgx.Identifier{c.Name}.Sanitize()
	switch _, how := c.read(); how {
	case whole:
		return name
	case asAddress: // whose cast to text is not how it is shown
		return "abbrev(" + name + ")"
	default:
		return name + "::text"
	}
}

// sentAs returns the type in whose binary form a value travels.
func sentAs(t ir.Type) string {
	switch t.Kind {
	case ir.Int16, ir.Int32, ir.Int64:
		return "int8"
	case ir.Float32, ir.Float64:
		return "float8"
	case ir.Bool, ir.Date, ir.Time, ir.Timestamp, ir.TimestampTZ, ir.Interval:
		return t.String()
	}
	return "text"
}

// The binary forms count from the year 2000.
const (
	epochDays   = 10957
	epochMicros = epochDays * 86400 * 1e6
)

var errInfinite = sqlstate.FeatureNotSupported.Errorf("a date, time or interval is infinite, which asapd cannot hold")

// decode puts a value that was sent as [sentAs] says into a row of a vector.
func decode(into *vector.Vector, row int, t ir.Type, data []byte) error {
	be := binary.BigEndian
	switch t.Kind {
	case ir.Bool:
		vector.Values[bool](into)[row] = data[0] != 0
	case ir.Int16, ir.Int32, ir.Int64, ir.Time:
		vector.Values[int64](into)[row] = int64(be.Uint64(data))
	case ir.Float32, ir.Float64:
		vector.Values[float64](into)[row] = math.Float64frombits(be.Uint64(data))
	case ir.Timestamp, ir.TimestampTZ:
		micros := int64(be.Uint64(data))
		if micros == math.MinInt64 || micros > math.MaxInt64-epochMicros {
			return errInfinite
		}
		vector.Values[int64](into)[row] = micros + epochMicros
	case ir.Date:
		days := int32(be.Uint32(data))
		if days == math.MinInt32 || days == math.MaxInt32 {
			return errInfinite
		}
		vector.Values[int64](into)[row] = int64(days) + epochDays
	case ir.Interval:
		span := vector.Interval{Micros: int64(be.Uint64(data)), Days: int32(be.Uint32(data[8:])), Months: int32(be.Uint32(data[12:]))}
		if span.Months == math.MinInt32 || span.Months == math.MaxInt32 {
			return errInfinite
		}
		vector.Values[vector.Interval](into)[row] = span
	case ir.Text, ir.JSON:
		vector.Values[string](into)[row] = string(data)
	default:
		value, err := ir.ParseValue(string(data), t, time.UTC)
		if err != nil {
			return err
		}
		into.Set(row, value)
	}
	return nil
}
