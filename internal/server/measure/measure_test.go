package measure

import (
	"fmt"
	"testing"
	"time"

	"github.com/asapd/asapd/internal/server/status"
	"github.com/asapd/asapd/workload"
)

var hour = Request{Language: workload.PromQL, Text: "up", Range: time.Hour, Step: time.Minute}

func TestOnlyTheSameZoomTellsTheTimeWithoutStates(t *testing.T) {
	l := NewLog()
	l.Record(hour, Answer{Source: "state", Took: time.Second})
	l.Record(hour, Answer{Source: "mixed", Took: 3 * time.Second})
	day := hour
	day.Range = 24 * time.Hour
	l.RecordReference(day, time.Minute)
	if without, known := l.All()[0].Without(); known || without != 4*time.Second {
		t.Errorf("got %s, %t", without, known)
	}
	l.Record(hour, Answer{Source: "upstream", Took: 10 * time.Second})
	all := l.All()
	if without, known := all[0].Without(); len(all) != 1 || all[0].Served != 1 || all[0].With != 14*time.Second || !known || without != 30*time.Second {
		t.Errorf("got %+v, and %s without states", all, without)
	}
}

func TestARehearsalJudgesTheRequestsThatAwaitIt(t *testing.T) {
	l := NewLog()
	l.AwaitRehearsal(hour)
	l.AwaitRehearsal(hour)
	l.RecordRehearsal(hour, Answer{Source: "state", Took: time.Second}, 5*time.Second)
	l.AwaitRehearsal(hour)
	l.RecordRehearsal(hour, Answer{Source: "upstream"}, 7*time.Second)
	if got, want := l.Shadow(), (status.Shadow{Requests: 3, Served: 2, Seconds: 17, SecondsWithStates: 9}); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestAFullLogKeepsWhatIsStillAsked(t *testing.T) {
	l := NewLog()
	const others = 3 * mostKinds
	for i := range others {
		l.Record(Request{Language: workload.PromQL, Text: fmt.Sprint(i)}, Answer{})
		l.Record(hour, Answer{})
	}
	if all := l.All(); len(all) > mostKinds || all[len(all)-1].Requests != others {
		t.Errorf("it has %d kinds, and the last is %+v", len(all), all[len(all)-1])
	}
}
