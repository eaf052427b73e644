package files

import (
	"fmt"

	"github.com/zeebo/xxh3"
)

// identity tells the file from any other that was at its path, as far as that can be told without reading it all.
func (in *input) identity() string {
	return fmt.Sprintf("%q %d %d %d", in.path, in.size(), in.info.ModTime().UnixNano(), in.ends)
}

// A text file has been read, so all its rows count.
func (f *textFile) identity() string {
	return fmt.Sprint(f.input.identity(), " ", f.encoding, " ", f.to.offset, " ", f.checksum)
}

// Identity is the same for two tables, also in two runs of the program, only if their files are the same and are
// read alike. It is empty if a file cannot be read.
func (t *Table) Identity() string {
	sum := xxh3.New()
	fmt.Fprintln(sum, t.schema, t.Notes())
	for _, m := range t.members {
		file, ok := m.reader.(interface{ identity() string })
		if !ok {
			return ""
		}
		fmt.Fprintln(sum, file.identity())
	}
	return fmt.Sprintf("%x", sum.Sum128().Bytes())
}
