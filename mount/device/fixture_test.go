package device

import (
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patience = 30 * time.Second
	fileSize = 1 << 40
	// firstFile is the node of the first name that is looked up.
	firstFile = 2
)

// testFS has a huge file under every name, whose bytes are their offsets modulo 251.
type testFS struct {
	fuse.RawFileSystem
	conn   *Conn
	served chan error
	dir    string

	// hook runs at the start of READ, WRITE, FSYNC, FLUSH and SETLKW.
	hook            func(fs *testFS, header *fuse.InHeader) fuse.Status
	nodes           atomic.Uint64
	getattrs, reads atomic.Int64
	largestTransfer atomic.Uint32
}

func pattern(offset uint64, buf []byte) []byte {
	for i := range buf {
		buf[i] = byte((offset + uint64(i)) % 251)
	}
	return buf
}

func mountTestFS(t testing.TB, dir string, hook func(*testFS, *fuse.InHeader) fuse.Status) *testFS {
	conn, err := Mount(Config{Source: "a,b:/", Dir: dir, Log: logrus.New()})
	require.NoError(t, err)
	fs := &testFS{RawFileSystem: fuse.NewDefaultRawFileSystem(), conn: conn, served: make(chan error, 1), dir: dir, hook: hook}
	fs.nodes.Store(firstFile - 1)
	go func() {
		fs.served <- conn.Serve(fs, &fuse.MountOptions{EnableLocks: true})
		close(fs.served)
	}()
	t.Cleanup(func() {
		require.NoError(t, conn.Unmount())
		conn.Close()
		require.NoError(t, <-fs.served)
	})
	<-conn.Ready()
	return fs
}

// open avoids package os, which would poll the file.
func (fs *testFS) open(t testing.TB, name string) int {
	fd, err := unix.Open(filepath.Join(fs.dir, name), unix.O_RDWR|unix.O_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	return fd
}

func (fs *testFS) run(header *fuse.InHeader) fuse.Status {
	if fs.hook == nil {
		return fuse.OK
	}
	return fs.hook(fs, header)
}

func attributes(node uint64) fuse.Attr {
	if node == fuse.FUSE_ROOT_ID {
		return fuse.Attr{Ino: node, Mode: unix.S_IFDIR | 0o777, Nlink: 2}
	}
	return fuse.Attr{Ino: node, Mode: unix.S_IFREG | 0o666, Nlink: 1, Size: fileSize}
}

func (fs *testFS) Lookup(_ <-chan struct{}, _ *fuse.InHeader, _ string, out *fuse.EntryOut) fuse.Status {
	node := fs.nodes.Add(1)
	*out = fuse.EntryOut{NodeId: node, Attr: attributes(node), EntryValid: 1000, AttrValid: 1000}
	return fuse.OK
}

func (fs *testFS) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	fs.getattrs.Add(1)
	*out = fuse.AttrOut{Attr: attributes(in.NodeId), AttrValid: 1000}
	return fuse.OK
}

func (fs *testFS) StatFs(<-chan struct{}, *fuse.InHeader, *fuse.StatfsOut) fuse.Status {
	return fuse.OK
}

// Open gives direct I/O to all files but the first.
func (fs *testFS) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if in.NodeId != firstFile {
		out.OpenFlags = fuse.FOPEN_DIRECT_IO
	}
	return fuse.OK
}

func (fs *testFS) Read(_ <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	fs.reads.Add(1)
	fs.largestTransfer.Store(max(fs.largestTransfer.Load(), in.Size))
	if status := fs.run(&in.InHeader); !status.Ok() || in.Offset >= fileSize {
		return nil, status
	}
	return fuse.ReadResultData(pattern(in.Offset, buf)), fuse.OK
}

func (fs *testFS) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	fs.largestTransfer.Store(max(fs.largestTransfer.Load(), in.Size))
	status := fs.run(&in.InHeader)
	if string(data) != string(pattern(in.Offset, make([]byte, len(data)))) {
		status = fuse.EIO
	}
	return in.Size, status
}

func (fs *testFS) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status { return fs.run(&in.InHeader) }

func (fs *testFS) Flush(_ <-chan struct{}, in *fuse.FlushIn) fuse.Status { return fs.run(&in.InHeader) }

func (fs *testFS) SetLkw(_ <-chan struct{}, in *fuse.LkIn) fuse.Status { return fs.run(&in.InHeader) }

// gate holds the requests of one opcode until it is opened or they are cancelled.
type gate struct {
	opcode  uint32
	waiting atomic.Int32
	opened  chan struct{}
}

func newGate(opcode uint32) *gate { return &gate{opcode: opcode, opened: make(chan struct{})} }

func (g *gate) hook(fs *testFS, header *fuse.InHeader) fuse.Status {
	if header.Opcode != g.opcode {
		return fuse.OK
	}
	ctx := fs.conn.Context(header)
	if g.opcode == opSetlkw {
		ctx = fs.conn.Interruptible(header)
	}
	done := ctx.Done()
	g.waiting.Add(1)
	defer g.waiting.Add(-1)
	select {
	case <-g.opened:
		return fuse.OK
	case <-done:
		return fuse.EINTR
	}
}

func (g *gate) await(t *testing.T, n int) {
	t.Helper()
	eventually(t, func() bool { return int(g.waiting.Load()) == n })
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond)
}
