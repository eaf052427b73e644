package sidecar

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzip"
)

// sending times a Go server that sends a body from memory.
func sending(ctx context.Context, body []byte) (time.Duration, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body) // the client reports a failure
	}))
	defer server.Close()
	var c client
	return median(slides, func(int) (time.Duration, error) { return c.get(ctx, server.URL) })
}

// sendingZipped times compressing a body as asapd does for another host, and then sending it
// compressed beforehand, until the client has unpacked it.
func sendingZipped(ctx context.Context, body []byte) (compressing, receiving time.Duration, err error) {
	var zipped bytes.Buffer
	z, err := gzip.NewWriterLevel(&zipped, gzip.BestSpeed)
	if err != nil {
		return 0, 0, err
	}
	compressing, zipErr := median(slides, func(int) (time.Duration, error) {
		began := time.Now()
		zipped.Reset()
		z.Reset(&zipped)
		_, err := z.Write(body)
		err = errors.Join(err, z.Close())
		return time.Since(began), err
	})
	sent, sendErr := sending(ctx, zipped.Bytes())
	var unzip gzip.Reader
	unpacking, unzipErr := median(slides, func(int) (time.Duration, error) {
		began := time.Now()
		err := unzip.Reset(bytes.NewReader(zipped.Bytes()))
		if err == nil {
			_, err = io.Copy(io.Discard, &unzip)
		}
		return time.Since(began), err
	})
	return compressing, sent + unpacking, errors.Join(zipErr, sendErr, unzipErr)
}
