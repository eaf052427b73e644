package spill

import (
	"errors"
	"io/fs"
	"os"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/internal/memory"
	"github.com/asapd/asapd/internal/pg/sqlstate"
)

const (
	diskFull sqlstate.Code = "53100"
	ioError  sqlstate.Code = "58030"
)

// File holds blocks. One goroutine at a time writes it; once that is done, any number may read it.
type File struct {
	file      *os.File
	size      int64
	nextCheck int64 // the size at which the disk's free space is looked at again
	encoded   []byte
}

// Block is where one batch is in a file.
type Block struct {
	Rows   int
	Bytes  int
	offset int64
}

// CreatePlain makes a file for any bytes in the system's temporary folder. Closing it removes it.
func CreatePlain() (*os.File, error) {
	file, err := createUnnamed(os.TempDir())
	if err != nil {
		return nil, failure(err)
	}
	return file, nil
}

// Create makes a file for batches.
func Create() (*File, error) {
	file, err := CreatePlain()
	if err != nil {
		return nil, err
	}
	return &File{file: file}, nil
}

// Close gives the file's space back.
func (f *File) Close() {
	_ = f.file.Close() // Its contents are of no more use, so no error matters.
}

// Write adds a batch of at most vector.BatchRows rows.
func (f *File) Write(b *vector.Batch) (Block, error) {
	if err := f.checkSpace(); err != nil {
		return Block{}, err
	}
	f.encoded = appendBatch(f.encoded[:0], b)
	if _, err := f.file.Write(f.encoded); err != nil {
		return Block{}, failure(err)
	}
	block := Block{Rows: b.Rows, Bytes: len(f.encoded), offset: f.size}
	f.size += int64(block.Bytes)
	return block, nil
}

// Read returns the batch of a block.
func (f *File) Read(block Block) (*vector.Batch, error) {
	encoded := make([]byte, block.Bytes)
	if _, err := f.file.ReadAt(encoded, block.offset); err != nil {
		return nil, failure(err)
	}
	return decodeBatch(encoded, block.Rows)
}

// checkSpace keeps a runaway query from filling a disk that others need too.
func (f *File) checkSpace() error {
	const checkEvery, mostKeptFree = 16 << 20, 1 << 30
	if f.size < f.nextCheck {
		return nil
	}
	f.nextCheck = f.size + checkEvery
	free, total, known := diskSpace(os.TempDir())
	if known && free < min(total/20, mostKeptFree) {
		return diskFull.Errorf("the query spills to %s, where only %s is free; raise --memory, or set %s to a larger disk",
			os.TempDir(), memory.Format(free), folderVariable)
	}
	return nil
}

func failure(err error) error {
	var inFile *fs.PathError
	if errors.As(err, &inFile) {
		err = inFile.Err // The file's name would not help: it is gone.
	}
	return ioError.Errorf("cannot spill to %s (set %s to choose the folder): %v", os.TempDir(), folderVariable, err)
}
