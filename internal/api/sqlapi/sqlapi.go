// Package sqlapi is the HTTP routes for SQL and for appends.
package sqlapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/command/report"
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/pg/sqlstate"
	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/internal/source/clickhouse"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/internal/source/growing"
)

// maxAnswer bounds an answer over HTTP, which is held back until its headers are known.
const maxAnswer = 256 << 20

var errEncoding = errors.New("the Content-Encoding must be gzip, zstd or none")

type handler struct{ *tables.Service }

// Mount adds the routes for SQL and for appends.
func Mount(api *promapi.Server, service *tables.Service) {
	s := handler{service}
	api.HandleData("POST /asap/api/sql", http.HandlerFunc(s.serveSQL))
	slots := make(chan struct{}, 4) // each append in flight holds its batch several times over
	api.HandleData("POST /asap/api/tables/{name}", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			s.serveAppend(w, r)
		case <-r.Context().Done():
		}
	}))
}

// readBody returns a request's body, decompressed. If it cannot, it answers the request.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) (_ []byte, ok bool) {
	var body bytes.Buffer
	plain, err := decompressed(http.MaxBytesReader(w, r.Body, limit), r.Header.Get("Content-Encoding"))
	if err == nil {
		defer plain.Close()
		if r.ContentLength <= limit {
			_, err = body.ReadFrom(io.LimitReader(plain, limit+1))
		}
	}
	switch over := (*http.MaxBytesError)(nil); {
	case errors.Is(err, errEncoding):
		promapi.Fail(w, http.StatusUnsupportedMediaType, "bad_data", err.Error())
	case errors.As(err, &over) || max(r.ContentLength, int64(body.Len())) > limit:
		promapi.Fail(w, http.StatusRequestEntityTooLarge, "bad_data", fmt.Sprintf("the body is over the limit of %d MiB", limit>>20))
	case err != nil:
		promapi.Fail(w, http.StatusBadRequest, "bad_data", "the body cannot be read: "+err.Error())
	default:
		return body.Bytes(), true
	}
	return nil, false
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

func (s handler) serveSQL(w http.ResponseWriter, r *http.Request) {
	text, ok := readBody(w, r, promapi.MaxQueryLength)
	if !ok {
		return
	}
	st, err := s.Prepare(r.Context(), string(text), nil)
	if err != nil {
		failSQL(w, http.StatusBadRequest, "bad_data", err)
		return
	}
	var body bytes.Buffer
	rows := report.NewRows(&body, "json", st.Names, st.Root.Schema())
	a, err := s.Answer(r.Context(), st, nil, func(b *vector.Batch) error {
		if body.Len() > maxAnswer {
			return sqlstate.ProgramLimitExceeded.Errorf("the answer is over the limit of %d MiB; --pg-listen has none", maxAnswer>>20)
		}
		return rows.Write(b)
	})
	if err == nil {
		err = rows.Close()
	}
	if err != nil {
		failSQL(w, http.StatusUnprocessableEntity, "execution", err)
		return
	}
	promapi.Describe(w.Header(), a)
	w.Header().Set("Content-Type", "application/json")
	_, _ = body.WriteTo(w) // the caller has gone
}

// failSQL does not blame a query for a server that is away.
func failSQL(w http.ResponseWriter, status int, kind string, err error) {
	if sqlstate.Of(err, "") == clickhouse.Unreachable {
		status, kind = http.StatusServiceUnavailable, "unavailable"
	}
	promapi.Fail(w, status, kind, err.Error())
}

func (s handler) serveAppend(w http.ResponseWriter, r *http.Request) {
	kind, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // what does not parse is no known type
	format, ok := map[string]files.Format{
		"application/x-ndjson": files.JSON, "application/ndjson": files.JSON, "application/jsonl": files.JSON, "application/json": files.JSON,
		"text/csv": files.CSV, "text/tab-separated-values": files.CSV, "application/vnd.apache.arrow.stream": files.ArrowStream,
	}[kind]
	if !ok {
		promapi.Fail(w, http.StatusUnsupportedMediaType, "bad_data", "the Content-Type must be application/x-ndjson, text/csv or application/vnd.apache.arrow.stream")
		return
	}
	body, ok := readBody(w, r, growing.MaxAppend)
	if !ok {
		return
	}
	batch := growing.Batch{Format: format, Body: body, Encoding: parameters["charset"], Key: r.Header.Get("Idempotency-Key")}
	receipt, err := s.Append(r.Context(), r.PathValue("name"), batch)
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(receipt) // the caller has gone
	case errors.Is(err, tables.ErrNoTable):
		promapi.Fail(w, http.StatusNotFound, "not_found", err.Error())
	case errors.Is(err, growing.ErrNoDataDir):
		promapi.Fail(w, http.StatusForbidden, "forbidden", err.Error())
	case errors.Is(err, growing.ErrTooLarge):
		promapi.Fail(w, http.StatusRequestEntityTooLarge, "bad_data", err.Error())
	case errors.Is(err, growing.ErrBadRows):
		promapi.Fail(w, http.StatusBadRequest, "bad_data", err.Error())
	case errors.Is(err, growing.ErrKeyReused):
		promapi.Fail(w, http.StatusConflict, "bad_data", err.Error())
	default:
		promapi.Fail(w, http.StatusInsufficientStorage, "unavailable", err.Error())
	}
}
