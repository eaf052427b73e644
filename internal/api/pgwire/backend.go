package pgwire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/asapd/asapd/internal/source/postgres"
)

// frame is one of PostgreSQL's messages as it came: its kind, its length and its body. Most are passed on unread.
type frame []byte

const frameHeader = 5

// The kinds of frame that asapd looks at.
const (
	kindAuthentication       = 'R'
	kindBackendKey           = 'K'
	kindParameterStatus      = 'S'
	kindReady                = 'Z'
	kindError                = 'E'
	kindNotice               = 'N'
	kindNotification         = 'A'
	kindParameterDescription = 't'
	kindRowDescription       = 'T'
	kindDataRow              = 'D'
)

func (f frame) kind() byte   { return f[0] }
func (f frame) body() []byte { return f[frameHeader:] }

// Backend, Encode and Decode make a frame a [pgproto3.BackendMessage].
func (frame) Backend()                            {}
func (f frame) Encode(dst []byte) ([]byte, error) { return append(dst, f...), nil }
func (frame) Decode([]byte) error                 { return errors.ErrUnsupported }

// backend is a client's own connection to PostgreSQL.
type backend struct {
	conn net.Conn
	in   *bufio.Reader
	key  pgproto3.BackendKeyData
}

// backendBuffer is the size of the frames that are read whole. Larger ones stream through.
const backendBuffer = 64 << 10

func newBackend(conn net.Conn) *backend {
	return &backend{conn: conn, in: bufio.NewReaderSize(conn, backendBuffer)}
}

func (b *backend) send(messages ...pgproto3.FrontendMessage) (err error) {
	var data []byte
	for _, m := range messages {
		data, err = m.Encode(data)
		if err != nil {
			return err
		}
	}
	_, err = b.conn.Write(data)
	return err
}

// nextSize waits for a frame, and returns its size with its header.
func (b *backend) nextSize() (int, error) {
	header, err := b.in.Peek(frameHeader)
	if err != nil {
		return 0, err
	}
	return max(1+int(binary.BigEndian.Uint32(header[1:])), frameHeader), nil
}

// receive reads a frame whole.
func (b *backend) receive() (frame, error) {
	size, err := b.nextSize()
	if err != nil {
		return nil, err
	}
	if size > maxMessage {
		return nil, protocolViolation.Errorf("PostgreSQL has sent a message of %d bytes where a short one belongs", size)
	}
	f := make(frame, size)
	_, err = io.ReadFull(b.in, f)
	return f, err
}

// cancel asks PostgreSQL to stop what the connection runs. As with PostgreSQL itself, nobody is told whether that worked.
func (b *backend) cancel(ctx context.Context, server *postgres.Server) {
	conn, err := server.Dial(ctx)
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(startupTime))
	if newBackend(conn).send(&pgproto3.CancelRequest{ProcessID: b.key.ProcessID, SecretKey: b.key.SecretKey}) == nil {
		_, _ = io.Copy(io.Discard, conn) // it has acted once it hangs up
	}
}
