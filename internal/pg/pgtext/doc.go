// Package pgtext reads and writes values as PostgreSQL spells them, with its default settings.
//
// Literals at lowering, casts in the engine and results on the wire all go through it, so the three
// agree. Every error carries its SQLSTATE.
package pgtext
