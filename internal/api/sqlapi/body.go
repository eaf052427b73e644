package sqlapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/source/growing"
)

var errEncoding = errors.New("the Content-Encoding must be gzip, zstd or none")

// limitedBody returns a request's body, which fails if it has more than some bytes.
func limitedBody(w http.ResponseWriter, r *http.Request, limit int64) (io.Reader, error) {
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	return http.MaxBytesReader(w, r.Body, limit), nil
}

// readBody decompresses a body, which should have about the expected size, and fails if it is over the limit.
func readBody(sent io.Reader, encoding string, expected, limit int64) ([]byte, error) {
	plain, err := decompressed(io.NopCloser(sent), encoding)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	body := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(plain, limit+1)); err != nil {
		return nil, err
	}
	if int64(body.Len()) > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	return body.Bytes(), nil
}

func decompressed(body io.ReadCloser, encoding string) (io.ReadCloser, error) {
	switch encoding {
	case "", "identity":
		return body, nil
	case "gzip":
		return gzip.NewReader(body)
	case "zstd":
		d, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(growing.MaxAppend))
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	}
	return nil, errEncoding
}

// failBody answers a request whose body could not be had.
func failBody(w http.ResponseWriter, err error) {
	var over *http.MaxBytesError
	var refusal *memory.Error
	switch {
	case errors.Is(err, errEncoding):
		promapi.Fail(w, http.StatusUnsupportedMediaType, "bad_data", err.Error())
	case errors.As(err, &over):
		promapi.Fail(w, http.StatusRequestEntityTooLarge, "bad_data", fmt.Sprintf("the body is over the limit of %d MiB", over.Limit>>20))
	case errors.As(err, &refusal):
		promapi.Fail(w, http.StatusServiceUnavailable, "unavailable", err.Error())
	case errors.Is(err, errDisk):
		promapi.Fail(w, http.StatusInsufficientStorage, "unavailable", err.Error())
	default:
		promapi.Fail(w, http.StatusBadRequest, "bad_data", "the body cannot be read: "+err.Error())
	}
}
