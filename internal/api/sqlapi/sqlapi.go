// Package sqlapi is the HTTP routes for SQL and for appends.
package sqlapi

import (
	"net/http"

	"github.com/asapd/asapd/internal/api/promapi"
	"github.com/asapd/asapd/internal/server/tables"
)

type handler struct{ *tables.Service }

// Mount adds the routes for SQL and for appends.
func Mount(api *promapi.Server, service *tables.Service) {
	s := handler{service}
	api.HandleData("POST /asap/api/sql", http.HandlerFunc(s.serveSQL))
	api.HandleData("POST /asap/api/tables/{name}", http.HandlerFunc(s.serveAppend))
}
