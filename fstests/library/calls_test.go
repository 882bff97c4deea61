package library_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

// cost is traffic: calls to the master, packets written and reads from chunkds.
type cost struct{ calls, packets, reads uint64 }

func costOf(count func() cost, work func()) cost {
	before := count()
	work()
	after := count()
	return cost{after.calls - before.calls, after.packets - before.packets, after.reads - before.reads}
}

func libraryCounter(cl *client.Client) func() cost {
	return func() cost {
		s := cl.Stats()
		return cost{s.MasterCalls, s.PacketsSent, s.ReadRequests}
	}
}

func mountCounter(m *cluster.Mount) func() cost {
	return func() cost {
		response := must(http.Get("http://" + m.HTTP + "/metrics"))
		defer response.Body.Close()
		page := must(io.ReadAll(response.Body))
		value := func(name string) uint64 {
			text := regexp.MustCompile(`(?m)^dfs_client_` + name + `_total (.*)`).FindSubmatch(page)[1]
			return uint64(must(strconv.ParseFloat(string(text), 64)))
		}
		return cost{value("master_calls"), value("packets"), value("reads")}
	}
}

func TestTheLibraryMakesNoCallsUnderALease(t *testing.T) {
	c, ctx := cluster.Start(t, cluster.Config{}), t.Context()
	a, b := connect(t, c, client.Config{}), connect(t, c, client.Config{})
	require.NoError(t, a.Mkdir(ctx, "d", 0o755))
	require.NoError(t, a.WriteFile(ctx, "d/0", []byte("opens the pipeline"), 0o644))
	require.NoError(t, a.SetXattr(ctx, "d/0", "user.k", []byte("v")))
	const files = 100
	require.Equal(t, cost{calls: 2 * files, packets: files}, costOf(libraryCounter(a), func() {
		for i := range files {
			require.NoError(t, a.WriteFile(ctx, fmt.Sprint("d/", i+1), []byte("small"), 0o644))
		}
	}))

	use := func() {
		for _, e := range must(b.ReadDir(ctx, "d")) {
			must(e.Info())
			f := must(b.Open(ctx, "d/"+e.Name()))
			require.NoError(t, f.Lock(client.Shared))
			require.NoError(t, f.Close())
		}
		must(b.GetXattr(ctx, "d/0", "user.k"))
		_, err := b.Stat(ctx, "d/missing")
		require.ErrorIs(t, err, os.ErrNotExist)
	}
	use()
	require.Zero(t, costOf(libraryCounter(b), use))

	reading := costOf(libraryCounter(b), func() {
		for i := range files {
			requireContents(t, b, fmt.Sprint("d/", i+1), []byte("small"))
		}
	})
	require.Zero(t, reading.calls)
	require.Less(t, reading.reads, uint64(files/5), "the small files of a directory are fetched together")
}

func TestAMountMakesNoCallsUnderALease(t *testing.T) {
	c := cluster.Start(t, cluster.Config{})
	m := c.Mount()
	require.NoError(t, os.Mkdir(m.Path("d"), 0o755))
	require.NoError(t, os.WriteFile(m.Path("d/first"), []byte("opens the pipeline"), 0o644))
	require.NoError(t, syscall.Setxattr(m.Path("d/first"), "user.k", []byte("v"), 0))
	extract := func() {
		f := must(os.OpenFile(m.Path("d/f"), os.O_CREATE|os.O_WRONLY, 0o600))
		must(f.WriteString("as tar"))
		must(f.WriteString(" does it"))
		require.NoError(t, f.Chmod(0o644))
		require.NoError(t, os.Chtimes(m.Path("d/f"), time.Now(), time.Now()))
		require.NoError(t, f.Close())
	}
	var spent cost
	c.Await("the file is written before a timer can commit a part", func() bool {
		const maxDirtyAge = 750 * time.Millisecond
		require.NoError(t, os.RemoveAll(m.Path("d/f")))
		began := time.Now()
		spent = costOf(mountCounter(m), extract)
		return time.Since(began) < maxDirtyAge
	})
	require.Equal(t, cost{calls: 2, packets: 1}, spent)

	use := func() {
		require.Len(t, must(os.ReadDir(m.Path("d"))), 2)
		require.EqualValues(t, 14, must(os.Stat(m.Path("d/f"))).Size())
		require.NoFileExists(t, m.Path("d/missing"))
		require.Equal(t, 1, must(syscall.Getxattr(m.Path("d/first"), "user.k", nil)))
		f := must(os.OpenFile(m.Path("d/f"), os.O_RDWR, 0))
		require.NoError(t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
		require.NoError(t, syscall.FcntlFlock(f.Fd(), syscall.F_SETLKW, &syscall.Flock_t{Type: syscall.F_WRLCK}))
		require.NoError(t, f.Close())
	}
	use()
	time.Sleep(200 * time.Millisecond) // past the kernel's name timeout, so that the daemon is asked
	require.Zero(t, costOf(mountCounter(m), use))
}
