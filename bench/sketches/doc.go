// Package sketches shows the speed, size and error of each sketch beside a library's.
package sketches
