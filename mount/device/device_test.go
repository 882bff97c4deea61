package device

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	opWrite = 16
	opFsync = 20
	opFlush = 25
)

func statfs(dir string) error { return unix.Statfs(dir, new(unix.Statfs_t)) }

func transfer(fd int, offset uint64, size int) error {
	want, got := pattern(offset, make([]byte, size)), make([]byte, size)
	if _, err := unix.Pwrite(fd, want, int64(offset)); err != nil {
		return err
	}
	if _, err := unix.Pread(fd, got, int64(offset)); err != nil || string(got) != string(want) {
		return fmt.Errorf("wrong bytes at %d (%w)", offset, err)
	}
	return nil
}

func TestConcurrentTransfersWhateverTheHandlersDo(t *testing.T) {
	fs := mountTestFS(t, t.TempDir(), func(fs *testFS, header *fuse.InHeader) fuse.Status {
		ctx := fs.conn.Context(header)
		switch header.Unique / 2 % 4 {
		case 0:
			ctx.Done()
			time.Sleep(50 * time.Microsecond)
		case 1:
			go ctx.Done() // Races with the end of the request.
		case 2:
			_, cancel := context.WithTimeout(ctx, time.Hour)
			cancel()
		}
		return fuse.ToStatus(ctx.Err())
	})
	var group errgroup.Group
	for seed := range uint64(8) {
		fd, random := fs.open(t, fmt.Sprint(seed)), rand.New(rand.NewPCG(seed, 0))
		group.Go(func() (err error) {
			for i := 0; i < 200 && err == nil; i++ {
				err = transfer(fd, random.Uint64N(1<<30), 1+random.IntN(2<<random.IntN(18)))
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
}

func TestLimitsAreRaised(t *testing.T) {
	fs := mountTestFS(t, t.TempDir(), nil)
	require.True(t, fs.conn.Has(fuse.CAP_POSIX_LOCKS|fuse.CAP_AUTO_INVAL_DATA))
	require.False(t, fs.conn.Has(fuse.CAP_WRITEBACK_CACHE))
	require.NoError(t, transfer(fs.open(t, "f"), 0, 2*maxTransfer))
	require.EqualValues(t, maxTransfer, fs.largestTransfer.Load())
	if os.Geteuid() == 0 {
		setting, err := os.ReadFile(fmt.Sprintf("/sys/class/bdi/0:%d/read_ahead_kb", unix.Minor(fs.conn.dev)))
		require.NoError(t, err)
		require.Equal(t, readAheadKiB+"\n", string(setting))
	}
}

func TestReadWithoutResultSendsNoStaleBytes(t *testing.T) {
	fs := mountTestFS(t, t.TempDir(), nil)
	fs.open(t, "cached")
	n, err := unix.Pread(fs.open(t, "direct"), make([]byte, 100), fileSize)
	require.NoError(t, err)
	require.Zero(t, n)
}

func TestManyLockWaitsCostNothing(t *testing.T) {
	const waiters = 1000
	locks := newGate(opSetlkw)
	fs := mountTestFS(t, t.TempDir(), locks.hook)
	fd := fs.open(t, "f")
	var before, during runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	var group errgroup.Group
	for range waiters {
		group.Go(func() error { return unix.Flock(fd, unix.LOCK_SH) })
	}
	locks.await(t, waiters)
	require.NoError(t, statfs(fs.dir))
	runtime.GC()
	runtime.ReadMemStats(&during)
	require.Less(t, during.HeapAlloc, before.HeapAlloc+waiters*16<<10)
	eventually(t, fs.conn.isAsleep)
	close(locks.opened)
	require.NoError(t, group.Wait())
}

func (c *Conn) isAsleep() bool {
	c.baton.mu.Lock()
	defer c.baton.mu.Unlock()
	return !c.baton.held && !c.requests.watching.Load()
}

func TestBulkRequestsAreBounded(t *testing.T) {
	for opcode, limit := range map[uint32]int{opWrite: maxBulkRequests, opRead: maxBulkReplies / (128 << 10)} {
		bulk := newGate(opcode)
		fs := mountTestFS(t, t.TempDir(), bulk.hook)
		fs.open(t, "cached")
		var fds []int
		for i := range limit + 8 {
			fds = append(fds, fs.open(t, fmt.Sprint(i)))
		}
		var group errgroup.Group
		for _, fd := range fds {
			group.Go(func() error { return transfer(fd, 0, bulkSize+1) })
		}
		bulk.await(t, limit)
		require.Never(t, func() bool { return int(bulk.waiting.Load()) > limit }, 100*time.Millisecond, time.Millisecond)
		close(bulk.opened)
		require.NoError(t, group.Wait())
	}
}

func TestHandlerThatBlocksSilentlyLosesTheBaton(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	fs := mountTestFS(t, t.TempDir(), func(_ *testFS, header *fuse.InHeader) fuse.Status {
		if header.Opcode == opFsync {
			close(entered)
			<-release
		}
		return fuse.OK
	})
	fd := fs.open(t, "f")
	var group errgroup.Group
	group.Go(func() error { return unix.Fsync(fd) })
	<-entered
	require.NoError(t, statfs(fs.dir))
	close(release)
	require.NoError(t, group.Wait())
}

// shell runs a script in another process, with a file of fs as $0.
func shell(t *testing.T, fs *testFS, script string) *exec.Cmd {
	cmd := exec.Command("bash", "-c", script, filepath.Join(fs.dir, "f"))
	require.NoError(t, cmd.Start())
	return cmd
}

func (c *Conn) sawInterrupt() bool {
	c.requests.mu.Lock()
	defer c.requests.mu.Unlock()
	for _, r := range c.requests.blocked {
		if r.interrupted {
			return true
		}
	}
	return false
}

func TestOnlyAFatalSignalCancels(t *testing.T) {
	writes := newGate(opWrite)
	fs := mountTestFS(t, t.TempDir(), writes.hook)
	cmd := shell(t, fs, `trap : USR1; echo x 1<>"$0"`)
	writes.await(t, 1)
	require.NoError(t, cmd.Process.Signal(unix.SIGUSR1))
	eventually(t, fs.conn.sawInterrupt)
	require.Never(t, func() bool { return writes.waiting.Load() == 0 }, 200*time.Millisecond, time.Millisecond)
	// The kernel sends no second INTERRUPT for this.
	require.NoError(t, cmd.Process.Kill())
	require.ErrorContains(t, cmd.Wait(), "killed")
}

func TestKilledProcessGetsOutOfItsLastFlush(t *testing.T) {
	flushes := newGate(opFlush)
	fs := mountTestFS(t, t.TempDir(), flushes.hook)
	cmd := shell(t, fs, `exec 3<"$0"; kill -KILL $$`)
	require.ErrorContains(t, cmd.Wait(), "killed")
}

func TestAnySignalEndsALockWait(t *testing.T) {
	entered := make(chan struct{})
	fs := mountTestFS(t, t.TempDir(), func(fs *testFS, header *fuse.InHeader) fuse.Status {
		if header.Opcode != opSetlkw {
			return fuse.OK
		}
		close(entered)
		<-fs.conn.Interruptible(header).Done()
		if fs.conn.Context(header).Err() != nil {
			return fuse.EIO
		}
		return fuse.Status(unix.ENOLCK) // The kernel would restart the call after EINTR.
	})
	fd, thread := fs.open(t, "f"), make(chan int)
	var group errgroup.Group
	group.Go(func() error {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread <- unix.Gettid()
		return unix.Flock(fd, unix.LOCK_EX)
	})
	tid := <-thread
	<-entered
	require.NoError(t, unix.Tgkill(os.Getpid(), tid, unix.SIGURG))
	require.Equal(t, unix.ENOLCK, group.Wait())
}

func TestInvalidation(t *testing.T) {
	fs := mountTestFS(t, t.TempDir(), nil)
	fd := fs.open(t, "f")
	asks := func() (getattrs, reads int64) {
		getattrs, reads = fs.getattrs.Load(), fs.reads.Load()
		_, err := unix.Pread(fd, make([]byte, 1), 1<<30)
		require.NoError(t, err)
		return fs.getattrs.Load() - getattrs, fs.reads.Load() - reads
	}
	asks()
	require.NoError(t, fs.conn.InvalidateAttrs(firstFile))
	getattrs, reads := asks()
	require.Equal(t, []int64{1, 0}, []int64{getattrs, reads})
	require.NoError(t, fs.conn.InvalidatePages(firstFile))
	_, reads = asks()
	require.EqualValues(t, 1, reads)
	require.Equal(t, unix.ENOENT, fs.conn.InvalidateAttrs(99))
}

func TestCloseFreesCallersAndNotifications(t *testing.T) {
	reads := newGate(opRead)
	fs := mountTestFS(t, t.TempDir(), reads.hook)
	fd := fs.open(t, "f")
	var reader, notifier errgroup.Group
	reader.Go(func() error {
		_, err := unix.Pread(fd, make([]byte, 1), 1<<30)
		return err
	})
	reads.await(t, 1)
	notifier.Go(func() error { return fs.conn.InvalidatePages(firstFile) })
	time.Sleep(20 * time.Millisecond) // Usually enough for it to block on the page; it must end either way.
	fs.conn.Close()
	require.Error(t, reader.Wait())
	require.Contains(t, []error{nil, unix.ENOENT}, notifier.Wait())
	require.Equal(t, unix.ENOENT, fs.conn.InvalidatePages(firstFile))
}

func TestMountPoints(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "with space")
	_, err := Prepare(dir)
	require.ErrorIs(t, err, os.ErrNotExist)
	_, err = Prepare(os.DevNull)
	require.ErrorIs(t, err, unix.ENOTDIR)

	require.NoError(t, os.Mkdir(dir, 0o755))
	dead := mountTestFS(t, dir, nil)
	_, err = Prepare(dir)
	require.ErrorContains(t, err, "already mounted")
	dead.conn.Close()
	require.Equal(t, unix.ENOTCONN, statfs(dir))

	live := mountTestFS(t, dir, nil)
	require.NoError(t, dead.conn.Unmount())
	require.NoError(t, unix.Access(filepath.Join(dir, "f"), unix.F_OK), "the old daemon took the new mount away")
	require.NoError(t, live.conn.Unmount())
	require.NoError(t, <-live.served)
	require.NoError(t, os.Remove(dir))
}

func TestHasFatalSignal(t *testing.T) {
	for status, want := range map[string]bool{
		"SigPnd:\t0000\nShdPnd:\t0000\n":                false,
		"SigPnd:\t0100\n":                               true, // KILL
		"ShdPnd:\t0004\n":                               true, // QUIT
		"ShdPnd:\t4000\nSigCgt:\t4000\n":                false,
		"ShdPnd:\t4000\nSigBlk:\t4000\n":                false,
		"ShdPnd:\t80000\n":                              false, // TSTP
		"SigPnd:\t0100\nShdPnd:\t4000\nSigCgt:\t4000\n": true,
	} {
		require.Equal(t, want, hasFatalSignal(status), status)
	}
}

func BenchmarkRequest(b *testing.B) {
	for name, hook := range map[string]func(*testFS, *fuse.InHeader) fuse.Status{
		"inline": nil,
		"passed": func(fs *testFS, header *fuse.InHeader) fuse.Status {
			fs.conn.Context(header).Done()
			return fuse.OK
		},
	} {
		b.Run(name, func(b *testing.B) {
			fd := mountTestFS(b, b.TempDir(), hook).open(b, "f")
			b.ReportAllocs()
			for b.Loop() {
				if err := unix.Fsync(fd); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
