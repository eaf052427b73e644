package summaries

// Packed is a quantile summary that is held as its encoding, in about a quarter of the memory. It is for one
// that is mostly merged into others, by [MergeEncoded]: anything else decodes it first.
type Packed struct{ encoded []byte }

// Pack returns a summary in its packed form.
func Pack(s Quantiles) (*Packed, error) {
	encoded, err := s.AppendBinary(nil)
	return &Packed{append(make([]byte, 0, len(encoded)), encoded...)}, err
}

func (p *Packed) unpacked() Quantiles {
	s, _ := DecodeQuantiles(p.encoded) // a summary wrote these bytes
	return s
}

func (p *Packed) change(f func(Quantiles) error) error {
	s := p.unpacked()
	if err := f(s); err != nil {
		return err
	}
	changed, err := Pack(s)
	*p = *changed
	return err
}

// Add implements [Quantiles].
func (p *Packed) Add(x float64) {
	_ = p.change(func(s Quantiles) error { s.Add(x); return nil }) // no quantile summary fails to encode
}

// Merge implements [Summary].
func (p *Packed) Merge(other Summary) error {
	return p.change(func(s Quantiles) error { return s.Merge(other) })
}

// Count implements [Quantiles].
func (p *Packed) Count() float64 { return p.unpacked().Count() }

// Quantile implements [Quantiles].
func (p *Packed) Quantile(fraction float64, rule Interpolation) (float64, error) {
	return p.unpacked().Quantile(fraction, rule)
}

// Bytes implements [Summary].
func (p *Packed) Bytes() int { return 24 + len(p.encoded) }

// AppendBinary implements [Summary].
func (p *Packed) AppendBinary(b []byte) ([]byte, error) { return append(b, p.encoded...), nil }
