// Package order sorts the rows of some columns, on all cores.
package order
