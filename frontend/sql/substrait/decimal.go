package substrait

import "github.com/asapd/asapd/ir"

// decimalResult returns the type that functions_arithmetic_decimal.yaml derives for an operator.
func decimalResult(name string, left, right ir.Type) ir.Type {
	leftScale, rightScale := int(left.Scale), int(right.Scale)
	leftWhole, rightWhole := int(left.Precision)-leftScale, int(right.Precision)-rightScale
	scale := max(leftScale, rightScale)
	whole := max(leftWhole, rightWhole) + 1
	switch name {
	case "multiply":
		scale = leftScale + rightScale
		whole = leftWhole + rightWhole + 1
	case "divide":
		scale = max(6, leftScale+int(right.Precision)+1)
		whole = leftWhole + int(right.Precision)
	case "modulus":
		whole = min(leftWhole, rightWhole)
	}
	if whole+scale > ir.MaxPrecision {
		scale = max(ir.MaxPrecision-whole, min(scale, 6))
	}
	return ir.DecimalType(max(1, min(whole+scale, ir.MaxPrecision)), scale)
}
