package summaries

import "github.com/asapd/asapd/ir"

// First holds the value with the least key. Both are bytes that the caller has encoded, and a key is never
// empty. Of two values with one key, the earlier stays. The zero value has no value.
type First struct{ key, value string }

// Beats reports whether a value with this key would be the first.
func (f *First) Beats(key []byte) bool { return f.key == "" || string(key) < f.key }

// Set makes a value the first.
func (f *First) Set(key, value []byte) { *f = First{string(key), string(value)} }

// Value returns the first value, or false if there is none.
func (f *First) Value() (string, bool) { return f.value, f.key != "" }

// Merge implements [Summary].
func (f *First) Merge(other Summary) error {
	o, ok := other.(*First)
	if !ok {
		return errOtherSketch
	}
	if o.key != "" && f.Beats([]byte(o.key)) {
		*f = *o
	}
	return nil
}

// Bytes implements [Summary].
func (f *First) Bytes() int { return headerBytes + len(f.key) + len(f.value) }

// AppendBinary implements [Summary].
func (f *First) AppendBinary(b []byte) ([]byte, error) {
	return appendText(appendText(appendHeader(b, ir.Sketch{Family: ir.FirstRow}), f.key), f.value), nil
}

func (f *First) decode(r *reader) {
	f.key = r.text()
	f.value = r.text()
}
