// Package substrait reads Substrait plans into the IR, and writes the IR as Substrait.
//
// It works on the protobuf messages, since real producers leave out what stricter readers require:
// DataFusion names no extension and gives no output type. Functions are therefore resolved by name
// and typed as the SQL frontend types them. A plan reaches only the tables of the catalog.
//
// What the standard extensions lack is written under the URN extension:asapd:functions, with the IR's
// own names and meaning. A node with several consumers is written out for each, unless it is volatile or
// the plan is large. [Portable] rewrites a plan so that it also keeps its meaning in DataFusion.
package substrait
