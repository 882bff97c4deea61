// Package device mounts a FUSE filesystem and runs the loop on /dev/fuse.
//
// Waking a thread costs more than most requests do, so one goroutine at a time
// reads the device and runs each handler itself. A handler that is about to
// block says so by calling Done on its context, which lets another goroutine
// read meanwhile.
//
// The serving process must not open files on its own mount with package os:
// Go polls them without giving up its processor, and that can deadlock.
package device

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/quick"
)

// Conn is the kernel's connection for one mount.
type Conn struct {
	fd    int
	dir   string
	dev   uint64 // The mount's device number, which tells it from later mounts on dir.
	log   logrus.FieldLogger
	ready chan struct{}

	server       *fuse.ProtocolServer
	capabilities atomic.Uint64
	requests     *table
	memory       *memory
	baton        *baton

	// These belong to the holder of the baton.
	input  *inputBuffer
	poller quick.Poller

	// fdMu is held for reading by users of fd other than the baton's workers.
	fdMu   sync.RWMutex
	closed bool

	endOnce   sync.Once
	ended     chan struct{}
	err       error
	closeOnce sync.Once
}

func newConn(fd int, dir string, log logrus.FieldLogger) (*Conn, error) {
	c := &Conn{
		fd: fd, dir: dir, log: log,
		ready: make(chan struct{}), ended: make(chan struct{}),
		memory: newMemory(), input: new(inputBuffer),
	}
	var err error
	if c.dev, err = deviceAt(dir); err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	if c.baton, err = newBaton(fd, c.work, c.end); err != nil {
		return nil, err
	}
	c.requests = newTable(c.fd, c.baton.pass, isDying)
	return c, nil
}

// Serve answers the kernel's requests with fs until the filesystem is unmounted
// or Close is called. When it returns, no handler is running and c is closed.
func (c *Conn) Serve(fs fuse.RawFileSystem, options *fuse.MountOptions) error {
	defer c.Close()
	if err := c.initialize(fs, options); err != nil {
		return fmt.Errorf("start FUSE: %w", err)
	}
	c.baton.pass()
	unguard := c.guard()
	defer unguard()
	close(c.ready)
	<-c.ended
	return c.err
}

// Ready is closed once Serve has agreed on the protocol with the kernel.
func (c *Conn) Ready() <-chan struct{} { return c.ready }

// Has reports whether a fuse.CAP_ capability was agreed on.
func (c *Conn) Has(capability uint64) bool {
	return c.capabilities.Load()&capability == capability
}

func (c *Conn) end(err error) {
	c.endOnce.Do(func() {
		c.err = err
		close(c.ended)
	})
}

// Close cancels the running handlers, waits for them and drops the connection.
// Whoever still uses the mount gets ENOTCONN.
func (c *Conn) Close() {
	c.closeOnce.Do(func() {
		// A notification can be waiting for a request, so the loop runs on until they are over.
		c.requests.cancelAll()
		c.fdMu.Lock()
		c.closed = true
		c.fdMu.Unlock()

		c.baton.close()
		unix.Close(c.fd)
		c.end(nil)
	})
}
