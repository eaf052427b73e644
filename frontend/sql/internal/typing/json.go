package typing

import (
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

// buildObject lowers jsonb_build_object to a cast of the object's text.
func buildObject(args []ir.Expr) (ir.Expr, error) {
	if len(args)%2 != 0 {
		return nil, sqlstate.InvalidParameterValue.Errorf("argument list must have even number of elements")
	}
	parts := []ir.Expr{Text(""), Text("{")}
	for i := 0; i < len(args); i += 2 {
		nullKey := convert(Raise(sqlstate.NullValueNotAllowed, Text("a key of jsonb_build_object must not be null")), text)
		key := ir.NewCall(ir.Coalesce, text, convert(Resolve(args[i]), text), nullKey)
		value, err := jsonText(Resolve(args[i+1]))
		if err != nil {
			return nil, err
		}
		if i > 0 {
			parts = append(parts, Text(","))
		}
		parts = append(parts, jsonString(key), Text(":"), ir.NewCall(ir.Coalesce, text, value, Text("null")))
	}
	return Cast(ir.NewCall(ir.ConcatWS, text, append(parts, Text("}"))...), ir.JSON.Type())
}

func jsonString(e ir.Expr) ir.Expr {
	return convert(ir.NewCall(ir.JSONString, ir.JSON.Type(), e), text)
}

// jsonText returns the text of a value in JSON.
func jsonText(e ir.Expr) (ir.Expr, error) {
	switch kind := e.Type().Kind; {
	case kind == ir.Text || kind == ir.OID:
		return jsonString(convert(e, text)), nil
	case kind == ir.Bool || kind == ir.JSON || kind.IsNumeric():
		return convert(e, text), nil
	}
	return nil, sqlstate.FeatureNotSupported.Errorf("a value of type %s in jsonb_build_object is not supported: cast it to text", Name(e.Type()))
}
