package ir

// Traits are facts about a node or an expression that hold if they hold for any part of it.
type Traits uint8

// The traits.
const (
	Raises     Traits = 1 << iota // can fail on a value, with an error that must not vanish
	Overflows                     // can fail only by arithmetic overflow
	Volatile                      // may give another result each time
	Parametric                    // reads a Param
	OnGrid                        // a node whose rows depend on the grid of instants
)

// Has reports whether any of the given traits is present.
func (t Traits) Has(of Traits) bool { return t&of != 0 }

// TraitsOf returns the traits of all the expressions together. It skips nil ones.
func TraitsOf(exprs ...Expr) Traits {
	var t Traits
	for _, e := range exprs {
		if e != nil {
			t |= e.Traits()
		}
	}
	return t
}

// Expr is a typed scalar expression over one row: a [*Ref], [*Const], [*Param] or [*Call].
type Expr interface {
	ID() ID
	Type() Type
	Traits() Traits
	Columns() Columns // the input columns that it reads
	String() string
}

type exprFacts struct {
	id      ID
	typ     Type
	traits  Traits
	columns Columns
}

func (e *exprFacts) ID() ID           { return e.id }
func (e *exprFacts) Type() Type       { return e.typ }
func (e *exprFacts) Traits() Traits   { return e.traits }
func (e *exprFacts) Columns() Columns { return e.columns }

// Ref is a column of the input.
type Ref struct {
	exprFacts
	Index int
}

// NewRef returns a reference to the column at that position.
func NewRef(index int, t Type) *Ref {
	if index >= 0 && index < len(commonRefs) && t == t.Kind.Type() {
		return commonRefs[index][t.Kind]
	}
	return newRef(index, t)
}

// commonRefs are made once, since planning makes little else as often.
var commonRefs = func() (all [32][len(kindNames)]*Ref) {
	for i := range all {
		for k := range all[i] {
			all[i][k] = newRef(i, Kind(k).Type())
		}
	}
	return all
}()

func newRef(index int, t Type) *Ref {
	id := newDigest("ref").int(int64(index)).typ(t).sum()
	return &Ref{exprFacts{id: id, typ: t, columns: Columns{index}}, index}
}

// Const is a constant.
type Const struct {
	exprFacts
	Value Value
}

// NewConst returns the constant v.
func NewConst(v Value) *Const {
	return &Const{exprFacts{id: newDigest("const").value(v).sum(), typ: v.Type}, v}
}

// True and False are the boolean constants. Compare with [IsTrue] and [IsFalse].
var (
	True  = NewConst(BoolValue(true))
	False = NewConst(BoolValue(false))
)

// IsTrue reports whether e is the constant true, or nil, which stands for no condition.
func IsTrue(e Expr) bool { return e == nil || e.ID() == True.ID() }

// IsFalse reports whether e is the constant false.
func IsFalse(e Expr) bool { return e != nil && e.ID() == False.ID() }

// ParamNow is the name of the timestamptz parameter behind now(). A SQL placeholder is named
// by its number, "1"; a dashboard variable by its own name.
const ParamNow = "now"

// AllValues is the name of the dashboard variable that stands for every value of its label.
const AllValues = "__all"

// Param is a value that is fixed for one run of a plan and supplied with the request.
type Param struct {
	exprFacts
	Name string
}

// NewParam returns the parameter of that name.
func NewParam(name string, t Type) *Param {
	return &Param{exprFacts{id: newDigest("param").text(name).typ(t).sum(), typ: t, traits: Parametric}, name}
}

// Call applies a function. Operators, CASE, IN and casts are calls too.
type Call struct {
	exprFacts
	Fn   *Function
	Args []Expr
	Site int // tells the calls of a volatile function in one query apart

	calls int // in its tree, up to smallTree
}

// smallTree is the size below which walking a tree again is cheaper than remembering its parts.
const smallTree = 16

// NewCall returns fn(args...), of type t. The arguments must already have the types fn takes.
func NewCall(fn *Function, t Type, args ...Expr) *Call { return NewCallAt(0, fn, t, args...) }

// NewCallAt is [NewCall] for a volatile function: calls at different sites never merge.
func NewCallAt(site int, fn *Function, t Type, args ...Expr) *Call {
	c := &Call{Fn: fn, Args: args, Site: site}
	c.id = newDigest("call").text(fn.Name).typ(t).int(int64(site)).exprs(args).sum()
	c.typ, c.columns = t, ColumnsOf(args...)
	c.traits, c.calls = TraitsOf(args...)|c.OwnTraits(), 1
	for _, a := range args {
		if inner, ok := a.(*Call); ok {
			c.calls = min(c.calls+inner.calls, smallTree)
		}
	}
	return c
}

// OwnTraits returns the traits of this call alone, without those of its arguments.
func (c *Call) OwnTraits() Traits {
	if c.Fn.TraitsFor != nil {
		return c.Fn.TraitsFor(c)
	}
	return c.Fn.Traits
}

// WithArgs returns the same call on other arguments. It folds a label of a label set that is
// built in sight, so that such a label has one spelling however it was reached.
func (c *Call) WithArgs(args ...Expr) Expr {
	if folded := foldLabels(c.Fn, args); folded != nil {
		return folded
	}
	return NewCallAt(c.Site, c.Fn, c.typ, args...)
}

// CallOf returns e as a call of fn, or nil if it is something else.
func CallOf(e Expr, fn *Function) *Call {
	if c, ok := e.(*Call); ok && c.Fn == fn {
		return c
	}
	return nil
}

// ConstOf returns e's value if it is a constant.
func ConstOf(e Expr) (Value, bool) {
	if c, ok := e.(*Const); ok {
		return c.Value, true
	}
	return Value{}, false
}

// NotNull reports whether e is proved never to be NULL over rows of that schema.
func NotNull(e Expr, input Schema) bool { return notNull(e, input, map[ID]bool{}) }

func notNull(e Expr, input Schema, seen map[ID]bool) bool {
	switch e := e.(type) {
	case *Ref:
		return e.Index < len(input) && input[e.Index].NotNull
	case *Const:
		return !e.Value.Null
	case *Call:
		result, ok := seen[e.id]
		if ok {
			return result
		}
		proved := 0
		for _, a := range e.Args {
			if notNull(a, input, seen) {
				proved++
			}
		}
		result = e.Fn.Nulls == NeverNull || e.Fn == Coalesce && proved > 0 ||
			(e.Fn.Nulls == NullIfAnyIs || e.Fn.Nulls == NullOnlyIfSomeIs) && proved == len(e.Args)
		seen[e.id] = result
		return result
	}
	return false
}
