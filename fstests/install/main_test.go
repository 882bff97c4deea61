// Package install_test installs dfs as users do, on machines made of namespaces.
package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/dfs/dfs/fstests/cluster"
)

// TestMain is also the machines' systemctl.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "systemctl" {
		cluster.Main(m)
	} else if err := systemctl(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "systemctl:", err)
		os.Exit(1)
	}
}
