package probe

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
)

const childVariable = "_DFS_TEST_CHILD"

// Main is cluster.Main for a package that uses Hold.
func Main(m *testing.M) {
	if path := os.Getenv(childVariable); path != "" {
		Serve("File", &heldFile{path: path})
		return
	}
	cluster.Main(m)
}

// Holder is a process that keeps one file open.
//
// It owns record locks apart from the test's. And no other process ever has its
// descriptor, while each child of the test has the test's for a moment.
type Holder struct{ *Child }

// Hold starts a process that opens or creates the file, for reading and writing.
func Hold(t testing.TB, path string) *Holder {
	t.Helper()
	h := &Holder{StartChild(t, childVariable+"="+path)}
	require.NoError(t, h.call("Open", Request{}).err())
	return h
}

// Pester sends a harmless signal to every thread, so also to one that is blocked.
func (h *Holder) Pester() error { return h.call("Pester", Request{}).err() }

func (h *Holder) call(method string, request Request) (reply Reply) {
	if h.Call("File."+method, request, &reply) != nil {
		reply.Errno = unix.ESRCH
	}
	return reply
}

// WriteAt is pwrite.
func (h *Holder) WriteAt(data string, offset int64) error {
	return h.call("WriteAt", Request{Data: data, Offset: offset}).err()
}

// Read returns the start of the file.
func (h *Holder) Read() (string, error) {
	reply := h.call("Read", Request{})
	return reply.Data, reply.err()
}

// Truncate is ftruncate.
func (h *Holder) Truncate(size int64) error { return h.call("Truncate", Request{Offset: size}).err() }

// Sync is fsync.
func (h *Holder) Sync() error { return h.call("Sync", Request{}).err() }

// Close closes the file, and leaves the process running.
func (h *Holder) Close() error { return h.call("Close", Request{}).err() }

// Reopen opens the file a second time and closes that descriptor.
func (h *Holder) Reopen() error { return h.call("Reopen", Request{}).err() }

// Flock is flock.
func (h *Holder) Flock(how int) error { return h.call("Flock", Request{Command: how}).err() }

// Fcntl runs one of the commands for record locks.
func (h *Holder) Fcntl(command int, lock unix.Flock_t) (unix.Flock_t, error) {
	reply := h.call("Fcntl", Request{Command: command, Lock: lock})
	return reply.Lock, reply.err()
}
