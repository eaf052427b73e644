package promapi

import (
	"errors"
	"io"
	"net/http"

	"github.com/asapd/asapd/internal/server/timeseries"
)

// watch calls a function once, when a forwarded answer has been read or given up, and before its
// last bytes are passed on. With keep, the function gets the body of a whole success.
func watch(resp *http.Response, keep bool, ended func(timeseries.Reply)) {
	resp.Body = &watchedBody{
		ReadCloser: resp.Body, ended: ended, length: resp.ContentLength, keep: keep && resp.StatusCode == http.StatusOK,
		encoding: resp.Header.Get("Content-Encoding"),
	}
}

type watchedBody struct {
	io.ReadCloser
	ended    func(timeseries.Reply) // nil once it has been called
	length   int64                  // or -1
	encoding string
	keep     bool
	kept     []byte
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.keep = b.keep && len(b.kept)+n <= timeseries.MaxKeptAnswer
	if b.keep {
		b.kept = append(b.kept, p[:n]...)
	}
	if b.keep && (errors.Is(err, io.EOF) || int64(len(b.kept)) == b.length) {
		b.end(timeseries.Reply{Body: b.kept, Encoding: b.encoding})
	}
	return n, err
}

func (b *watchedBody) Close() error {
	b.end(timeseries.Reply{})
	return b.ReadCloser.Close()
}

func (b *watchedBody) end(reply timeseries.Reply) {
	if b.ended != nil {
		b.ended(reply)
	}
	b.ended = nil
}
