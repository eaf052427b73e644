package promapi

import (
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
)

var (
	bodies      = sync.Pool{}
	compressors = sync.Pool{}
)

// buffer returns room for a body, which is to be put back into bodies.
func buffer() *[]byte {
	if body, ok := bodies.Get().(*[]byte); ok {
		return body
	}
	return new(make([]byte, 0, 1<<12))
}

func writeBody(w http.ResponseWriter, r *http.Request, body []byte) {
	h := w.Header()
	h["Content-Type"], h["Vary"] = []string{"application/json"}, append(h["Vary"], "Accept-Encoding")
	if !worthCompressing(r, len(body)) {
		h["Content-Length"] = []string{strconv.Itoa(len(body))}
		_, _ = w.Write(body) // the caller has gone
		return
	}
	h["Content-Encoding"] = []string{"gzip"}
	z, ok := compressors.Get().(*gzip.Writer)
	if !ok {
		z, _ = gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	}
	defer compressors.Put(z)
	z.Reset(w)
	_, _ = z.Write(body) // likewise
	_ = z.Close()
}

// worthCompressing says no on loopback, where copying a byte is quicker than compressing it.
func worthCompressing(r *http.Request, size int) bool {
	const onePacket = 1400
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	if addr, err := netip.ParseAddr(host); size < onePacket || err != nil || addr.IsLoopback() {
		return false
	}
	for coding := range strings.SplitSeq(r.Header.Get("Accept-Encoding"), ",") {
		if name, weight, _ := strings.Cut(strings.TrimSpace(coding), ";"); name == "gzip" {
			return strings.TrimRight(strings.TrimSpace(weight), "0.") != "q="
		}
	}
	return false
}
