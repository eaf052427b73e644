package pass1

import "github.com/asapd/asapd/ir"

const mayReachError reason = "an input can fail, and under a limit another order of reading might reach that error"

// chooseBuildSides holds the side with fewer rows in memory, and streams the other.
func chooseBuildSides(o *optimizer, root ir.Node) ir.Node {
	careful := o.stopsEarly()
	return eachNode(func(o *optimizer, n ir.Node) ir.Node {
		j, ok := n.(*ir.Join)
		if !ok || onGrid(n) || j.BuildLeft == (o.sizes.Rows(j.Left) < o.sizes.Rows(j.Right)) {
			return n
		}
		if careful && n.Traits().Has(ir.Raises) {
			o.decline(mayReachError, nil, n)
			return n
		}
		flipped := *j
		flipped.BuildLeft = !j.BuildLeft
		return flipped.Build()
	})(o, root)
}
