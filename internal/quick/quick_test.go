package quick

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestConnKeepsTheContractOfNetConn(t *testing.T) {
	near, far := connected(t)
	require.NoError(t, far.SetReadDeadline(time.Now().Add(time.Millisecond)))
	_, err := far.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, far.SetReadDeadline(time.Time{}))

	want := bytes.Repeat([]byte("more than the socket's buffers hold"), 1<<19)
	go func() {
		_, _ = near.Write(want)
		near.Close()
	}()
	got, err := io.ReadAll(far)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))

	require.NoError(t, far.Close())
	_, err = far.Write([]byte{1})
	require.ErrorIs(t, err, net.ErrClosed)
}

func TestFileCalls(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "f"))
	require.NoError(t, err)
	n, err := WriteAt(f, []byte("abc"), 2)
	require.NoError(t, err)
	require.Equal(t, 3, n)
	got := make([]byte, 4)
	n = ReadCached(f, got, 1) // some filesystems have nothing to offer
	_, err = f.ReadAt(got[n:], int64(1+n))
	require.NoError(t, err)
	require.Equal(t, "\x00abc", string(got))

	require.NoError(t, f.Close())
	_, err = WriteAt(f, []byte("abc"), 0)
	require.ErrorIs(t, err, os.ErrClosed)
}

func TestDiskReportsErrorsOnEitherPath(t *testing.T) {
	trusted := new(Disk)
	for _, d := range []*Disk{nil, new(Disk), trusted} {
		f, err := os.Create(filepath.Join(t.TempDir(), "f"))
		require.NoError(t, err)
		trusted.writes.Store(trustAfter)
		trusted.syncs.Store(trustAfter)
		_, err = d.WriteAt(f, []byte("abc"), 1)
		require.NoError(t, err)
		require.NoError(t, d.Sync(f))
		require.NoError(t, f.Close())
		got, err := os.ReadFile(f.Name())
		require.NoError(t, err)
		require.Equal(t, "\x00abc", string(got))

		trusted.syncs.Store(trustAfter)
		require.Error(t, d.Sync(f))
		require.False(t, trusted.busy.Load())
	}
}
