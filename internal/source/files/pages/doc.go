// Package pages decodes the common kinds of Parquet column straight into vectors: flat columns in the
// plain and dictionary encodings. Unlike a general reader, it passes dictionary codes on, looks up only
// the rows that are asked for, and reuses its buffers.
//
// A damaged page may make it panic on an index; callers turn that into an error.
package pages
