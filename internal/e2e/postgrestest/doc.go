// Package postgrestest tests asapd in front of a real PostgreSQL. Its tests have the tag servers.
package postgrestest
