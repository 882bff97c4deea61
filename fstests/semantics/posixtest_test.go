package semantics_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"
	"github.com/stretchr/testify/assert"

	"github.com/dfs/dfs/fstests/probe"
)

func TestPosixtest(t *testing.T) {
	pair := probe.StartPair(t)
	for _, name := range slices.Sorted(maps.Keys(posixtest.All)) {
		if name == "FcntlFlockLocksFile" { // It expects a process's record locks to conflict with each other.
			continue
		}
		pair.Check(name, func(t *testing.T, a, _ probe.Dir) {
			defer func() { assert.False(t, t.Skipped(), "posixtest skips what a filesystem lacks") }()
			posixtest.All[name](t, a.Path())
		})
	}
}
