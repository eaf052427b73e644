package history

import (
	"context"
	"slices"
	"time"

	"github.com/asapd/asapd/internal/source/prom"
	"github.com/asapd/asapd/ir"
)

// SignsEvery is how often the upstream's signs are to be read.
const SignsEvery = 10 * time.Second

// News is what signs tell, besides what the ledger itself acts on.
type News struct {
	Signs bool // the upstream gives any
	// Rewritten says that samples were deleted, or that the server was restarted, perhaps on other data.
	Rewritten bool
	// Reloaded says that its configuration was read again.
	Reloaded bool
}

// givesSigns reports whether every change to old samples comes with a sign. That is not so where
// the upstream may get them from another server.
func (l *Ledger) givesSigns(upstream Upstream) bool {
	return upstream.Profile.Foreign == "" && upstream.Now.Sub(l.signsAt) < 3*SignsEvery
}

// ReadSigns reads the upstream's signs, and puts in doubt what they point to.
func (l *Ledger) ReadSigns(ctx context.Context, upstream Upstream) (news News) {
	reads := 1
	if l.sawSeveralServers() { // a load balancer picks one for each read
		reads = 6
	}
	for range reads {
		signs, err := upstream.Client.Signs(ctx)
		if err != nil {
			break
		}
		l.signsAt = upstream.Now
		news.Signs = true
		l.follow(signs, upstream.Now, &news)
	}
	return news
}

func (l *Ledger) sawSeveralServers() bool {
	return slices.ContainsFunc(l.Signs, func(s prom.Signs) bool { return s.Started != l.Signs[0].Started })
}

func (l *Ledger) follow(signs prom.Signs, now time.Time, news *News) {
	const remembered = 8
	if slices.Contains(l.Signs, signs) {
		return
	}
	earlier := l.Signs
	l.Signs = append([]prom.Signs{signs}, earlier[:min(len(earlier), remembered-1)]...)
	if len(earlier) == 0 {
		return
	}
	i := slices.IndexFunc(earlier, func(s prom.Signs) bool { return s.Started == signs.Started })
	if i < 0 || signs.Deletions != earlier[i].Deletions {
		news.Rewritten = true
		news.Reloaded = news.Reloaded || i < 0
		l.Withhold(Always, now)
		return
	}
	before := earlier[i]
	if signs.Reloaded != before.Reloaded {
		news.Reloaded = true
	}
	if signs.Blocks != before.Blocks || signs.BlockBytes != before.BlockBytes {
		l.Suspect(func(*ir.Scan) bool { return true }, Always, now)
	}
	for bucket, count := range signs.OutOfOrder {
		if count == before.OutOfOrder[bucket] {
			continue
		}
		const anyAge = 100 * 365 * 24 * time.Hour
		age := anyAge
		if bucket < len(prom.OutOfOrderAges) {
			age = prom.OutOfOrderAges[bucket]
		}
		l.depth = max(l.depth, age)
	}
}

// Resume withholds whatever may have changed since a ledger was stored.
func (l *Ledger) Resume(ctx context.Context, upstream Upstream) {
	stored := slices.Clone(l.Signs)
	l.ReadSigns(ctx, upstream)
	if l.givesSigns(upstream) && slices.Equal(stored, l.Signs) {
		l.Withhold(Span{l.recentSpan().From, Always.To}, upstream.Now)
	} else {
		l.Withhold(Always, upstream.Now)
	}
}
