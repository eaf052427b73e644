package typing

import (
	"time"

	"github.com/asapd/asapd/ir"
)

// periods is extract(epoch FROM at) / seconds. Grafana groups rows by its floor, which is a time bucket.
type periods struct {
	at      ir.Expr
	seconds int64
}

// periodCount holds the floor of any periods.
var periodCount = ir.DecimalType(19, 0)

func periodsOf(e ir.Expr) (periods, bool) {
	const mostSeconds = 1e9
	quotient := ir.CallOf(e, ir.Div)
	if quotient == nil || e.Type() != numeric {
		return periods{}, false
	}
	cast := ir.CallOf(quotient.Args[0], ir.Cast)
	divisor, constant := ir.ConstOf(quotient.Args[1])
	if cast == nil || !constant || !(divisor.Float >= 1 && divisor.Float <= mostSeconds) || !divisor.Number().IsWhole() {
		return periods{}, false
	}
	epoch := ir.CallOf(cast.Args[0], ir.Extract)
	if epoch == nil || epoch.Args[0].ID() != Text("epoch").ID() || !epoch.Args[1].Type().Kind.IsTimestamp() {
		return periods{}, false
	}
	return periods{epoch.Args[1], int64(divisor.Float)}, true
}

// whole returns the floor by way of date_bin, which needs no numeric for each row, and which panes can answer.
func (p periods) whole() ir.Expr {
	width := ir.NewConst(ir.DurationValue(time.Duration(p.seconds) * time.Second))
	start := field("epoch", ir.NewCall(ir.DateBin, p.at.Type(), width, p.at, ir.NewConst(ir.Value{Type: p.at.Type()})))
	seconds := ir.NewCast(roundDecimal(ir.Floor, start, 0), bigint)
	return ir.NewCast(ir.NewCall(ir.Div, bigint, seconds, Int(p.seconds)), periodCount)
}
