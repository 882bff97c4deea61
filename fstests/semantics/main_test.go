// Package semantics_test checks that mounts behave as POSIX and Linux say, and
// that real programs work on them.
package semantics_test

import (
	"testing"

	"github.com/dfs/dfs/fstests/probe"
)

func TestMain(m *testing.M) { probe.Main(m) }

const (
	page = 4096
	mib  = 1 << 20
)
