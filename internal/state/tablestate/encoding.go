package tablestate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// Stored contents are one byte of version, the length and the text of what they were built from, and then chunks
// to the end. A chunk is the number of its rows, and its values column after column. Numbers are varints.
const encodingVersion = 1

// ErrOtherRows says that stored contents are sound, but were built from other rows.
var ErrOtherRows = errors.New("its tables have changed")

var errCorrupt = errors.New("a table state's bytes are corrupt")

// Encode writes the contents, with a text that says what they were built from.
func (c Contents) Encode(w io.Writer, builtFrom string) error {
	b := append(binary.AppendUvarint([]byte{encodingVersion}, uint64(len(builtFrom))), builtFrom...)
	if _, err := w.Write(b); err != nil {
		return err
	}
	for _, chunk := range c.chunks {
		b = binary.AppendUvarint(b[:0], uint64(chunk.Rows))
		for _, column := range chunk.Columns {
			for row := range chunk.Rows {
				b = vector.AppendValue(b, column, row)
			}
		}
		if _, err := w.Write(b); err != nil {
			return err
		}
	}
	return nil
}

// Decode reads contents with some columns, unless they were built from something else.
func Decode(data []byte, columns ir.Schema, builtFrom string) (Contents, error) {
	if len(data) == 0 {
		return Contents{}, errCorrupt
	}
	if data[0] != encodingVersion {
		return Contents{}, fmt.Errorf("the table state has version %d, and this asapd reads version %d", data[0], encodingVersion)
	}
	length, rest, err := cutCount(string(data[1:]))
	if err != nil {
		return Contents{}, err
	}
	if rest[:length] != builtFrom {
		return Contents{}, ErrOtherRows
	}
	var chunks []chunk
	for rest = rest[length:]; rest != ""; {
		var b *vector.Batch
		b, rest, err = cutBatch(rest, columns)
		if err != nil {
			return Contents{}, err
		}
		chunks, _ = pack(chunks, b)
	}
	return contentsOf(chunks), nil
}

// cutCount reads how many items follow, each of at least a byte.
func cutCount(data string) (count int, rest string, err error) {
	n, size := binary.Uvarint([]byte(data[:min(len(data), binary.MaxVarintLen64)]))
	if size <= 0 || n > uint64(len(data)-size) {
		return 0, "", errCorrupt
	}
	return int(n), data[size:], nil
}

func cutBatch(data string, columns ir.Schema) (_ *vector.Batch, rest string, err error) {
	b := vector.NewBatch(len(columns))
	b.Rows, rest, err = cutCount(data)
	for c, column := range columns {
		b.Columns[c] = vector.New(vector.KindOfType(column.Type))
		b.Columns[c].Resize(b.Rows)
		for row := 0; row < b.Rows && err == nil; row++ {
			rest, err = b.Columns[c].SetEncoded(row, rest)
		}
	}
	return b, rest, err
}
