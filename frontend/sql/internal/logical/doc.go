// Package logical builds plans whose columns have numbers that are unique in the query, and whose
// parts may read columns of an enclosing query. The IR allows neither.
//
// Expressions are [ir.Expr] values in which a Ref's Index is such a number. A plan that reads nothing
// from outside is closed, and becomes IR at once. An open plan stays a tree until [Builder.Apply] joins
// it to the plan that it depends on, which removes the dependence.
package logical
