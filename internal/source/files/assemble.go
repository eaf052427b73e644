package files

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// expected is what is known of a table's columns before its files are read.
type expected struct {
	columns ir.Schema
	time    string
	binding bool // the columns' types will stay, whatever the files hold
}

// typeOf returns the type that a column is known to have, or the unknown type.
func (x expected) typeOf(name string) ir.Type {
	if at := Position(x.columns, name); at >= 0 {
		return x.columns[at].Type
	}
	return ir.Unknown.Type()
}

// Position finds a column by its name, or returns -1.
func Position(columns ir.Schema, name string) int {
	return slices.IndexFunc(columns, func(c ir.Column) bool { return c.Name == name })
}

// assemble makes a table of files, and leaves them as they are.
func assemble(members []*member, x expected) (*Table, error) {
	if err := firstFault(members); err != nil {
		return nil, err
	}
	t := &Table{}
	remarks, err := t.settleText(members, x)
	if err != nil {
		return nil, err
	}
	for _, m := range members {
		t.members = append(t.members, t.typed(*m))
	}
	for _, remark := range remarks {
		t.notes.keep(remark)
	}
	if err := t.unify(); err != nil {
		return nil, err
	}
	for i, c := range t.schema {
		switch {
		case c.Type.Kind != ir.Unknown:
		case x.typeOf(c.Name).Kind != ir.Unknown:
			t.schema[i].Type = x.typeOf(c.Name)
		case c.Name == x.time:
			t.schema[i].Type = ir.TimestampTZ.Type()
		default:
			t.schema[i].Type = ir.Text.Type()
		}
	}
	return t, nil
}

// firstFault returns the error of a file that every query would have to read. One in a folder such as
// day=2026-03-01 fails only the queries that do not rule that day out.
func firstFault(members []*member) error {
	anyReadable := slices.ContainsFunc(members, func(m *member) bool { return m.err == nil })
	for _, m := range members {
		if m.err != nil && (len(m.folders) == 0 || !anyReadable) {
			return m.err
		}
	}
	return nil
}

// ownNames returns the names of the columns that are in the file itself.
func (m *member) ownNames() (names []string) {
	if text, ok := m.reader.(*textFile); ok {
		return text.survey.names
	}
	for _, c := range m.columns() {
		names = append(names, c.Name)
	}
	return names
}

// folderColumns returns those that the file does not have itself.
func (m *member) folderColumns() []folderColumn {
	return slices.DeleteFunc(slices.Clone(m.folders), func(c folderColumn) bool { return slices.Contains(m.ownNames(), c.name) })
}

// settleText decides how the columns of text files and folder names are read, and returns the notes about that.
func (t *Table) settleText(members []*member, x expected) (remarks []string, err error) {
	inf := inference{columns: map[string]*evidence{}}
	for _, m := range members {
		if text, ok := m.reader.(*textFile); ok {
			for i, name := range text.survey.names {
				inf.column(name).merge(&text.survey.columns[i])
			}
		}
		for _, c := range m.folderColumns() {
			inf.column(c.name).add(c.unpadded(), m.path, 0)
		}
	}
	decisions := inf.decide()
	t.readings = map[string]reading{}
	for _, name := range inf.names {
		d := decisions[name]
		if want := x.typeOf(name); x.binding && want.Kind != ir.Unknown {
			if d.ambiguous && want.Kind != ir.Text && want.Kind != ir.JSON {
				return nil, d.remark(name)
			}
			d = d.boundTo(want, inf.columns[name])
		}
		t.readings[name] = d.reading
		if remark := d.remark(name); remark != nil {
			remarks = append(remarks, remark.Error())
		}
	}
	return remarks, nil
}

// boundTo returns the decision for a column whose values are to become those of a given type.
func (d decision) boundTo(want ir.Type, e *evidence) decision {
	switch {
	case want.Kind == ir.JSON && e.fromJSON:
		return decision{reading: reading{typ: want}}
	case want.Kind == ir.Text:
		return asText(citedCell{}, "")
	case e.values == 0:
		return decision{reading: reading{typ: ir.Unknown.Type()}}
	case want.Kind == ir.JSON:
		return asText(citedCell{}, "")
	case d.typ.Kind == ir.Text: // PostgreSQL may know the spelling, as of an interval
		return decision{reading: reading{typ: d.typ, nullWords: true}}
	}
	return d
}

// typed returns a file with the types that the table has settled.
func (t *Table) typed(m member) *member {
	if text, ok := m.reader.(*textFile); ok {
		settled := *text
		for _, name := range text.survey.names {
			settled.readings = append(settled.readings, t.readings[name])
		}
		settled.addNotes(&t.notes)
		m.reader = &settled
	}
	m.schema = slices.Clone(m.columns())
	m.constants = make([]*vector.Vector, len(m.schema))
	for _, c := range m.folderColumns() {
		m.schema = append(m.schema, ir.Column{Name: c.name, Type: t.readings[c.name].typ})
		m.constants = append(m.constants, c.value(t.readings[c.name]))
	}
	return &m
}

// unify matches the files' columns by name.
func (t *Table) unify() error {
	index := map[string]int{}
	var origins []string
	// A file without columns of its own must not put its folders' first.
	withColumns := slices.DeleteFunc(slices.Clone(t.members), func(m *member) bool { return len(m.ownNames()) == 0 })
	for _, m := range append(withColumns, t.members...) {
		for _, c := range m.schema {
			at, known := index[c.Name]
			if !known {
				index[c.Name] = len(t.schema)
				t.schema = append(t.schema, c)
				origins = append(origins, m.path)
				continue
			}
			common, ok := commonType(t.schema[at].Type, c.Type)
			if !ok {
				return &Error{Path: m.path, Column: strconv.Quote(c.Name), Err: fmt.Errorf("it is %s here, but %s in %s", c.Type, t.schema[at].Type, origins[at])}
			}
			t.schema[at].Type = common
		}
	}
	for _, m := range t.members {
		m.positions = slices.Repeat([]int{-1}, len(t.schema))
		for i, c := range m.schema {
			m.positions[index[c.Name]] = i
		}
		if at := slices.Index(m.positions, -1); at >= 0 && len(m.ownNames()) > 0 {
			t.notes.add(m.path, 0, t.schema[at].Name, "the file lacks this column of "+origins[at]+", so it is NULL here")
		}
	}
	return nil
}

// commonType returns a type that holds every value of both, if there is one. Unknown is that of a
// column of nothing but NULLs.
func commonType(a, b ir.Type) (ir.Type, bool) {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	isExact := func(t ir.Type) bool { return t.Kind.IsNumeric() && !t.Kind.IsFloat() }
	if isExact(a) && isExact(b) && (a.Kind == ir.Numeric || b.Kind == ir.Numeric) {
		return ir.Numeric.Type(), true
	}
	if a.Kind == ir.Int64 && b.Kind == ir.Decimal {
		a = ir.DecimalType(19, 0)
	}
	if a.Kind == ir.Decimal && b.Kind == ir.Decimal {
		scale := int(max(a.Scale, b.Scale))
		digits := int(max(a.Precision-a.Scale, b.Precision-b.Scale)) + scale
		return ir.DecimalType(digits, scale), digits <= ir.MaxPrecision
	}
	return b, a == b || a.Kind == ir.Unknown || (a.Kind == ir.Date || a.Kind == ir.Timestamp) && b.Kind.IsTimestamp()
}

func timestampType(zoned bool) ir.Type {
	if zoned {
		return ir.TimestampTZ.Type()
	}
	return ir.Timestamp.Type()
}
