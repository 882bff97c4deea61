// Package detach runs this program again in the background, and lets the first
// process wait until the second one is ready.
package detach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	childVariable = "_DFS_DETACHED"
	childFD       = 3
	// The child's report is this, or else the text of its error.
	readyReport = "\x00"
)

// Start runs the same command line in a session of its own, with none of our
// descriptors, and returns the child's report. Its standard error goes to
// stderr, which may be nil. If ctx ends first, the child is told to give up.
func Start(ctx context.Context, stderr *os.File) error {
	// A caller that reads our output through any descriptor waits until all copies are closed.
	if err := unix.CloseRange(childFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return os.NewSyscallError("close_range", err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "child"), os.NewFile(uintptr(pair[1]), "parent")
	defer ours.Close()
	child, err := spawn(theirs, stderr)
	theirs.Close()
	if err != nil {
		return fmt.Errorf("start the daemon: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })()
	report, _ := io.ReadAll(ours) // An error leaves it empty.
	if string(report) == readyReport {
		return child.Process.Release()
	}
	_ = child.Wait() // The report says more.
	if len(report) == 0 {
		return fmt.Errorf("the daemon ended before it was ready (%s)", child.ProcessState)
	}
	return errors.New(string(report))
}

func spawn(socket, stderr *os.File) (*exec.Cmd, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	child := &exec.Cmd{
		Path: program, Args: os.Args, Env: append(os.Environ(), childVariable+"=1"),
		ExtraFiles: []*os.File{socket}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if stderr != nil {
		child.Stderr = stderr
	}
	return child, child.Start()
}

// Parent is the process that waits in Start.
type Parent struct{ socket *os.File }

// FindParent returns nil unless this process was made by Start.
func FindParent() *Parent {
	if os.Getenv(childVariable) == "" {
		return nil
	}
	os.Unsetenv(childVariable)
	unix.CloseOnExec(childFD)
	_ = unix.SetNonblock(childFD, true) // If it is not open, there is nobody to tell.
	return &Parent{os.NewFile(childFD, "parent")}
}

// Waiting returns a context that ends when the parent waits no longer.
func (p *Parent) Waiting(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = p.socket.Read(make([]byte, 1)) // The parent never writes.
	}()
	return ctx
}

// Report makes the parent's Start return err. From then on this process keeps no directory busy.
func (p *Parent) Report(err error) {
	defer p.socket.Close()
	report := readyReport
	if err != nil {
		report = err.Error()
	}
	_ = os.Chdir("/")
	_, _ = io.WriteString(p.socket, report)
}
