package device

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// mounter changes the mount table.
type mounter interface {
	// attach returns the new mount's /dev/fuse descriptor, which is close-on-exec.
	attach(Config) (int, error)
	// detach unmounts lazily, so that it also works while files are open.
	detach(dir string) error
}

func currentMounter() mounter {
	if os.Geteuid() == 0 {
		return kernel{}
	}
	return fusermount{}
}

func fuseOptions(config Config) string {
	if config.AllowOther {
		return "default_permissions,allow_other"
	}
	return "default_permissions"
}

// kernel mounts with system calls, as root can.
type kernel struct{}

func (kernel) attach(config Config) (int, error) {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("open /dev/fuse: %w", err)
	}
	data := fmt.Sprintf("fd=%d,rootmode=%o,user_id=0,group_id=%d,%s", fd, unix.S_IFDIR, os.Getegid(), fuseOptions(config))
	if err := unix.Mount(config.Source, config.Dir, Type, config.Flags, data); err != nil {
		unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

func (kernel) detach(dir string) error {
	return unix.Unmount(dir, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
}

// fusermount mounts through the set-uid helper of libfuse.
type fusermount struct{}

// userFlags are the flags that fusermount3 takes. It adds nosuid and nodev itself.
var userFlags = map[uintptr]string{
	unix.MS_RDONLY:      "ro",
	unix.MS_NOEXEC:      "noexec",
	unix.MS_SYNCHRONOUS: "sync",
	unix.MS_DIRSYNC:     "dirsync",
	unix.MS_NOATIME:     "noatime",
}

func (f fusermount) attach(config Config) (int, error) {
	source := strings.NewReplacer(`\`, `\\`, `,`, `\,`).Replace(config.Source)
	options := fmt.Sprintf("%s,subtype=%s,fsname=%s", fuseOptions(config), subtype, source)
	for flag, name := range userFlags {
		if config.Flags&flag != 0 {
			options += "," + name
		}
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "fusermount3 socket")
	err = f.run([]*os.File{theirs}, "-o", options, "--", config.Dir)
	theirs.Close()
	if err != nil {
		return 0, err
	}
	fd, err := receiveDescriptor(pair[0])
	if err != nil {
		return 0, errors.Join(fmt.Errorf("fusermount3 passed no descriptor: %w", err), f.detach(config.Dir))
	}
	return fd, nil
}

func (f fusermount) detach(dir string) error { return f.run(nil, "-u", "-z", "--", dir) }

func (fusermount) run(files []*os.File, args ...string) error {
	cmd := exec.Command("fusermount3", args...)
	cmd.Env = []string{"_FUSE_COMMFD=3"}
	cmd.ExtraFiles = files
	output, err := cmd.CombinedOutput()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("users other than root need fusermount3, from the fuse3 package")
	case err != nil && len(output) > 0:
		return errors.New(strings.Join(strings.Fields(string(output)), " "))
	}
	return err
}

func receiveDescriptor(socket int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return 0, err
	}
	if n < len(control) {
		return 0, unix.ENOMSG
	}
	header, data, _, err := unix.ParseOneSocketControlMessage(control)
	if err != nil {
		return 0, err
	}
	fds, err := unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: data})
	if err != nil {
		return 0, err
	}
	return fds[0], nil
}
