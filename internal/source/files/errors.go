package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
)

// Error is a fault in a file.
type Error struct {
	Path   string
	Line   int    // counted from 1; 0 where the format has no lines
	Column string // a quoted name or a number; empty when the fault is in no one column
	Err    error
}

func (e *Error) Error() string {
	place := e.Path
	if e.Line > 0 {
		place += ", line " + strconv.Itoa(e.Line)
	}
	if e.Column != "" {
		place += ", column " + e.Column
	}
	return place + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// SQLState is PostgreSQL's code for a missing or a malformed file.
func (e *Error) SQLState() string {
	if errors.Is(e.Err, fs.ErrNotExist) {
		return "58P01"
	}
	return "22P04"
}

var errTruncated = errors.New("the file ends too early: it is truncated or still being written")

// inFile gives err a path, unless it has one.
func inFile(path string, err error) error {
	var placed *Error
	var system *fs.PathError
	switch {
	case err == nil || errors.As(err, &placed):
		return err
	case errors.As(err, &system):
		err = system.Err
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errTruncated
	}
	return &Error{Path: path, Err: err}
}

// recoverCorrupt turns a decoder's panic over damaged bytes into an error. It must be deferred.
func recoverCorrupt(path string, err *error) {
	if p := recover(); p != nil {
		*err = &Error{Path: path, Err: fmt.Errorf("the file is damaged: %v", p)}
	}
}

// excerpt quotes a cell for a message.
func excerpt(text string) string {
	const limit = 60
	if len(text) > limit {
		return strconv.Quote(text[:limit]) + "…"
	}
	return strconv.Quote(text)
}
