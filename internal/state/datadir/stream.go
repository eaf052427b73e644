package datadir

import (
	"encoding/binary"
	"hash/crc32"
	"io"
)

// StreamDurably is WriteDurably for content that is too large to be put together in memory first.
func (d *Dir) StreamDurably(name string, write func(io.Writer) error) error {
	return d.Create(name, func(file io.Writer) error {
		sum := crc32.New(castagnoli)
		sum.Write([]byte(name))
		summed := io.MultiWriter(file, sum)
		if _, err := summed.Write(append([]byte{Version}, magic...)); err != nil {
			return err
		}
		if err := write(summed); err != nil {
			return err
		}
		return binary.Write(file, binary.BigEndian, sum.Sum32())
	})
}
