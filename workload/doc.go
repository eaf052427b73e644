// Package workload reads the queries that asapd plans for, with how often and how exactly each is
// asked.
//
// It reads through an [io/fs.FS]. A query's text goes to the frontends as it was written, with the
// file and line that it came from, and a panel's also in the forms that Grafana gives it. The kind
// of a file is told from its content.
package workload
