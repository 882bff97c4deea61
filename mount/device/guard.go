package device

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// guardScript prints a line once it is ready, and ends when it is sent one. If a signal
// or the end of its input comes first, it aborts the connection.
const guardScript = `trap 'echo 1 >&3; exit' USR2; echo; read -r _ || echo 1 >&3`

// guard has a shell abort the connection if this process is killed before stop,
// which the same goroutine must call.
//
// The kernel does that itself once the device is closed. But a thread that is dropping
// a page waits, unkillably, for the read of that page, which now nobody answers. The
// device would stay open, and the mount and its users would hang for good.
func (c *Conn) guard() (stop func()) {
	// The signal is sent when the thread that started the shell ends.
	runtime.LockOSThread()
	dismiss, err := startGuard(unix.Minor(c.dev))
	if err != nil {
		c.log.WithError(err).Debug("if this process is killed, the mount may need umount -f")
		return runtime.UnlockOSThread
	}
	return func() {
		dismiss()
		runtime.UnlockOSThread()
	}
}

func startGuard(connection uint32) (stop func(), err error) {
	abort, err := openAbort(connection)
	if err != nil {
		return nil, err
	}
	defer abort.Close()
	shell := exec.Command("/bin/sh", "-c", guardScript, "dfs-mount-guard")
	shell.Dir, shell.Env, shell.ExtraFiles = "/", []string{}, []*os.File{abort}
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGUSR2}
	input, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := shell.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := shell.Start(); err != nil {
		return nil, err
	}
	_, _ = output.Read(make([]byte, 1)) // It fails only if the shell has ended.
	return func() {
		_, _ = fmt.Fprintln(input) // So does this.
		_ = shell.Wait()
	}, nil
}

// openAbort opens a connection's switch in the FUSE control filesystem. Root makes a
// private mount of that, since containers lack the usual one.
func openAbort(connection uint32) (*os.File, error) {
	name := fmt.Sprint(connection, "/abort")
	if os.Geteuid() != 0 {
		return os.OpenFile("/sys/fs/fuse/connections/"+name, os.O_WRONLY, 0)
	}
	context, err := unix.Fsopen("fusectl", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(context)
	if err := unix.FsconfigCreate(context); err != nil {
		return nil, err
	}
	root, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(root)
	fd, err := unix.Openat(root, name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
