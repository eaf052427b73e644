package kernel

import (
	"github.com/asapd/asapd/internal/engine/vector"
	"github.com/asapd/asapd/ir"
)

// onlyTextColumn returns the one column that c depends on, if that is text.
func onlyTextColumn(c *ir.Call) (ref *ir.Ref) {
	if len(c.Columns()) != 1 || c.Traits().Has(ir.Volatile) {
		return nil
	}
	for e := ir.Expr(c); ref == nil; {
		for _, a := range e.(*ir.Call).Args {
			if len(a.Columns()) > 0 {
				e = a
				break
			}
		}
		ref, _ = e.(*ir.Ref)
	}
	if vector.KindOfType(ref.Type()) != vector.Texts {
		return nil
	}
	return ref
}

// dictionaryCall computes a function of one text column once for each entry of its dictionary.
type dictionaryCall struct {
	program *Program
	input   *vector.Batch
	column  int

	dict    *vector.Vector
	rows    int            // seen with this dictionary
	results *vector.Vector // for each entry, then for NULL
	failed  bool           // on an entry that perhaps no row has
	out     vector.Vector
	codes   []int32
}

func (p *Program) dictionaryStep(c *ir.Call, ref *ir.Ref) step {
	from := p.compile(ref)
	d := &dictionaryCall{program: (&Program{byRow: true}).compileAll(c), input: vector.NewBatch(ref.Index + 1), column: ref.Index}
	return func(int) (*vector.Vector, error) { return d.apply(p.registers[from]) }
}

func (d *dictionaryCall) run(v *vector.Vector) (*vector.Vector, error) {
	d.input.Rows, d.input.Columns[d.column] = v.Len(), v
	out, err := d.program.Run(d.input)
	if err != nil {
		return nil, err
	}
	return out[0], nil
}

func (d *dictionaryCall) apply(v *vector.Vector) (*vector.Vector, error) {
	if v.Dict == nil {
		return d.run(v)
	}
	if v.Dict != d.dict {
		d.dict, d.rows, d.results, d.failed = v.Dict, 0, nil, false
	}
	// Waiting for as many rows as entries bounds the loss where few rows come.
	if d.rows += v.Len(); d.results == nil && !d.failed && d.rows >= d.dict.Len() {
		d.tabulate()
	}
	if d.results == nil {
		return d.run(v)
	}
	d.codes = append(d.codes[:0], v.Codes...)
	for i, null := range v.Nulls {
		if null {
			d.codes[i] = int32(d.dict.Len())
		}
	}
	d.out.Gather(d.results, d.codes)
	d.out.Dict, d.out.Codes = d.results, d.codes
	return &d.out, nil
}

func (d *dictionaryCall) tabulate() {
	entries := &vector.Vector{}
	entries.GatherOrNull(d.dict, append(vector.Sequence(d.dict.Len()), -1))
	results, err := d.run(entries)
	if d.failed = err != nil; !d.failed {
		d.results = &vector.Vector{}
		d.results.Append(results)
	}
}
