// Package kernel evaluates scalar expressions over batches.
//
// [Compile] turns expressions into a [Program]: a list of steps, each a loop over whole columns, in
// which a repeated subexpression is computed once. An argument of AND, OR, CASE or COALESCE sees only
// the rows that need it, so a guarded branch never raises.
//
// A function gets its kernel with [Register], usually in one line:
//
//	Register(ir.Lower, Fixed(Map(strings.ToLower)))
package kernel
