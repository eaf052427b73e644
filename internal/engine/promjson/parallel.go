package promjson

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/asapd/asapd/internal/engine/series"
)

// pointsPerPart is about as many points as are formatted in the time that it takes to wake a core.
const pointsPerPart = 2048

var partTexts sync.Pool

// part is consecutive series that one goroutine formats.
type part struct {
	series []series.Series
	taken  atomic.Bool
	text   chan *[]byte // nil is sent if formatting panicked
}

// appendInParallel appends each series in order. The caller works from the first on, and other
// cores from the last back, so it never waits for a core that has yet to start.
func appendInParallel(out []byte, all []series.Series, format func([]byte, series.Series) []byte) []byte {
	parts := divide(all)
	formatPart := func(out []byte, p *part) []byte {
		for _, s := range p.series {
			out = format(out, s)
		}
		return out
	}
	for range min(runtime.GOMAXPROCS(0), len(parts)) - 1 {
		go func() {
			for i := len(parts) - 1; i > 0; i-- {
				if p := parts[i]; !p.taken.Swap(true) {
					p.formatAside(formatPart)
				}
			}
		}()
	}
	for _, p := range parts {
		var text *[]byte
		if p.taken.Swap(true) {
			text = <-p.text
		}
		if text == nil {
			out = formatPart(out, p)
			continue
		}
		out = append(out, *text...)
		partTexts.Put(text)
	}
	return out
}

// formatAside leaves a part that panics to the caller, who can recover from it.
func (p *part) formatAside(format func([]byte, *part) []byte) {
	var done *[]byte
	defer func() {
		_ = recover()
		p.text <- done
	}()
	text, ok := partTexts.Get().(*[]byte)
	if !ok {
		text = new([]byte)
	}
	*text = format((*text)[:0], p)
	done = text
}

func divide(all []series.Series) (parts []*part) {
	from, points := 0, 0
	for i, s := range all {
		const pointsPerHistogram = 50
		points += len(s.Values) + pointsPerHistogram*len(s.Histograms)
		if points >= pointsPerPart || i == len(all)-1 {
			parts = append(parts, &part{series: all[from : i+1], text: make(chan *[]byte, 1)})
			from, points = i+1, 0
		}
	}
	return parts
}
