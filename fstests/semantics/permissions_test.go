package semantics_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/probe"
)

var alice, bob = probe.Alice, probe.Bob

func TestPermissions(t *testing.T) {
	probe.NeedRoot(t)
	t.Parallel()
	pair := probe.StartPair(t)
	pair.Check("ACL enforcement", aclEnforcement)
	pair.Check("ACL inheritance", aclInheritance)
	pair.Check("set-id bits go with a change", setIDBitsGo)
	pair.Check("set-id bits outlast a stranger's empty chown", setIDBitsStay)
	pair.Check("set-group-id directory", setGIDDirectory)
	pair.Check("sticky directory", stickyDirectory)
	pair.Check("former owner", formerOwner)
}

func permissionsOf(t *testing.T, path string) string {
	return fmt.Sprintf("%o", probe.Stat(t, path).Mode&0o7777)
}

func aclEnforcement(t *testing.T, a, b probe.Dir) {
	probe.Shell(t, a, b, `install -m 600 /dev/null $A/f`)
	for _, step := range []struct {
		change, mode          string
		aliceReads, bobWrites error
	}{
		{"true", "600", unix.EACCES, unix.EACCES},
		{"setfacl -m u:7002:rw", "660", unix.EACCES, nil},
		{"setfacl -m g:7100:r", "660", nil, nil},
		{"chmod g-w", "640", nil, unix.EACCES},
		{"setfacl -m u:7001:-,o:rw", "666", unix.EACCES, nil},
		{"setfacl -b", "606", nil, nil},
	} {
		probe.Shell(t, a, b, step.change+" $A/f")
		for _, dir := range []probe.Dir{a, b} {
			require.Equal(t, step.aliceReads, alice.Open(dir.Path("f"), os.O_RDONLY), step.change)
			require.Equal(t, step.bobWrites, bob.Open(dir.Path("f"), os.O_WRONLY), step.change)
			require.Equal(t, step.mode, permissionsOf(t, dir.Path("f")), step.change)
		}
	}
}

func aclInheritance(t *testing.T, a, b probe.Dir) {
	const script = `cd $1; setfacl -d -m u:7002:rwx,g::rx,o:- .; cd $2; umask 077
		mkdir d; touch f d/f; mkfifo p; ln -s f l; setfacl -k d; touch d/plain
		cd $1; getfacl -n d f d/f p d/plain; stat -c '%n %a' d f d/f p l d/plain`
	reference := t.TempDir()
	require.Equal(t, probe.Shell(t, a, b, script, reference, reference), probe.Shell(t, a, b, script, a.Path(), b.Path()))
	require.Equal(t, "660", permissionsOf(t, b.Path("f")), "a default ACL overrides the umask")
	require.NoError(t, bob.Open(a.Path("d/f"), os.O_RDWR))
	require.ErrorIs(t, alice.Open(a.Path("d/f"), os.O_RDONLY), unix.EACCES)
}

func setIDBitsStay(t *testing.T, a, b probe.Dir) {
	chown := func() error { return unix.Chown(b.Path("f"), -1, -1) }
	probe.Put(t, a.Path("f"), "program")
	require.NoError(t, bob.Do(chown))
	require.NoError(t, unix.Chmod(a.Path("f"), 0o6755))
	require.Equal(t, unix.EPERM, bob.Do(chown))
	probe.Open(t, b.Path("f"), os.O_RDWR)
	require.Equal(t, unix.EPERM, bob.Do(chown))
	require.Equal(t, "6755", permissionsOf(t, a.Path("f")))
	require.NoError(t, chown())
	require.Equal(t, "755", permissionsOf(t, a.Path("f")))
}

func setIDBitsGo(t *testing.T, a, b probe.Dir) {
	through := func(flags int, change func(fd int) error) func(string) error {
		return func(path string) error {
			fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
			if err != nil {
				return err
			}
			defer unix.Close(fd)
			return change(fd)
		}
	}
	write := func(fd int) error { _, err := unix.Write(fd, []byte("x")); return err }
	for name, change := range map[string]func(path string) error{
		"write":       through(os.O_WRONLY, write),
		"paged write": through(os.O_RDWR, write),
		"O_TRUNC":     through(os.O_WRONLY|os.O_TRUNC, func(int) error { return nil }),
		"truncate":    func(path string) error { return unix.Truncate(path, 1) },
		"fallocate":   through(os.O_RDWR, func(fd int) error { return unix.Fallocate(fd, 0, 0, page) }),
		"copy": through(os.O_RDWR, func(fd int) error {
			_, err := unix.CopyFileRange(fd, new(int64(0)), fd, new(int64(page)), 1, 0)
			return err
		}),
	} {
		probe.Put(t, a.Path(name), "program")
		require.NoError(t, unix.Chmod(a.Path(name), 0o6777))
		require.NoError(t, change(b.Path(name)))
		require.Equal(t, "6777", permissionsOf(t, a.Path(name)), "%s by root", name)
		probe.Put(t, a.Path(name), "program")
		require.NoError(t, bob.Do(func() error { return change(b.Path(name)) }))
		require.Equal(t, "777", permissionsOf(t, b.Path(name)), name)
		require.Equal(t, "777", permissionsOf(t, a.Path(name)), name)

		// The bits come after the file was opened, and from the other mount.
		file := probe.Open(t, b.Path(name), os.O_RDWR)
		require.NoError(t, unix.Chmod(a.Path(name), 0o6777))
		require.NoError(t, bob.Do(func() error { return change(procPath(probe.Fd(file))) }))
		require.Equal(t, "777", permissionsOf(t, a.Path(name)), "%s of an open file", name)
	}
	require.NoError(t, unix.Chmod(a.Path("write"), 0o6777))
	require.NoError(t, os.Chown(b.Path("write"), bob.UID, -1))
	require.Equal(t, "777", permissionsOf(t, a.Path("write")))
}

func setGIDDirectory(t *testing.T, a, b probe.Dir) {
	probe.Shell(t, a, b, `mkdir -m 2770 $A/d; chown 7002:7100 $A/d`)
	require.Equal(t, "2770", permissionsOf(t, b.Path("d")))
	require.NoError(t, alice.Do(func() error { return unix.Mkdir(b.Path("d/sub"), 0o700) }))
	require.NoError(t, alice.Do(func() error { return unix.Mknod(b.Path("d/member"), unix.S_IFREG|0o2750, 0) }))
	require.NoError(t, bob.Do(func() error { return unix.Mknod(b.Path("d/stranger"), unix.S_IFREG|0o2750, 0) }))
	require.Equal(t, "sub 2700 7001 7100\nmember 2750 7001 7100\nstranger 750 7002 7100\n",
		probe.Shell(t, a, b, `cd $A/d; stat -c '%n %a %u %g' sub member stranger`))
	require.NoError(t, bob.Do(func() error { return unix.Chmod(b.Path("d/stranger"), 0o2750) }))
	require.Equal(t, "750", permissionsOf(t, a.Path("d/stranger")))
}

func stickyDirectory(t *testing.T, a, b probe.Dir) {
	require.NoError(t, unix.Chmod(a.Path(), 0o1777))
	require.NoError(t, alice.Open(a.Path("hers"), os.O_CREATE))
	require.NoError(t, bob.Open(b.Path("his"), os.O_CREATE))
	require.Equal(t, unix.EPERM, bob.Do(func() error { return unix.Unlink(b.Path("hers")) }))
	require.Equal(t, unix.EPERM, bob.Do(func() error { return unix.Rename(b.Path("hers"), b.Path("taken")) }))
	require.Equal(t, unix.EPERM, bob.Do(func() error { return unix.Rename(b.Path("his"), b.Path("hers")) }))
	require.NoError(t, alice.Do(func() error { return unix.Unlink(b.Path("hers")) }))
	require.NoError(t, os.Chown(a.Path(), alice.UID, -1))
	require.NoError(t, alice.Do(func() error { return unix.Unlink(b.Path("his")) }))
}

// formerOwner has B's kernel remember an owner who has been replaced through A.
func formerOwner(t *testing.T, a, b probe.Dir) {
	require.NoError(t, unix.Chmod(a.Path(), 0o1777))
	for name, change := range map[string]func(fd int) error{
		"chmod":   func(fd int) error { return unix.Fchmod(fd, 0o4777) },
		"chgrp":   func(fd int) error { return unix.Fchown(fd, -1, bob.GID) },
		"utimens": func(fd int) error { return unix.Futimes(fd, make([]unix.Timeval, 2)) },
		"setfacl": func(fd int) error {
			return unix.Fsetxattr(fd, "system.posix_acl_access", encodeACL([]aclEntry{{aclOwner, 7, 0}, {aclOwningGroup, 7, 0}, {aclOther, 7, 0}}), 0)
		},
	} {
		require.NoError(t, bob.Open(b.Path(name), os.O_CREATE))
		file := probe.Open(t, b.Path(name), os.O_RDONLY)
		require.NoError(t, os.Chown(a.Path(name), 0, 0))
		require.Equal(t, unix.EPERM, bob.Do(func() error { return change(probe.Fd(file)) }), name)
	}
}
