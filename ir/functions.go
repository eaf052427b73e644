package ir

// Nulls says how a function's result depends on NULL arguments.
type Nulls uint8

// The ways of treating NULL.
const (
	NullIfAnyIs      Nulls = iota // NULL exactly when an argument is
	NullIfAnyIsOrNot              // NULL when an argument is, and perhaps otherwise too
	NullOnlyIfSomeIs              // not NULL when no argument is
	NeverNull
	NullAnyhow // nothing is promised
)

// Visibility says whether a query may name a function.
type Visibility uint8

// The visibilities.
const (
	Public        Visibility = iota
	Unlisted                 // never suggested, but callable, since the parser writes it
	InDefinitions            // only a state's definition names it, in place of an operator
	Internal                 // only lowering calls it
)

// Function holds the facts about a scalar function. Rules ask these and never list names.
// Functions compare by pointer.
type Function struct {
	Name  string // unique; the engine finds the kernel by it
	Infix string // how a plan prints it between its arguments, if it does
	Nulls Nulls

	Visibility Visibility

	Traits    Traits             // Raises, Overflows or Volatile, for every call
	TraitsFor func(*Call) Traits // replaces Traits where they depend on the arguments

	// Lazy functions evaluate an argument after the first only for the rows that need it.
	Lazy bool
	// ZeroBlind functions give the same result for -0 as for +0. KeepsZeros functions give results
	// that differ at most in a zero's sign. Any other may tell the two apart.
	ZeroBlind, KeepsZeros bool

	Negated *Function // NOT f(a, b) is Negated(a, b)
	Flipped *Function // f(a, b) is Flipped(b, a)

	// Accepts reports whether a call's argument and result types fit; the checker asks it.
	Accepts func(*Call) bool
}

// Strict reports whether a NULL argument always gives NULL.
func (f *Function) Strict() bool { return f.Nulls == NullIfAnyIs || f.Nulls == NullIfAnyIsOrNot }

var functions = map[string]*Function{}

func define(f Function) *Function {
	if functions[f.Name] != nil {
		panic("ir: function defined twice: " + f.Name)
	}
	functions[f.Name] = &f
	return &f
}

// FunctionNamed returns the scalar function of that name, or nil.
func FunctionNamed(name string) *Function { return functions[name] }

// Logic and comparisons have PostgreSQL's meaning: three values, and the order of [Value.Compare].
// Both sides of a comparison have one type.
var (
	And = define(Function{Name: "and", Infix: "AND", Nulls: NullOnlyIfSomeIs, Lazy: true, Accepts: allOfKind(Bool)}) // any number of operands
	Or  = define(Function{Name: "or", Infix: "OR", Nulls: NullOnlyIfSomeIs, Lazy: true, Accepts: allOfKind(Bool)})   // likewise
	Not = define(Function{Name: "not", Accepts: signature(Bool, Bool)})

	Eq = comparison("eq", "=", NullIfAnyIs)
	Ne = comparison("ne", "<>", NullIfAnyIs)
	Lt = comparison("lt", "<", NullIfAnyIs)
	Le = comparison("le", "<=", NullIfAnyIs)
	Gt = comparison("gt", ">", NullIfAnyIs)
	Ge = comparison("ge", ">=", NullIfAnyIs)

	Distinct    = comparison("is_distinct", "IS DISTINCT FROM", NeverNull)
	NotDistinct = comparison("is_not_distinct", "IS NOT DISTINCT FROM", NeverNull)
	In          = comparison("in", "", NullOnlyIfSomeIs) // (x, candidates...)

	IsNull    = define(Function{Name: "is_null", Nulls: NeverNull, ZeroBlind: true})
	IsNotNull = define(Function{Name: "is_not_null", Nulls: NeverNull, ZeroBlind: true})

	// Like and ILike take (text, pattern), with backslash as the escape.
	Like  = define(Function{Name: "like", Infix: "LIKE", TraitsFor: likeTraits, Accepts: signature(Bool, Text, Text)})
	ILike = define(Function{Name: "ilike", Infix: "ILIKE", TraitsFor: likeTraits, Accepts: signature(Bool, Text, Text)})

	// Case takes (condition, result, condition, result, ..., otherwise).
	Case     = define(Function{Name: "case", Nulls: NullOnlyIfSomeIs, Lazy: true, KeepsZeros: true, Accepts: acceptsCase})
	Coalesce = define(Function{Name: "coalesce", Nulls: NullOnlyIfSomeIs, Lazy: true, KeepsZeros: true, Accepts: allOfResultType})
	NullIf   = define(Function{Name: "nullif", Nulls: NullAnyhow, KeepsZeros: true, Accepts: allOfResultType})

	// Cast converts its argument to the call's type.
	Cast = define(Function{Name: "cast", Nulls: NullIfAnyIs, TraitsFor: castTraits})
)

// Arithmetic on numbers; dates and intervals have functions of their own. Integer, float and numeric
// arguments have the result's type. Decimal arguments keep their own precision and scale, except
// that Add, Sub and Mod need the result's scale on both sides, and Mul's result has the sum of
// the scales. Div takes no decimals: they are cast to numerics first. Integer Div truncates.
var (
	Add = define(Function{Name: "add", Infix: "+", Traits: Overflows, KeepsZeros: true, Accepts: acceptsArithmetic})
	Sub = define(Function{Name: "sub", Infix: "-", Traits: Overflows, KeepsZeros: true, Accepts: acceptsArithmetic})
	Mul = define(Function{Name: "mul", Infix: "*", Traits: Overflows, KeepsZeros: true, Accepts: acceptsArithmetic})
	Div = define(Function{Name: "div", Infix: "/", TraitsFor: divisionTraits, KeepsZeros: true, Accepts: acceptsArithmetic})
	Mod = define(Function{Name: "mod", Infix: "%", TraitsFor: divisionTraits, KeepsZeros: true, Accepts: acceptsArithmetic})
	Neg = define(Function{Name: "neg", Traits: Overflows, KeepsZeros: true, Accepts: acceptsArithmetic})
)

func comparison(name, infix string, nulls Nulls) *Function {
	return define(Function{Name: name, Infix: infix, Nulls: nulls, ZeroBlind: true, Accepts: acceptsComparison})
}

func init() {
	for _, p := range [][2]*Function{{Eq, Ne}, {Lt, Ge}, {Gt, Le}, {Distinct, NotDistinct}, {IsNull, IsNotNull}} {
		p[0].Negated, p[1].Negated = p[1], p[0]
	}
	for _, p := range [][2]*Function{{Eq, Eq}, {Ne, Ne}, {Lt, Gt}, {Le, Ge}, {Distinct, Distinct}, {NotDistinct, NotDistinct}} {
		p[0].Flipped, p[1].Flipped = p[1], p[0]
	}
}

// TellsZeros reports whether e may give results that are not equal for -0 and +0 in a column,
// or for numerics that differ only in their trailing zeros.
func TellsZeros(e Expr, column int) bool {
	carries := map[ID]bool{} // whether a subexpression's result may carry the sign of that zero
	tells := false
	var visit func(e Expr) bool
	visit = func(e Expr) bool {
		c, ok := e.(*Call)
		if !e.Columns().Has(column) || !ok {
			return e.Columns().Has(column) && hasTwins(e.Type())
		}
		if result, seen := carries[c.id]; seen {
			return result
		}
		signed := false
		for _, a := range c.Args {
			signed = visit(a) || signed
		}
		keeps := c.Fn.KeepsZeros || c.Fn == Cast && c.typ.Kind.IsNumeric()
		tells = tells || signed && !keeps && !c.Fn.ZeroBlind
		carries[c.id] = signed && keeps && hasTwins(c.typ)
		return carries[c.id]
	}
	visit(e)
	return tells
}

// hasTwins reports whether two equal numbers of a type may be written differently.
func hasTwins(t Type) bool { return t.Kind.IsFloat() || t.Kind == Numeric }
