package pgwire

import (
	"maps"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/asapd/asapd/internal/pg/sqlstate"
)

// savepoint is what a transaction can change, at one moment.
type savepoint struct {
	name              string
	settings, lasting settings
	portals           map[string]bool // those that were open
}

// prepareSavepoint reads SAVEPOINT, RELEASE or ROLLBACK TO.
func (c *session) prepareSavepoint(t *pg.TransactionStmt) (*statement, error) {
	switch t.GetKind() {
	case pg.TransactionStmtKind_TRANS_STMT_SAVEPOINT:
		return command("SAVEPOINT", func() error { return c.save(t.SavepointName) }), nil
	case pg.TransactionStmtKind_TRANS_STMT_RELEASE:
		return command("RELEASE", func() error { return c.release(t.SavepointName) }), nil
	case pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:
		st := command("ROLLBACK", func() error { return c.rollBackTo(t.SavepointName) })
		st.ends = true
		return st, nil
	default:
		return nil, sqlstate.FeatureNotSupported.Errorf("this statement about transactions is not supported")
	}
}

func (c *session) save(name string) error {
	if c.status == idle {
		return noTransaction.Errorf("SAVEPOINT can only be used in transaction blocks")
	}
	if len(c.savepoints) >= maxNamed {
		return sqlstate.ProgramLimitExceeded.Errorf("a transaction may have %d savepoints", maxNamed)
	}
	saved := savepoint{name: name, settings: maps.Clone(c.settings), lasting: maps.Clone(c.lasting), portals: map[string]bool{}}
	for name := range c.portals {
		saved.portals[name] = true
	}
	c.savepoints = append(c.savepoints, saved)
	return nil
}

func (c *session) findSavepoint(name string) (int, error) {
	for i, s := range slices.Backward(c.savepoints) {
		if s.name == name {
			return i, nil
		}
	}
	return 0, invalidSavepoint.Errorf("savepoint %.100q does not exist", name)
}

func (c *session) release(name string) error {
	i, err := c.findSavepoint(name)
	if err == nil {
		c.savepoints = c.savepoints[:i]
	}
	return err
}

func (c *session) rollBackTo(name string) error {
	i, err := c.findSavepoint(name)
	if err != nil {
		return err
	}
	saved := c.savepoints[i]
	c.savepoints = c.savepoints[:i+1]
	c.settings = maps.Clone(saved.settings)
	c.lasting = maps.Clone(saved.lasting)
	for name := range c.portals {
		if !saved.portals[name] {
			c.closePortal(name)
		}
	}
	c.status = open
	return nil
}
