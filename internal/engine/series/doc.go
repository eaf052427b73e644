// Package series is the engine's folded layout: it runs the IR's operators over relations that
// have the instants of a grid as one column. Such a relation is held with that column folded away,
// as a row for each series, so that labels are hashed once for each series and values are handled
// in dense vectors.
//
// A column's type decides its place: text and label sets stand once in a row; doubles, booleans
// and summaries have a cell for each instant; the timestamp is the instant itself. In place of
// a double there may be a native histogram.
package series
