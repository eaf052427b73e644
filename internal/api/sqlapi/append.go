package sqlapi

import (
	"context"
	"encoding/json"
	"errors"
	"mime"
	"net/http"

	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/server/tables"
	"github.com/asapd/asapd/internal/source/files"
	"github.com/asapd/asapd/internal/source/growing"
)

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
	var sent upload
	defer sent.close()
	if err := sent.receive(w, r); err != nil {
		failBody(w, err)
		return
	}
	body, lease, err := sent.admit(r.Context(), s.Pool())
	if err != nil {
		failBody(w, err)
		return
	}
	defer lease.Close()
	batch := growing.Batch{Format: format, Body: body, Encoding: parameters["charset"], Key: r.Header.Get("Idempotency-Key")}
	batch.Room = roomForRows(s.Pool(), len(body))
	receipt, err := s.Append(r.Context(), r.PathValue("name"), batch)
	s.MakeRoom(context.WithoutCancel(r.Context())) // before the lease lets the next append in
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(receipt) // the caller has gone
	case errors.Is(err, tables.ErrNoTable):
		promapi.Fail(w, http.StatusNotFound, "not_found", err.Error())
	case errors.Is(err, growing.ErrNoDataDir):
		promapi.Fail(w, http.StatusForbidden, "forbidden", err.Error())
	case errors.Is(err, growing.ErrTooLarge) || errors.Is(err, growing.ErrNoRoom):
		promapi.Fail(w, http.StatusRequestEntityTooLarge, "bad_data", err.Error())
	case errors.Is(err, growing.ErrBadRows):
		promapi.Fail(w, http.StatusBadRequest, "bad_data", err.Error())
	case errors.Is(err, growing.ErrKeyReused):
		promapi.Fail(w, http.StatusConflict, "bad_data", err.Error())
	default:
		promapi.Fail(w, http.StatusInsufficientStorage, "unavailable", err.Error())
	}
}
