package files

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// The Arrow library allocates whatever a schema's lists claim to hold, and running out of memory
// cannot be recovered from. So these lengths are checked first. An offset out of range panics,
// which the callers report as damage.

var errArrowSchema = errors.New("the Arrow schema is truncated or damaged")

// Field numbers from Arrow's File.fbs, Message.fbs and Schema.fbs.
const (
	footerSchema, messageHeader  = 1, 2
	schemaFields, schemaMetadata = 1, 2
	fieldChildren, fieldMetadata = 5, 6
)

type flatBuffer struct {
	data []byte
	room int // for list entries, each of which takes at least four bytes
}

func (b *flatBuffer) word(at int) int { return int(binary.LittleEndian.Uint32(b.data[at:])) }

// follow returns the position of what a table's field refers to, or 0 if it is not set.
func (b *flatBuffer) follow(table, field int) int {
	slots := b.data[table-int(int32(b.word(table))):]
	if 4+2*field >= int(binary.LittleEndian.Uint16(slots)) {
		return 0
	}
	offset := int(binary.LittleEndian.Uint16(slots[4+2*field:]))
	if offset == 0 {
		return 0
	}
	return table + offset + b.word(table+offset)
}

// fits checks a schema or a field: its metadata, and the fields under it.
func (b *flatBuffer) fits(table, children, metadata int) bool {
	if list := b.follow(table, metadata); list != 0 {
		b.room -= b.word(list)
	}
	list := b.follow(table, children)
	if list == 0 {
		return b.room >= 0
	}
	b.room -= b.word(list)
	for i := 1; i <= b.word(list) && b.room >= 0; i++ {
		b.fits(list+4*i+b.word(list+4*i), fieldChildren, fieldMetadata)
	}
	return b.room >= 0
}

func checkSchema(r io.Reader, size int64, field int) error {
	data, err := io.ReadAll(io.LimitReader(r, size))
	if err != nil {
		return err
	}
	b := &flatBuffer{data: data, room: len(data) / 4}
	if int64(len(data)) < size || !b.fits(b.follow(b.word(0), field), schemaFields, schemaMetadata) {
		return errArrowSchema
	}
	return nil
}

func checkStreamSchema(in *input) error {
	s, err := in.stream(0)
	if err != nil {
		return err
	}
	defer s.close()
	var prefix [8]byte
	if _, err := io.ReadFull(s, prefix[:]); err != nil {
		return err
	}
	return checkSchema(s, int64(binary.LittleEndian.Uint32(prefix[4:])), messageHeader)
}

func checkFileSchema(in *input) error {
	f, err := in.seekable()
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	return checkFooter(f)
}

func checkFooter(f *os.File) error {
	var tail [10]byte
	end, err := f.Seek(-int64(len(tail)), io.SeekEnd)
	if err == nil {
		_, err = f.ReadAt(tail[:], end)
	}
	size := int64(binary.LittleEndian.Uint32(tail[:]))
	if err != nil || string(tail[4:]) != "ARROW1" || size > end {
		return errTruncated
	}
	return checkSchema(io.NewSectionReader(f, end-size, size), size, footerSchema)
}
