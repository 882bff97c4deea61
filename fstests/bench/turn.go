package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	loopback = "127.0.0.1"
	// remote is an address of the turn's own namespace that is not loopback.
	remote = "198.18.0.1"

	startPatience = 90 * time.Second
	shownLog      = 2 << 10
)

var (
	mountPoints = []string{"a", "b"}
	// bothMounts is the operands that measure them.
	bothMounts = []string{"a", "--second", "b"}
)

// turn sets a system up in the working directory, with mounts on a and b. After
// the first failure its methods do nothing, so that a set-up reads like a script.
type turn struct {
	dir, dfs string
	log      *os.File
	err      error
}

func runTurn(ctx context.Context) error {
	name, dir, _ := strings.Cut(os.Getenv(turnVariable), ":")
	list, err := choose(name)
	if err != nil {
		return err
	}
	t := &turn{dir: dir}
	defer t.abortMounts()
	context.AfterFunc(ctx, func() { t.abortMounts(); os.Exit(1) })
	t.do(func() (err error) { t.dfs, err = filepath.Abs(*program); return err })
	t.do(func() error { return os.Chdir(dir) })
	t.do(func() (err error) { t.log, err = os.Create("log"); return err })
	t.do(func() error { return unix.Mount("proc", "/proc", "proc", 0, "") })
	t.run("ip", "link", "set", "lo", "up")
	t.run("ip", "address", "add", remote+"/32", "dev", "lo")
	t.mkdir(mountPoints...)
	operands := list[0].start(t)
	// Some systems fail writes for a while after they have mounted.
	t.awaitSuccess(append([]string{t.dfs, "bench", "--only=write-big-fsync,read-big", "--size=64MiB"}, operands...)...)
	cmd := exec.Command(t.dfs, slices.Concat([]string{"bench", "--json", "--settle"}, flag.Args(), operands)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// Go preempts with signals, and SeaweedFS answers an interrupted read with EIO.
	cmd.Env = append(os.Environ(), "GODEBUG=asyncpreemptoff=1")
	if t.do(cmd.Run); t.err != nil {
		log, _ := os.ReadFile(t.path("log")) // Empty if it came to none.
		return fmt.Errorf("%s: %w; its log ends with:\n%s", name, t.err, log[max(len(log)-shownLog, 0):])
	}
	return nil
}

// abortMounts fails the calls that wait on the mounts. Otherwise a daemon that is
// killed can wait for a lock whose holder waits for that daemon.
func (t *turn) abortMounts() {
	for _, name := range mountPoints {
		_ = unix.Unmount(t.path(name), unix.MNT_FORCE|unix.MNT_DETACH) // It may not be mounted.
	}
}

func (t *turn) do(step func() error) {
	if t.err == nil {
		t.err = step()
	}
}

func (t *turn) path(name string) string { return filepath.Join(t.dir, name) }

func (t *turn) mkdir(names ...string) {
	for _, name := range names {
		t.do(func() error { return os.MkdirAll(name, 0o755) })
	}
}

func (t *turn) write(name string, lines ...string) {
	t.do(func() error { return os.WriteFile(name, []byte(strings.Join(lines, "\n")+"\n"), 0o644) })
}

// hide puts an empty directory of the turn's over one of the machine's.
func (t *turn) hide(dir string) {
	t.mkdir(t.path(dir))
	t.do(func() error {
		return os.NewSyscallError("mount "+dir, unix.Mount(t.path(dir), dir, "", unix.MS_BIND, ""))
	})
}

func (t *turn) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = t.log, t.log
	return cmd
}

func (t *turn) daemon(args ...string) { t.do(t.command(args...).Start) }

func (t *turn) run(args ...string) { t.do(t.command(args...).Run) }

// await repeats a step until it succeeds.
func (t *turn) await(what string, step func() error) {
	t.do(func() (err error) {
		for start := time.Now(); time.Since(start) < startPatience; time.Sleep(100 * time.Millisecond) {
			if err = step(); err == nil {
				return nil
			}
		}
		return fmt.Errorf("gave up on %s: %w", what, err)
	})
}

func (t *turn) awaitSuccess(args ...string) {
	t.await(strings.Join(args, " "), func() error { return t.command(args...).Run() })
}

func (t *turn) awaitPort(addr string) {
	t.await(addr, func() error {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func expectOutput(want string, args ...string) error {
	output, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err == nil && !strings.Contains(string(output), want) {
		return fmt.Errorf("%s does not say %q: %s", args[0], want, output)
	}
	return err
}

// mountTwice runs the daemon that command gives for each mount point.
func (t *turn) mountTwice(command func(dir string) []string) {
	for _, name := range mountPoints {
		dir := t.path(name)
		t.daemon(command(dir)...)
		t.await("mounting "+dir, func() error {
			if mounted, err := mountinfo.Mounted(dir); mounted || err != nil {
				return err
			}
			return unix.ENOENT
		})
	}
}
