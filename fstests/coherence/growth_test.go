package coherence_test

import (
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

// The kernel ends reads at its own idea of the size, and may ignore a reply with another.
func TestTheKernelLearnsOfANewSize(t *testing.T) {
	t.Parallel()
	pair := probe.StartPair(t)
	pair.Check("calls that ask for no attributes", callsThatAskForNoAttributes)
	pair.Check("after a long wait for the writer", func(t *testing.T, a, b probe.Dir) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		writer := probe.Hold(t, a.Path("f"))
		require.NoError(t, writer.WriteAt("a", 0))
		reader := probe.Open(t, b.Path("f"), os.O_RDONLY)
		require.Equal(t, "a", string(probe.ReadAt(t, reader, page, 0)))
		require.NoError(t, writer.WriteAt("b", 1))
		require.NoError(t, writer.Sync())
		require.NoError(t, writer.WriteAt("c", 2))
		pair.A.Freeze()
		time.AfterFunc(2200*time.Millisecond, pair.A.Thaw) // B's periodic work comes in between.
		require.Equal(t, "abc", string(probe.ReadAt(t, reader, page, 0)))
	})
}

func callsThatAskForNoAttributes(t *testing.T, a, b probe.Dir) {
	probe.Put(t, a.Path("f"), "")
	from, to := probe.Open(t, b.Path("f"), os.O_RDONLY), probe.Open(t, b.Path("copy"), os.O_RDWR|os.O_CREATE)
	for _, text := range []string{"first", "and longer"} {
		probe.Put(t, a.Path("f"), text)
		require.Eventually(t, func() bool {
			n, _ := unix.Sendfile(probe.Fd(to), probe.Fd(from), new(int64), page)
			return n == len(text)
		}, cluster.Patience, 20*time.Millisecond)
		n, err := unix.CopyFileRange(probe.Fd(from), new(int64), probe.Fd(to), new(int64), page, 0)
		require.NoError(t, err)
		require.Equal(t, text, string(probe.ReadAt(t, to, n, 0)))
	}
}
