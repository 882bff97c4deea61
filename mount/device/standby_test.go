package device

import (
	"fmt"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

func TestTheStandbyMissesNoRequestWhileAnotherIsBlocked(t *testing.T) {
	syncs := newGate(opFsync)
	fs := mountTestFS(t, t.TempDir(), func(fs *testFS, header *fuse.InHeader) fuse.Status {
		fs.conn.Context(header).Done()
		return syncs.hook(fs, header)
	})
	fd := fs.open(t, "f")
	var blocked, others errgroup.Group
	blocked.Go(func() error { return unix.Fsync(fd) })
	syncs.await(t, 1)
	for i := range 3 {
		fd := fs.open(t, fmt.Sprint(i))
		others.Go(func() (err error) {
			for offset := uint64(0); offset < 200<<i && err == nil; offset++ {
				err = transfer(fd, offset, 100)
			}
			return err
		})
	}
	err := others.Wait()
	close(syncs.opened)
	require.NoError(t, err)
	require.NoError(t, blocked.Wait())
	eventually(t, fs.conn.isAsleep)
}
