package tables

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/asapd/asapd/internal/planner/planfile"
	"github.com/asapd/asapd/internal/state/tablestate"
	"github.com/asapd/asapd/ir"
)

// statesFolder has a file for each table state, named by its id.
const statesFolder = "table-states"

// saveEvery bounds how often a state is written while its table grows.
const saveEvery = 30 * time.Second

// storedState is what is known of a state's file.
type storedState struct {
	builtFrom string
	at        time.Time
}

// builtFrom says what decides a state's contents at some versions. It is empty if that would not outlast a restart.
func (v versions) builtFrom(state *planfile.State) string {
	text, known := fmt.Sprintln(state.Definition, state.Sketches), true
	ir.Walk(state.Spec.Def, func(n ir.Node) {
		if scan, ok := n.(*ir.Scan); ok {
			version := v[scan.Table.Name]
			known = known && version != nil && version.Identity != ""
			if known {
				text += fmt.Sprintln(version.Identity)
			}
		}
	})
	if !known {
		return ""
	}
	return text
}

// restore reads those of some states whose files were built from the tables as they are, and returns the others.
// The caller is stepping.
func (s *Maintainer) restore(v versions, due []planfile.State) []planfile.State {
	return slices.DeleteFunc(due, func(state planfile.State) bool {
		name, builtFrom := statesFolder+"/"+state.ID, v.builtFrom(&state)
		if _, known := s.stored[state.ID]; known || s.dir == nil || builtFrom == "" {
			return false
		}
		var contents tablestate.Contents
		s.dir.Read(name, func(content []byte) (err error) {
			contents, err = tablestate.Decode(content, state.Spec.Def.Schema(), builtFrom)
			if errors.Is(err, tablestate.ErrOtherRows) {
				return s.dir.Remove(name)
			}
			return err
		})
		if contents.Rows == nil {
			return false
		}
		s.log.Info("a table state was read from the data directory", "state", state.ID, "bytes", contents.Bytes)
		s.stored[state.ID] = storedState{builtFrom: builtFrom}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.plan.Router().State(state.ID) != nil {
			s.states[state.ID] = heldAt(&state, v, contents)
		}
		return true
	})
}

// save writes the states that have changed, unless they were written less than some time ago, and removes the
// files of those that are no longer planned. The caller is stepping.
func (s *Maintainer) save(ctx context.Context, rest time.Duration) {
	if s.dir == nil {
		return
	}
	now := s.catchUp(ctx)
	if now.plan == nil {
		return
	}
	err := s.removeStored(func(id string) bool { return now.plan.Router().State(id) == nil })
	for id, contents := range now.states {
		state, before := now.plan.Router().State(id), s.stored[id]
		if state == nil || contents.Rows == nil || time.Since(before.at) < rest {
			continue
		}
		builtFrom := now.builtFrom(state)
		if builtFrom == "" || builtFrom == before.builtFrom {
			continue
		}
		failure := s.dir.StreamDurably(statesFolder+"/"+id, func(w io.Writer) error { return contents.Encode(w, builtFrom) })
		if failure != nil {
			builtFrom, err = "", errors.Join(err, failure)
		}
		s.stored[id] = storedState{builtFrom, time.Now()}
	}
	if err != nil {
		s.log.Warn("a table state is not saved", "error", err)
	}
}

// Save writes the states that have changed to the data directory, if there is one.
func (s *Maintainer) Save(ctx context.Context) {
	s.stepping.Lock()
	defer s.stepping.Unlock()
	s.save(ctx, 0)
}

func (s *Maintainer) removeStored(unwanted func(id string) bool) (err error) {
	if s.dir == nil {
		return nil
	}
	for _, id := range s.dir.List(statesFolder) {
		if unwanted(id) {
			delete(s.stored, id)
			err = errors.Join(err, s.dir.Remove(statesFolder+"/"+id))
		}
	}
	return err
}
