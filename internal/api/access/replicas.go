package access

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
)

// replicas is the upstream, and then the servers that stand in for it. Requests stay with the one
// that last answered, since each change of server has the states rebuilt.
type replicas struct {
	servers []*url.URL
	current atomic.Int64
}

// AddReplicas names servers with the upstream's targets, which answer while it is down. They get
// the upstream's credentials.
func (id *Identity) AddReplicas(addresses []*url.URL) error {
	if len(addresses) == 0 {
		return nil
	}
	id.replicas = &replicas{servers: []*url.URL{id.URL}}
	for _, address := range addresses {
		if address.User != nil && !id.isUser(address.User) {
			return errors.New("a replica is read with the upstream's credentials, and cannot have its own")
		}
		id.replicas.servers = append(id.replicas.servers, address)
	}
	id.Own = failover{id.replicas, id.Own}
	id.Bare = failover{id.replicas, id.Bare}
	return nil
}

func (id *Identity) isUser(user *url.Userinfo) bool {
	password, _ := user.Password()
	basic := id.config.BasicAuth
	return basic != nil && basic.Username == user.Username() && string(basic.Password) == password
}

// NextServer turns to the next replica, if there is any. It is for a server that has fallen silent,
// which one request cannot tell from a slow query.
func (id *Identity) NextServer() {
	if id.replicas != nil {
		id.replicas.current.Add(1)
	}
}

// Primary returns a transport like [Identity.RoundTrip] that never turns to a replica, for writes.
func (id *Identity) Primary() http.RoundTripper {
	primary := *id
	if f, ok := id.Own.(failover); ok {
		primary.Own = f.next
	}
	if f, ok := id.Bare.(failover); ok {
		primary.Bare = f.next
	}
	return &primary
}

// failover sends a request for the upstream to the first server that is up.
type failover struct {
	*replicas
	next http.RoundTripper
}

func (f failover) RoundTrip(r *http.Request) (*http.Response, error) {
	first, count := f.current.Load(), int64(len(f.servers))
	replayable := r.Body == nil || r.Body == http.NoBody || r.GetBody != nil
	for try := int64(0); ; try++ {
		request, err := f.redirect(r, f.servers[(first+try)%count], try > 0)
		if err != nil {
			return nil, err
		}
		resp, err := f.next.RoundTrip(request)
		if err == nil && !isDown(resp) {
			f.current.CompareAndSwap(first, first+try)
			return resp, nil
		}
		if try == count-1 || !replayable || r.Context().Err() != nil {
			return resp, err
		}
		if err == nil {
			resp.Body.Close()
		}
	}
}

// isDown reports whether an answer is a gateway's, or that of a Prometheus that is not ready. The
// API's own errors, such as a query's time-out, are JSON.
func isDown(resp *http.Response) bool {
	gateway := resp.StatusCode == http.StatusBadGateway || resp.StatusCode == http.StatusServiceUnavailable
	return gateway && !strings.Contains(resp.Header.Get("Content-Type"), "json")
}

func (f failover) redirect(r *http.Request, server *url.URL, again bool) (_ *http.Request, err error) {
	r = r.Clone(r.Context())
	path := "/" + strings.TrimPrefix(r.URL.Path, "/")
	r.Host = ""
	r.URL.Scheme = server.Scheme
	r.URL.Host = server.Host
	r.URL.Path = server.Path + strings.TrimPrefix(path, f.servers[0].Path)
	if again && r.GetBody != nil {
		r.Body, err = r.GetBody()
	}
	return r, err
}
