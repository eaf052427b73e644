package pgwire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// partingTime is how long statements run on after the client's last byte. It may have closed only its own half.
const partingTime = time.Second

// readAhead reads a connection while a statement runs, since only a read shows that the client has gone.
type readAhead struct {
	chunks chan []byte
	rest   []byte // of the chunk being read
	err    error  // set before chunks is closed
}

// newReadAhead reads until the context or the connection ends. It calls gone if the client ends it.
func newReadAhead(ctx context.Context, conn net.Conn, gone func()) *readAhead {
	const chunkSize = 8 << 10
	r := &readAhead{chunks: make(chan []byte, maxMessage/chunkSize)}
	go func() {
		defer close(r.chunks)
		buffer := make([]byte, chunkSize)
		for r.err == nil {
			var n int
			n, r.err = conn.Read(buffer)
			select {
			case r.chunks <- bytes.Clone(buffer[:n]):
			case <-ctx.Done():
				r.err = io.EOF
			}
		}
		if !errors.Is(r.err, os.ErrDeadlineExceeded) { // which is how the server says that it shuts down
			time.AfterFunc(partingTime, gone)
		}
	}()
	return r
}

func (r *readAhead) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		chunk, ok := <-r.chunks
		if !ok {
			return 0, r.err
		}
		r.rest = chunk
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
