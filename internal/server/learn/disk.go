package learn

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/asapd/asapd/internal/planner/routing"
	"github.com/asapd/asapd/internal/state/datadir"
)

const (
	trafficFile = "traffic"
	// releasedSQLFile is where the first release kept the SQL. It is read, and then merged into the other.
	releasedSQLFile = "learned-sql"
)

// Load adds what an earlier run had learned.
func (l *Learner) Load(dir *datadir.Dir) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var sql map[string]struct {
		Text        string
		Count       int
		First, Last time.Time
	}
	dir.Read(releasedSQLFile, func(content []byte) error { return json.Unmarshal(content, &sql) })
	for _, q := range sql {
		l.add(&learnedQuery{key: key{Query: routing.Timeless(q.Text), SQL: true}, Text: q.Text, First: q.First, Last: q.Last, Count: q.Count, Weight: float64(q.Count)})
	}
	var queries []learnedQuery
	dir.Read(trafficFile, func(content []byte) error { return json.Unmarshal(content, &queries) })
	for i := range queries {
		l.add(&queries[i])
	}
}

// Save writes what has been learned.
func (l *Learner) Save(dir *datadir.Dir) error {
	l.mu.Lock()
	content, err := json.Marshal(slices.Collect(maps.Values(l.queries)))
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if err := dir.Write(trafficFile, content); err != nil {
		return err
	}
	return dir.Remove(releasedSQLFile)
}
