package files

import (
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/asapd/asapd/internal/engine/table"
	"github.com/asapd/asapd/internal/engine/vector"
)

var partitionFolder = regexp.MustCompile(`^([\pL_][\pL\d_ .%-]*)=([^=]*)$`)

// folderColumn is a column whose value, for all rows of a file, is in the name of a folder: day=2026-03-01.
type folderColumn struct {
	name string
	cell cell
}

func folderColumns(path string) (columns []folderColumn) {
	for folder := range strings.SplitSeq(filepath.ToSlash(filepath.Dir(path)), "/") {
		parts := partitionFolder.FindStringSubmatch(folder)
		if parts == nil {
			continue
		}
		column := folderColumn{name: unescaped(parts[1])}
		if value := parts[2]; value != "NULL" && value != "__HIVE_DEFAULT_PARTITION__" {
			column.cell = cell{text: unescaped(value), form: quoted}
		}
		columns = slices.DeleteFunc(columns, func(outer folderColumn) bool { return outer.name == column.name })
		columns = append(columns, column)
	}
	return columns
}

// unescaped undoes the %3A that most writers put for a colon. Others write a percent sign as it is.
func unescaped(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// unpadded is the cell without the zero that makes month=03 sort before month=10.
func (c folderColumn) unpadded() cell {
	if text := c.cell.text; len(text) == 2 && digits(text) == 2 && text[0] == '0' {
		return cell{text: text[1:]}
	}
	return c.cell
}

// value returns the column's value as a vector of one row. The reading was decided with this cell among the others.
func (c folderColumn) value(r reading) *vector.Vector {
	cells := []cell{c.cell}
	if r.typ.Kind.IsNumeric() {
		cells[0] = c.unpadded()
	}
	v := &vector.Vector{}
	r.convert(v, cells, vector.All(1))
	return v
}

func repeated(one *vector.Vector, n int) *vector.Vector {
	v := &vector.Vector{}
	v.Gather(one, make([]int32, n))
	return v
}

// unopenedFile is a whole file as one morsel, which opens the file when its first rows are asked for.
// So a file that its folder's name rules out is not opened.
type unopenedFile struct {
	member *member
	scan   table.Scan
	morsel table.Morsel
}

func (f *unopenedFile) Bounds(int) *vector.Vector { return nil }

func (f *unopenedFile) Read(column int, rows []int32) (*vector.Vector, error) {
	return f.morsel.Read(column, rows)
}

func (f *unopenedFile) Next() (n int, err error) {
	defer recoverCorrupt(f.member.path, &err)
	if f.scan == nil {
		scan, err := f.member.scan()
		if err != nil {
			return 0, inFile(f.member.path, err)
		}
		f.scan = scan
	}
	for {
		if f.morsel != nil {
			if n, err := f.morsel.Next(); n > 0 || err != nil {
				return n, err
			}
			f.morsel.Close()
			f.morsel = nil
		}
		morsel, err := f.scan.Next()
		if morsel == nil || err != nil {
			return 0, inFile(f.member.path, err)
		}
		f.morsel = morsel
	}
}

func (f *unopenedFile) Close() {
	if f.morsel != nil {
		f.morsel.Close()
	}
	if f.scan != nil {
		f.scan.Close()
	}
}
