package semantics_test

import (
	"fmt"
	"path/filepath"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/dfs/dfs/fstests/probe"
)

// snapshotSteps is how many steps come between the snapshots of the model, of which
// it keeps maxSnapshots.
const snapshotSteps, maxSnapshots = 100, 2

// snapshots is what each snapshot of a model must show.
type snapshots struct {
	pair  *probe.Pair
	steps int
	kept  []snapshot
}

type snapshot struct {
	name string
	want []string
}

// snapshotIfDue makes one, and deletes any if there are too many.
func (c *call) snapshotIfDue() {
	s := &c.snapshots
	if s.steps++; s.steps%snapshotSteps != snapshotSteps/2 {
		return
	}
	// A snapshot need not hold what is buffered, which a call on the other mount commits.
	c.compareTrees(c.t)
	name := fmt.Sprint(filepath.Base(string(c.roots[mountA])), "-", s.steps)
	require.Zero(c.t, s.pair.Dfs("snapshot", "create", name))
	if s.kept = append(s.kept, snapshot{name, describeTree(c.t, c.roots[local])}); len(s.kept) > maxSnapshots {
		c.dropSnapshot(c.t, c.IntN(len(s.kept)))
	}
}

// dropSnapshot compares one with the model first.
func (m *model) dropSnapshot(t *rapid.T, i int) {
	s := &m.snapshots
	old := s.kept[i]
	require.Equal(t, old.want, describeTree(t, probe.Dir(s.pair.B.Path(".snapshots", old.name, filepath.Base(string(m.roots[mountB]))))))
	require.Zero(t, s.pair.Dfs("snapshot", "delete", old.name))
	s.kept = append(s.kept[:i], s.kept[i+1:]...)
}

func (m *model) compareSnapshots(t *rapid.T) {
	for len(m.snapshots.kept) > 0 {
		m.dropSnapshot(t, 0)
	}
}
