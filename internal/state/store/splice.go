package store

import (
	"slices"

	"github.com/asapd/asapd/internal/engine/labelset"
	"github.com/asapd/asapd/internal/engine/samples"
	"github.com/asapd/asapd/internal/state/history"
)

// Part is all the samples that some series have in a span. Their chunks may have more, which do not count.
type Part struct {
	history.Span
	Series []samples.Series // in the order of their labels
}

// Splice joins parts that follow each other in time. It decodes nothing.
func Splice(parts []Part) []samples.Series {
	var all []samples.Series
	var chunks []samples.Chunk
	next := make([]int, len(parts))
	for {
		labels, found := leastLabels(parts, next)
		if !found {
			return all
		}
		chunks = chunks[:0]
		for i, part := range parts {
			if next[i] < len(part.Series) && part.Series[next[i]].Labels == labels {
				chunks = appendWithin(chunks, part.Series[next[i]].Chunks, part.Span)
				next[i]++
			}
		}
		if len(chunks) > 0 {
			all = append(all, samples.NewSeries(labels, slices.Clone(chunks)))
		}
	}
}

// leastLabels returns the first labels among each part's next series.
func leastLabels(parts []Part, next []int) (least labelset.Set, found bool) {
	for i, part := range parts {
		if next[i] == len(part.Series) {
			continue
		}
		labels := part.Series[next[i]].Labels
		if !found || labels != least && labelset.Compare(labels, least) < 0 {
			least = labels
			found = true
		}
	}
	return least, found
}

func appendWithin(out, chunks []samples.Chunk, span history.Span) []samples.Chunk {
	for _, c := range chunks {
		c.MinTime = max(c.MinTime, span.From)
		c.MaxTime = min(c.MaxTime, span.To)
		if c.MinTime <= c.MaxTime {
			out = append(out, c)
		}
	}
	return out
}

// Held returns the times that the head has.
func (h *Head) Held() history.Spans {
	return history.Spans{}.With(history.Span{From: h.From, To: h.To}).Without(h.Gaps...)
}

// Has reports whether the head has all times of a span.
func (h *Head) Has(span history.Span) bool {
	return history.Span{From: h.From, To: h.To}.Has(span) && !slices.ContainsFunc(h.Gaps, span.Meets)
}

// SkipTo returns the head with a gap up to a time, if its sealed samples end before that.
func (h *Head) SkipTo(t int64) *Head {
	if h.Sealed >= t-1 {
		return h
	}
	out := *h.Without(history.Span{From: h.Sealed + 1, To: history.Always.To})
	out.Series = Splice([]Part{{history.Span{From: h.From, To: h.Sealed}, h.Series}})
	out.Gaps = h.Gaps.With(history.Span{From: h.Sealed + 1, To: t - 1})
	out.Sealed = t - 1
	out.To = t - 1
	out.keepChoices(h)
	return &out
}

// Without returns the head without some times.
func (h *Head) Without(span history.Span) *Head {
	if span.To >= h.Sealed {
		return h.Before(span.From)
	}
	if len(h.Held().Within(span)) == 0 {
		return h
	}
	out := h.replace(Part{Span: span})
	out.Gaps = h.Gaps.With(span.Within(history.Span{From: h.From, To: h.To}))
	return out
}

// Fill returns the head with the samples of some sealed times.
func (h *Head) Fill(part Part) *Head {
	out := h.replace(part)
	out.From = min(h.From, part.From)
	out.Gaps = h.Gaps.With(history.Span{From: out.From, To: h.From - 1}).Without(part.Span)
	return out
}

func (h *Head) replace(part Part) *Head {
	before := Part{history.Span{From: h.From, To: part.From - 1}, h.Series}
	after := Part{history.Span{From: max(h.From, part.To+1), To: h.To}, h.Series}
	out := *h
	out.Series = Splice([]Part{before, part, after})
	out.Bytes = 0
	for i := range out.Series {
		out.Bytes += out.Series[i].Bytes()
	}
	out.keepChoices(h)
	return &out
}
