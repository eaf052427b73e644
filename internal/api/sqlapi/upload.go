package sqlapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"

	"github.com/asapd/asapd/internal/engine/spill"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/source/growing"
)

const (
	// smallUpload is the most that waits for its turn in memory. A larger one waits on disk.
	smallUpload = 256 << 10
	// copiesOfUpload is the memory that an append takes for each byte of its body: the body, and its rows.
	copiesOfUpload = 4
	// usualCompression is the first guess at how much a compressed body grows.
	usualCompression = 16
)

var errDisk = errors.New("nothing was appended: the body cannot be kept in the temporary folder")

// upload is an append's body as it was sent. It takes nothing of the pool until it has all arrived, so
// a slow sender keeps nobody waiting.
type upload struct {
	encoding string
	size     int64
	small    []byte
	file     *os.File
	// unread is the rest of a large body where there is no temporary folder. It can be read only once.
	unread io.Reader
}

func (u *upload) close() {
	if u.file != nil {
		u.file.Close()
	}
}

// receive reads a request's body to its end.
func (u *upload) receive(w http.ResponseWriter, r *http.Request) error {
	u.encoding = r.Header.Get("Content-Encoding")
	body, err := limitedBody(w, r, growing.MaxAppend)
	if err != nil {
		return err
	}
	u.small, err = io.ReadAll(io.LimitReader(body, smallUpload))
	u.size = int64(len(u.small))
	if err != nil || u.size < smallUpload {
		return err
	}
	file, err := spill.CreatePlain()
	if err != nil {
		u.unread = body
		u.size = growing.MaxAppend
		return nil
	}
	u.file = file
	rest, err := io.Copy(file, body)
	u.size += rest
	var inFile *fs.PathError
	if errors.As(err, &inFile) {
		return fmt.Errorf("%w: %w", errDisk, inFile.Err)
	}
	return err
}

func (u *upload) reader() io.Reader {
	start := bytes.NewReader(u.small)
	switch {
	case u.file != nil:
		return io.MultiReader(start, io.NewSectionReader(u.file, 0, u.size))
	case u.unread != nil:
		return io.MultiReader(start, u.unread)
	}
	return start
}

// admit waits for the memory that the append needs, and returns the body, decompressed. The caller closes the lease.
func (u *upload) admit(ctx context.Context, pool *memory.Pool) ([]byte, *memory.Lease, error) {
	size := u.size
	if u.encoding != "" && u.encoding != "identity" {
		size = min(usualCompression*size, growing.MaxAppend)
	}
	for {
		lease, err := pool.Admit(ctx, "an append", copiesOfUpload*size)
		if err != nil {
			return nil, nil, err
		}
		body, err := readBody(u.reader(), u.encoding, size, size)
		if err == nil {
			return body, lease, nil
		}
		lease.Close()
		var over *http.MaxBytesError
		if !errors.As(err, &over) || size == growing.MaxAppend {
			return nil, nil, err
		}
		size = min(4*size+1, growing.MaxAppend)
	}
}

// roomForRows returns the memory that the rows of a body may take. An append that is too large for the
// pool runs alone, so it can have what the process otherwise keeps for garbage too.
func roomForRows(pool *memory.Pool, body int) int64 {
	return max(memory.Heap(pool.Limit())-int64(body), 1)
}
