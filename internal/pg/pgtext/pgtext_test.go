package pgtext

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/pg/pgtime"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// The spellings themselves are checked against PostgreSQL in internal/e2e/sqltest.

func readsBack[T comparable](t *testing.T, v T, text string, parse func(string) (T, error)) {
	t.Helper()
	if got, err := parse(text); err != nil || got != v {
		t.Fatalf("%v was written as %q, which reads as %v, %v", v, text, got, err)
	}
}

func TestValuesReadBack(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	signed := func(limit int64) int64 { return (r.Int64N(2*limit) - limit) >> r.IntN(50) }
	for range 5000 {
		ts := signed(2e17)
		readsBack(t, ts, FormatInstant(ts, time.UTC), func(s string) (int64, error) { return ParseInstant(s, time.UTC) })
		readsBack(t, ts/pgtime.Day, FormatDate(ts/pgtime.Day), ParseDate)
		span := pgtime.Interval{Months: int32(signed(1e9)), Days: int32(signed(1e9)), Micros: signed(9e15)}
		readsBack(t, span, FormatInterval(span), func(s string) (pgtime.Interval, error) { return ParseInterval(s, "second") })
		if f := math.Float64frombits(r.Uint64()); !math.IsNaN(f) {
			readsBack(t, f, FormatFloat(f, 64), func(s string) (float64, error) { return ParseFloat(s, 64) })
		}
		digits, scale := signed(1e18), r.IntN(25)
		readsBack(t, digits, FormatDecimal(big.NewInt(digits), scale), func(s string) (int64, error) {
			n, err := ParseFixed(s, 38, scale)
			if err != nil {
				return 0, err
			}
			return n.Int64(), nil
		})
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestBadTextIsRefused(t *testing.T) {
	for code, errs := range map[sqlstate.Code][]error{
		sqlstate.InvalidTextRepresentation: {
			errorOf(ParseBool("o")), errorOf(ParseInt("", 64)), errorOf(ParseInt("1e3", 64)), errorOf(ParseFloat("1,5", 64)),
			errorOf(ParseFixed(".", 5, 0)), errorOf(ParseTextArray("{a,{b}}")), CheckJSON("{} {}"),
		},
		sqlstate.NumericValueOutOfRange: {
			errorOf(ParseInt("32768", 16)), errorOf(ParseFloat("1e-400", 64)), errorOf(ParseFixed("99.95", 3, 1)), errorOf(ParseFixed("1e999999999999999999999", 3, 1)),
		},
		sqlstate.InvalidDatetimeFormat: {
			errorOf(ParseDate("2024-01")), errorOf(ParseInstant("2024-01-01 10:00 Mars", time.UTC)), errorOf(ParseInstant("2024-01-011", time.UTC)),
			errorOf(ParseInterval("1 day 1 day", "second")), errorOf(ParseInterval("P", "second")), errorOf(ParseInterval("1 fortnight", "second")),
		},
		sqlstate.DatetimeFieldOverflow: {
			errorOf(ParseDate("13/01/2024")), errorOf(ParseTimestamp("2024-01-01 25:00")), errorOf(ParseInterval("99999999999 days", "second")),
		},
	} {
		for i, err := range errs {
			if sqlstate.Of(err, "") != code {
				t.Errorf("case %d of %s: got %v", i, code, err)
			}
		}
	}
}
