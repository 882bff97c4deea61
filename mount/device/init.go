package device

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

const (
	readAheadKiB         = "4096"
	defaultMaxBackground = 64
)

// initialize answers INIT, which the kernel has queued by the time mount returns.
func (c *Conn) initialize(fs fuse.RawFileSystem, options *fuse.MountOptions) error {
	c.fdMu.RLock()
	defer c.fdMu.RUnlock()
	if c.closed {
		return os.ErrClosed
	}
	c.server = fuse.NewProtocolServer(emptyReads{fs}, c.complete(*options))
	n, errno := receive(c.fd, c.input.room())
	if errno != 0 {
		return errno
	}
	var header fuse.OutHeader
	var agreed fuse.InitOut
	if _, status := c.server.HandleRequest([][]byte{c.input.room()[:n]}, [][]byte{bytesOf(&header), bytesOf(&agreed)}); !status.Ok() {
		return unix.Errno(status)
	}
	if header.Status != 0 {
		return fmt.Errorf("the kernel's protocol is not supported: %w", unix.Errno(-header.Status))
	}
	c.capabilities.Store(agreed.Flags64())
	if err := send(c.fd, &header, bytesOf(&agreed)); err != nil {
		return err
	}
	c.raiseReadAhead()
	return nil
}

func (c *Conn) complete(options fuse.MountOptions) *fuse.MountOptions {
	options.MaxWrite = min(cmp.Or(options.MaxWrite, maxTransfer), maxTransfer)
	options.MaxBackground = cmp.Or(options.MaxBackground, defaultMaxBackground)
	options.Logger = log.New(libraryLog{c.log}, "", 0)
	options.PanicHandler = func(cause any) fuse.Status {
		c.log.Errorf("panic: %v\n%s", cause, debug.Stack())
		return fuse.EIO
	}
	return &options
}

// raiseReadAhead must follow INIT, which can only lower the figure. It needs root.
func (c *Conn) raiseReadAhead() {
	setting := fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", unix.Major(c.dev), unix.Minor(c.dev))
	if err := os.WriteFile(setting, []byte(readAheadKiB), 0); err != nil {
		c.log.WithError(err).Debug("the kernel's read-ahead stays at its default")
	}
}

// emptyReads makes a READ without a result an empty one. go-fuse would send the
// whole buffer, with whatever an earlier request left in it.
type emptyReads struct{ fuse.RawFileSystem }

func (fs emptyReads) Read(cancel <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	result, status := fs.RawFileSystem.Read(cancel, in, buf)
	if result == nil && status.Ok() {
		result = fuse.ReadResultData(buf[:0])
	}
	return result, status
}

// libraryLog takes go-fuse's messages.
type libraryLog struct{ log logrus.FieldLogger }

func (l libraryLog) Write(line []byte) (int, error) {
	// New kernels try each new operation once, and manage without it.
	if text := strings.TrimSpace(string(line)); strings.HasPrefix(text, "Unimplemented opcode") {
		l.log.Debug(text)
	} else {
		l.log.Warn(text)
	}
	return len(line), nil
}
