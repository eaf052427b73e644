package typing

import (
	"slices"

	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/ir"
)

var (
	comparisons = map[string]*ir.Function{
		"=": ir.Eq, "<>": ir.Ne, "<": ir.Lt, "<=": ir.Le, ">": ir.Gt, ">=": ir.Ge,
		ir.Distinct.Infix: ir.Distinct, ir.NotDistinct.Infix: ir.NotDistinct,
	}
	arithmetic = map[string]*ir.Function{"+": ir.Add, "-": ir.Sub, "*": ir.Mul, "/": ir.Div, "%": ir.Mod}
	temporal   = map[string]*ir.Function{"+": ir.TimeAdd, "-": ir.TimeSub, "*": ir.IntervalMul, "/": ir.IntervalDiv}
	// operatorFunctions are the operators that are only another spelling of a function.
	operatorFunctions = map[string]string{
		"^": "power", "&": "bitand", "|": "bitor", "#": "bitxor", "<<": "shift_left", ">>": "shift_right",
		"~": "regexp_like", "^@": "starts_with", "->": "json_get", "->>": "json_get_text", "?": "jsonb_exists", "@>": "jsonb_contains",
	}
)

// Operator resolves l op r, with op spelled as in PostgreSQL's parse tree: LIKE is ~~.
func Operator(op string, l, r ir.Expr) (ir.Expr, error) {
	e, err := operator(op, l, r)
	if code := sqlstate.Of(err, ""); e == nil && err == nil || code == sqlstate.UndefinedFunction || code == sqlstate.DatatypeMismatch {
		return nil, sqlstate.UndefinedFunction.Errorf("operator does not exist: %s %s %s", Name(l.Type()), op, Name(r.Type()))
	}
	return e, err
}

// operator returns neither a result nor an error if there is no such operator.
func operator(op string, l, r ir.Expr) (ir.Expr, error) {
	if (isArray(l) || isArray(r)) && !slices.Contains([]string{"#>", "#>>", "?|", "?&"}, op) {
		return arrayOperator(op, l, r)
	}
	switch op {
	case "!~", "!~*", "!~~", "!~~*":
		e, err := operator(op[1:], l, r)
		if err != nil {
			return nil, err
		}
		return ir.Predicate(ir.Not, e), nil
	case "~~":
		return apply(ir.Like, []ir.Signature{{Result: ir.Bool, Args: []ir.Kind{ir.Text, ir.Text}}}, l, r)
	case "~~*":
		return apply(ir.ILike, []ir.Signature{{Result: ir.Bool, Args: []ir.Kind{ir.Text, ir.Text}}}, l, r)
	case "~*":
		return Call("regexp_like", l, r, Text("i"))
	case "<@":
		return operator("@>", r, l)
	case "||":
		return concatenate(l, r)
	case "#>", "#>>":
		return jsonPathOperator(l, r, op == "#>>")
	case "?|", "?&":
		return hasKeys(l, r, op == "?&")
	case "->>":
		if name, ok := ir.ConstOf(Resolve(r)); ok && l.Type().Kind == ir.Labels && name.Type == text && !name.Null {
			return ir.Label(l, name.Text), nil
		}
	}
	switch {
	case comparisons[op] != nil:
		return compare(comparisons[op], l, r)
	case operatorFunctions[op] != "":
		return Call(operatorFunctions[op], l, r)
	case arithmetic[op] == nil:
		return nil, nil
	case temporal[op] != nil && (l.Type().Kind == ir.Time || r.Type().Kind == ir.Time):
		return clockArithmetic(op, l, r)
	case temporal[op] != nil && slices.ContainsFunc([]ir.Kind{l.Type().Kind, r.Type().Kind}, func(k ir.Kind) bool { return isMoment(k) || k == ir.Interval }):
		return timeArithmetic(temporal[op], l, r)
	}
	return numberArithmetic(arithmetic[op], l, r)
}

// Prefix resolves op e.
func Prefix(op string, e ir.Expr) (ir.Expr, error) {
	switch kind := e.Type().Kind; {
	case op == "+" && kind.IsNumeric():
		return e, nil
	case op == "-" && kind.IsNumeric():
		return ir.NewCall(ir.Neg, e.Type(), e), nil
	case op == "-" && kind == ir.Interval:
		return call(ir.TimeSub, ir.NewConst(ir.DurationValue(0)), e)
	case op == "~" && kind.IsInteger():
		return Call("bitxor", e, convert(Int(-1), e.Type()))
	case op == "@":
		return Call("abs", e)
	case op == "|/":
		return Call("sqrt", e)
	case op == "||/":
		return Call("cbrt", e)
	}
	return nil, sqlstate.UndefinedFunction.Errorf("operator does not exist: %s %s", op, Name(e.Type()))
}

// Sortable fails for a type whose order here would not be PostgreSQL's.
func Sortable(t ir.Type) error {
	if t.Kind == ir.JSON {
		return sqlstate.FeatureNotSupported.Errorf("ordering JSON values is not supported: use ->> and a cast")
	}
	if t.Kind == ir.Array {
		return sqlstate.FeatureNotSupported.Errorf("ordering arrays is not supported: order by their items, or cast them to text")
	}
	return nil
}

func compare(fn *ir.Function, l, r ir.Expr) (ir.Expr, error) {
	args, err := Comparable(fn.Infix, l, r)
	if err == nil && fn.Flipped != fn {
		err = Sortable(args[0].Type())
	}
	if err != nil {
		return nil, err
	}
	return ir.Predicate(fn, args...), nil
}

func numberArithmetic(fn *ir.Function, l, r ir.Expr) (ir.Expr, error) {
	args, err := Comparable(fn.Infix, l, r)
	if err != nil || !args[0].Type().Kind.IsNumeric() {
		return nil, err
	}
	if t := args[0].Type(); t.Kind != ir.Decimal {
		return ir.NewCall(fn, t, args...), nil
	}
	// Decimals keep their own sizes, so that a product stays narrow where it can.
	if isUnknown(l) {
		l = args[0]
	}
	if isUnknown(r) {
		r = args[1]
	}
	lWhole, lScale := shape(l)
	rWhole, rScale := shape(r)
	t, operandScale := numeric, 0
	switch fn {
	case ir.Mul:
		t = decimalOrNumeric(lWhole+rWhole, lScale+rScale)
	case ir.Add, ir.Sub, ir.Mod:
		operandScale = max(lScale, rScale)
		t = decimalOrNumeric(max(lWhole, rWhole)+1, operandScale)
	}
	if t == numeric || t.Precision == ir.MaxPrecision && likelyTooWide(fn, l, r) {
		return ir.NewCall(fn, numeric, convert(l, numeric), convert(r, numeric)), nil
	}
	return ir.NewCall(fn, t, asDecimal(l, operandScale), asDecimal(r, operandScale)), nil
}

// likelyTooWide reports whether a result that might pass 38 digits may well do so. Most that might, such as
// a price times two rates, do not come near, and are much faster as decimals that fail if they do.
func likelyTooWide(fn *ir.Function, l, r ir.Expr) bool {
	const bigintDigits = 19
	lWhole, _ := shape(l)
	rWhole, _ := shape(r)
	return len(ir.ColumnsOf(l, r)) == 0 || fn == ir.Mul && min(lWhole, rWhole) >= bigintDigits
}

func timeArithmetic(fn *ir.Function, l, r ir.Expr) (ir.Expr, error) {
	rank := func(e ir.Expr) int {
		switch k := e.Type().Kind; {
		case isMoment(k):
			return 2
		case k == ir.Interval:
			return 1
		}
		return 0
	}
	if (fn == ir.TimeAdd || fn == ir.IntervalMul) && rank(r) > rank(l) {
		l, r = r, l
	}
	var err error
	switch left, right := l.Type().Kind, r.Type().Kind; {
	case fn == ir.TimeSub && isUnknown(l):
		l, err = settle(l, r.Type())
	case fn == ir.TimeSub && isUnknown(r):
		r, err = settle(r, l.Type())
	case left == ir.Date && (right == ir.Interval || right == ir.Timestamp):
		l = convert(l, ir.Timestamp.Type())
	}
	if err != nil {
		return nil, err
	}
	return call(fn, l, r)
}

func concatenate(l, r ir.Expr) (ir.Expr, error) {
	if l.Type().Kind == ir.JSON && r.Type().Kind != ir.Text || r.Type().Kind == ir.JSON && l.Type().Kind != ir.Text {
		return nil, sqlstate.FeatureNotSupported.Errorf("merging JSON with || is not supported")
	}
	if l, r = Resolve(l), Resolve(r); l.Type() != text && r.Type() != text {
		return nil, nil
	}
	return call(ir.Concat, convert(l, text), convert(r, text))
}

// hasKeys lowers the test whether a document has any of some keys, or all. A NULL among them is passed over.
func hasKeys(document, keys ir.Expr, all bool) (ir.Expr, error) {
	items, listed, err := ListedItems(keys)
	if err != nil {
		return nil, err
	}
	if !listed {
		return nil, sqlstate.FeatureNotSupported.Errorf("the keys of ?| and ?& must be written out, as ARRAY[a, b] or '{a,b}'")
	}
	otherwise := ir.NewConst(ir.BoolValue(all))
	tests := make([]ir.Expr, len(items))
	for i, key := range items {
		has, err := call(ir.JSONHas, document, key)
		if err != nil {
			return nil, err
		}
		tests[i] = ir.NewCall(ir.Coalesce, boolean, has, otherwise)
	}
	result := ir.AnyOf(tests...)
	if all {
		result = ir.AllOf(tests...)
	}
	return Case([]ir.Expr{ir.Predicate(ir.IsNotNull, Resolve(document))}, []ir.Expr{result, Null})
}

func jsonPathOperator(document, path ir.Expr, asText bool) (ir.Expr, error) {
	steps, listed, err := ListedItems(path)
	if err != nil {
		return nil, err
	}
	if !listed {
		return nil, sqlstate.FeatureNotSupported.Errorf("a JSON path must be written out, as ARRAY[a, b] or '{a,b}'")
	}
	return jsonPath(document, steps, asText)
}

func jsonPath(document ir.Expr, steps []ir.Expr, asText bool) (ir.Expr, error) {
	const maxSteps = 256
	if len(steps) > maxSteps {
		return nil, sqlstate.StatementTooComplex.Errorf("a JSON path has more than %d steps", maxSteps)
	}
	for _, step := range steps {
		var err error
		if document, err = call(ir.JSONStep, document, step); err != nil {
			return nil, err
		}
	}
	if asText {
		return call(ir.JSONText, document)
	}
	return Cast(document, ir.JSON.Type())
}
