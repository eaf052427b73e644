package summaries

import (
	"math"

	"github.com/asapd/asapd/ir"
)

// Covariance holds the means of two numbers, and the sums of products of the distances from them. Unlike
// sums of squares, these lose no digits where the spread is small beside the mean. A statistic of one
// number gives it as both. The zero value has no values.
type Covariance struct {
	count    float64
	x, y     axis
	products float64
	infinite bool // an input was, so a result that is not finite is no overflow
}

// axis is one of the numbers. Its mean is kept as a distance from its first value, which saves the mean's own digits.
type axis struct{ origin, mean, squares float64 }

// merge returns the distance between the two means. share is the other's part of all values.
func (a *axis) merge(other *axis, count, share float64) (gap float64) {
	gap = (other.origin - a.origin) + (other.mean - a.mean)
	a.mean += gap * share
	a.squares += other.squares + gap*gap*count*share
	return gap
}

// Add adds a pair of values.
func (c *Covariance) Add(y, x float64) {
	xx, yy := x-x, y-y // NaN unless the value is finite
	c.Include(&Covariance{count: 1, x: axis{x, 0, xx}, y: axis{y, 0, yy}, products: xx + yy, infinite: math.IsNaN(xx + yy)})
}

// Include adds the values of another.
func (c *Covariance) Include(other *Covariance) {
	if other.count == 0 {
		return
	}
	if c.count == 0 {
		*c = *other
		return
	}
	share := other.count / (c.count + other.count)
	dx, dy := c.x.merge(&other.x, c.count, share), c.y.merge(&other.y, c.count, share)
	c.products += other.products + dx*dy*c.count*share
	c.count += other.count
	c.infinite = c.infinite || other.infinite
}

// Overflowed reports whether finite values were too far apart for a double.
func (c *Covariance) Overflowed() bool {
	return !c.infinite && !(math.Abs(c.x.squares) <= math.MaxFloat64 && math.Abs(c.y.squares) <= math.MaxFloat64)
}

// Statistic returns the one of [ir.Statistics] that has a name, or false where that is NULL.
func (c *Covariance) Statistic(name string) (float64, bool) {
	n, xx, yy, xy := c.count, c.x.squares, c.y.squares, c.products
	switch name {
	case ir.VarPop.Name, ir.CovarPop.Name:
		return xy / n, n > 0
	case ir.VarSamp.Name, ir.CovarSamp.Name:
		return xy / (n - 1), n > 1
	case ir.StddevPop.Name:
		return math.Sqrt(xx / n), n > 0
	case ir.StddevSamp.Name:
		return math.Sqrt(xx / (n - 1)), n > 1
	case ir.Corr.Name:
		return xy / math.Sqrt(xx*yy), xx != 0 && yy != 0
	case ir.RegrSlope.Name:
		return xy / xx, xx != 0
	case ir.RegrSXX.Name:
		return xx, n > 0
	case ir.RegrSYY.Name:
		return yy, n > 0
	case ir.RegrSXY.Name:
		return xy, n > 0
	case ir.RegrR2.Name:
		if yy == 0 {
			return 1, xx != 0
		}
		return xy * xy / (xx * yy), xx != 0
	}
	return c.y.origin + c.y.mean - (c.x.origin+c.x.mean)*xy/xx, xx != 0
}

// Merge implements [Summary].
func (c *Covariance) Merge(other Summary) error {
	o, ok := other.(*Covariance)
	if !ok {
		return errOtherSketch
	}
	c.Include(o)
	return nil
}

// Bytes implements [Summary].
func (c *Covariance) Bytes() int { return 80 }

func (c *Covariance) fields() [8]*float64 {
	return [...]*float64{&c.count, &c.x.origin, &c.x.mean, &c.x.squares, &c.y.origin, &c.y.mean, &c.y.squares, &c.products}
}

// AppendBinary implements [Summary].
func (c *Covariance) AppendBinary(b []byte) ([]byte, error) {
	b = appendHeader(b, ir.Sketch{Family: ir.Moments})
	for _, field := range c.fields() {
		b = appendFloat(b, *field)
	}
	if c.infinite {
		return append(b, 1), nil
	}
	return append(b, 0), nil
}

func (c *Covariance) decode(r *reader) {
	for _, field := range c.fields() {
		*field = r.float()
	}
	c.infinite = r.count() != 0
}
