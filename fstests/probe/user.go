package probe

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// User is an identity that needs no account.
type User struct {
	UID, GID int
	Groups   []int
}

// Team is a supplementary group of Alice, and of nobody else.
const Team = 7100

// The users whom tests act as.
var (
	Root  = User{}
	Alice = User{UID: 7001, GID: 7001, Groups: []int{Team}}
	Bob   = User{UID: 7002, GID: 7002}
)

// NeedRoot skips a test that mounts or acts as other users, unless it can. In CI it fails it.
func NeedRoot(t testing.TB) {
	t.Helper()
	const reason = "only root can use mount(8) and act as other users"
	switch {
	case os.Geteuid() == 0:
	case os.Getenv("CI") != "":
		t.Fatal(reason)
	default:
		t.Skip(reason)
	}
}

// Do makes system calls as the user. Only this thread changes, and it lives on:
// the daemons that it has started would end with it.
func (u User) Do(calls func() error) error {
	if u.UID == 0 {
		return calls()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var all [2]unix.CapUserData
	groups, err := unix.Getgroups()
	must(err, unix.Capget(&header, &all[0]))
	none, gid := all, os.Getegid()
	none[0].Effective, none[1].Effective = 0, 0
	must(unix.Setgroups(u.Groups), unix.Setfsgid(u.GID), unix.Setfsuid(u.UID), unix.Capset(&header, &none[0]))
	defer func() {
		must(unix.Capset(&header, &all[0]), unix.Setfsuid(0), unix.Setfsgid(gid), unix.Setgroups(groups))
	}()
	return calls()
}

func must(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		panic(fmt.Errorf("changing a thread's user: %w", err))
	}
}

// Open reports whether the user can open a file.
func (u User) Open(path string, flags int) error {
	return u.Do(func() error {
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o666)
		if err != nil {
			return err
		}
		return unix.Close(fd)
	})
}
