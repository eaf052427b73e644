package files

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"syscall"
	"time"

	"github.com/asapd/asapd/ir"
	"github.com/asapd/asapd/workload"
)

// Quiet is how long a file must rest before a last line without a line end counts as a row.
const Quiet = 10 * time.Second

// Follower reads a table whose files come, grow and go. It is not safe for concurrent use.
type Follower struct {
	Declared workload.Table
	// Ignores tells the files that are no part of the table, though its path matches them.
	Ignores func(path string) bool

	files map[string]*followed
	last  *Table // nil after an error
}

// followed is a file as it was when it was last read.
type followed struct {
	*member
	info   fs.FileInfo // nil if there is none
	ending ending
	// trusted is since when the file's old text has been taken to be unchanged, because its ends are. It is zero if all was read.
	trusted time.Time
}

// Change is what a poll of the files has found.
type Change struct {
	Table *Table
	// Added has the new rows, if nothing else has happened. Otherwise it is nil.
	Added *Table
	// Unfinished lists the files whose last line is not read yet.
	Unfinished []string
}

// Poll reads what is new, and returns nil if nothing is or the context has ended. A column without a value gets the type that it has in known.
func (f *Follower) Poll(ctx context.Context, now time.Time, known ir.Schema) (*Change, error) {
	before, last := f.files, f.last
	f.last = nil
	paths, err := expand(f.Declared.Path)
	if err != nil && !isAbsent(f.Declared.Path, err) {
		return nil, err
	}
	files := map[string]*followed{}
	var members []*member
	for _, path := range slices.DeleteFunc(paths, f.Ignores) {
		file := f.read(ctx, path, now)
		if ctx.Err() != nil {
			f.last = last // the next poll finds what this one would have
			return nil, nil
		}
		if old := before[path]; old != nil && old.err != nil && file.err != nil && old.err.Error() == file.err.Error() {
			file.member = old.member // failing in the same way is no change
		}
		if !isAbsent(path, file.err) {
			files[path] = file
			members = append(members, file.member)
		}
	}
	f.files = files
	if last != nil && maps.EqualFunc(before, files, func(a, b *followed) bool { return a.member == b.member }) {
		f.last = last
		return nil, nil
	}
	f.last, err = assemble(members, expected{columns: known, time: f.Declared.Time})
	if err != nil {
		return nil, err
	}
	change := &Change{Table: f.last, Added: f.last.since(last, before)}
	for _, m := range members {
		if text, ok := m.reader.(*textFile); ok && text.heldBack {
			change.Unfinished = append(change.Unfinished, m.path)
		}
	}
	return change, nil
}

// isAbsent tells a file that is not there yet, or has just gone, from a link that leads nowhere.
func isAbsent(path string, err error) bool {
	if !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	_, err = os.Lstat(path)
	return err != nil
}

// read returns a file as it is now, and reads no more of it than it must.
func (f *Follower) read(ctx context.Context, path string, now time.Time) *followed {
	info, err := os.Stat(path)
	if err != nil {
		return &followed{member: newMember(path, nil, err)}
	}
	end := writing
	if f.files == nil || now.Sub(info.ModTime()).Abs() >= Quiet {
		end = resting
	}
	old := f.files[path]
	if old == nil || old.info == nil || old.rewritten(now) {
		return follow(openMember(ctx, path, f.Declared.Encoding, end), info, end)
	}
	text, isText := old.reader.(*textFile)
	same := unchanged(old.info, info)
	hasRested := isText && text.heldBack && old.ending == writing && end == resting
	if same && !hasRested && !isSystemError(old.err) {
		return old
	}
	if isText && (same || text.hasGrown(info)) {
		if grown := old.continued(ctx, end); grown != nil {
			next := follow(grown, info, end)
			next.trusted = cmp.Or(old.trusted, now)
			return next
		}
	}
	return follow(openMember(ctx, path, f.Declared.Encoding, end), info, end)
}

func follow(m *member, info fs.FileInfo, end ending) *followed {
	if text, ok := m.reader.(*textFile); ok {
		info = text.info // it may have grown meanwhile
	}
	return &followed{member: m, info: info, ending: end}
}

// isSystemError tells a failure, such as too many open files, that may pass while the file stays as it is.
func isSystemError(err error) bool {
	var errno syscall.Errno
	return errors.As(err, &errno)
}

// continued returns the file with its new bytes read, or nil if it must be read from its start.
func (m *member) continued(ctx context.Context, end ending) *member {
	old := m.reader.(*textFile)
	in, err := identify(m.path, old.encoding)
	if err != nil || in.format != old.format {
		return nil
	}
	next, err := sniffText(in, end)
	if err != nil || !next.resumable || old.openLine || isArray(old.layout) || !next.readsLike(old) {
		return nil
	}
	next.to = old.to
	next.survey = old.survey
	next.checksum = old.checksum
	if old.size() <= headBytes && !next.startsAsSurveyed() {
		return nil
	}
	grown := newMember(m.path, next, next.surveyRest(ctx, end))
	grown.origin = m.origin
	return grown
}

func (f *textFile) readsLike(old *textFile) bool {
	return f.returnsOnly == old.returnsOnly && f.markBytes == old.markBytes && reflect.DeepEqual(f.layout, old.layout)
}

// rewritten checks all the old text of a file that has grown, in case it was edited too. It does so
// at a megabyte a second, on average.
func (f *followed) rewritten(now time.Time) bool {
	text, ok := f.reader.(*textFile)
	if !ok || f.trusted.IsZero() || now.Sub(f.trusted) < time.Duration(text.size())*time.Microsecond {
		return false
	}
	if !text.startsAsSurveyed() {
		return true
	}
	f.trusted = time.Time{}
	return false
}

func (f *textFile) startsAsSurveyed() bool {
	chunks, err := f.chunks(startOfText, f.to.offset, func(text string) int { return len(text) })
	if err != nil {
		return false
	}
	defer chunks.stream.close()
	var sum uint32
	for !chunks.done {
		c, err := chunks.next()
		if err != nil {
			return false
		}
		sum = updateChecksum(sum, c.text)
	}
	return sum == f.checksum
}

// isEmpty tells a text file without rows, as a log is after its rotation.
func (m *member) isEmpty() bool {
	_, isText := m.reader.(*textFile)
	return isText && m.rowCount() == 0
}

// since returns the rows that an earlier table of some files lacks, or nil if its own rows are not all still there and read alike.
func (t *Table) since(earlier *Table, files map[string]*followed) *Table {
	if earlier == nil || !slices.Equal(t.schema, earlier.schema) || !maps.Equal(t.readings, earlier.readings) {
		return nil
	}
	added := &Table{schema: t.schema}
	missing := 0 // the earlier files with rows, until they are found
	for _, old := range files {
		if !old.isEmpty() {
			missing++
		}
	}
	for _, m := range t.members {
		old := files[m.path]
		if old == nil || old.isEmpty() {
			added.members = append(added.members, m)
			continue
		}
		if old.origin != m.origin || (old.err == nil) != (m.err == nil) {
			return nil
		}
		missing--
		if text, ok := m.reader.(*textFile); ok && text.rowCount() > old.rowCount() {
			rest, part := *text, *m
			rest.from = old.reader.(*textFile).to
			rest.survey.rows -= old.rowCount()
			part.reader = &rest
			added.members = append(added.members, &part)
		}
	}
	if missing > 0 {
		return nil
	}
	return added
}
