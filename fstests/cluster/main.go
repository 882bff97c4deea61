package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/mount/device"
)

const isolatedVariable = "_DFS_TEST_ISOLATED"

var binDir string

// Main is the TestMain of a package that uses clusters. As root it runs the
// tests in a mount namespace of their own, so that not even a crash leaves a
// mount on the machine, and tests may mount over system directories.
func Main(m *testing.M) {
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	if os.Geteuid() == 0 {
		if os.Getenv(isolatedVariable) == "" {
			return runIsolated()
		}
		if err := dropInheritedMounts(); err != nil {
			return 0, err
		}
	}
	if binDir, err = publicTempDir(); err != nil {
		return 0, err
	}
	defer os.RemoveAll(binDir)
	return m.Run(), nil
}

func runIsolated() (int, error) {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Args[0] = os.Args[0]
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	err := cmd.Run()
	if exit := new(exec.ExitError); errors.As(err, &exit) && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 0, err
}

// dropInheritedMounts lets go of our copies of other tests' mounts, which would
// keep those filesystems alive after their tests unmount them.
func dropInheritedMounts() error {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter(device.Type))
	here, _ := os.Getwd()
	for _, m := range mounts {
		if strings.HasPrefix(m.Mountpoint, os.TempDir()+"/") && !strings.HasPrefix(here, m.Mountpoint) {
			_ = unix.Unmount(m.Mountpoint, unix.MNT_DETACH) // It may be gone already.
		}
	}
	return err
}

// publicTempDir can be entered by the other users whom tests act as.
func publicTempDir() (string, error) {
	dir, err := os.MkdirTemp("", "dfs-")
	if err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// Binary returns the path of dfs, with dfs-mount and mount.fuse.dfs beside it.
// It is built once, with the race detector if the tests have it.
func Binary(t testing.TB) string {
	t.Helper()
	require.NotEmpty(t, binDir, "TestMain must call cluster.Main")
	require.NoError(t, buildOnce())
	return filepath.Join(binDir, "dfs")
}

// SourceDir returns the root of the repository.
func SourceDir(t testing.TB) string {
	t.Helper()
	dir, err := sourceDir()
	require.NoError(t, err)
	return dir
}

var sourceDir = sync.OnceValues(func() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(goMod))), err
})

var buildOnce = sync.OnceValue(func() error {
	source, err := sourceDir()
	if err != nil {
		return err
	}
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", hasRaceDetector()), "-o", binDir, "./tools/dfs")
	build.Dir = source
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return errors.Join(
		os.Symlink("dfs", filepath.Join(binDir, "dfs-mount")),
		os.Symlink("dfs", filepath.Join(binDir, "mount.fuse.dfs")),
		dependOnSources(source))
})

func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// dependOnSources lists every directory, which makes `go test` forget a cached
// result when a file changes: the tests do not import what the binary is made of.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}
