// Package spill keeps batches in temporary files.
//
// A file has no name from the moment it is made, so the system takes its space back when it is
// closed or the process ends, however that happens. Only the process that wrote it reads it.
package spill
