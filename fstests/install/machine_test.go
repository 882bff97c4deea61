package install_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/network"
	"github.com/dfs/dfs/fstests/probe"
)

// machine has its own root, processes, name and address. Nothing that is installed on it reaches the host.
type machine struct {
	t      *testing.T
	name   string
	shared string // The host's path of /shared, where commands run.
	init   int
}

// newMachines boots m1, m2 and so on, which reach only each other.
func newMachines(t *testing.T, count int) (machines []*machine) {
	probe.NeedRoot(t)
	shared, hosts, names := t.TempDir(), network.New(t, count).Hosts, ""
	for i, host := range hosts {
		machines = append(machines, &machine{t: t, name: fmt.Sprint("m", i+1), shared: shared})
		names += host.Addr + " " + machines[i].name + "\n"
	}
	self, err := os.Executable()
	require.NoError(t, err)
	onHost(t, ".", `chmod 755 "$1"; mkdir "$1/bin"; cp "$2" "$1/bin/systemctl"; cp testdata/scp "$1/bin"; echo -n "$3" >"$1/hosts"`, shared, self, names)
	for i, m := range machines {
		m.boot(hosts[i])
	}
	return machines
}

func (m *machine) boot(host *network.Host) {
	t := m.t
	cmd := exec.Command("testdata/boot.sh", t.TempDir(), m.shared, m.name)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS}
	cmd.Stderr = os.Stderr
	power, err := cmd.StdinPipe()
	require.NoError(t, err)
	console, err := cmd.StdoutPipe()
	require.NoError(t, err)
	host.Run(t, func() { require.NoError(t, cmd.Start()) })
	t.Cleanup(func() {
		power.Close()
		require.NoError(t, cmd.Wait())
	})
	line, _ := bufio.NewReader(console).ReadString('\n')
	require.Equal(t, "booted\n", line)
	m.init = cmd.Process.Pid
	t.Cleanup(func() {
		logs, _ := m.try(`tail -n 100 /var/log/{dfs*,prometheus}.log`) // Some may not exist.
		require.NotRegexp(t, `WARNING: DATA RACE|panic: |fatal error: `, logs)
		if t.Failed() {
			t.Logf("logs of %s:\n%s", m.name, logs)
		}
	})
}

// try runs a script as root, with the environment of a fresh login.
func (m *machine) try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*cluster.Patience)
	defer cancel()
	const login = `cd /shared; cp -r "inbox/$HOSTNAME/." /; rm -rf "inbox/$HOSTNAME/"*` + "\n"
	cmd := exec.CommandContext(ctx, "nsenter", "--target", strconv.Itoa(m.init), "--mount", "--net", "--pid", "--uts",
		"bash", "-euo", "pipefail", "-c", login+script)
	cmd.Env = []string{"PATH=/shared/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "GORACE=atexit_sleep_ms=0"}
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// run demands that every command of a script succeeds.
func (m *machine) run(script string) string {
	m.t.Helper()
	output, err := m.try(script)
	require.NoError(m.t, err, "on %s:\n%s\n%s", m.name, script, output)
	return output
}

// await repeats a script until it succeeds and its output matches a pattern.
func (m *machine) await(script, pattern string) {
	m.t.Helper()
	require.EventuallyWithT(m.t, func(t *assert.CollectT) {
		output, err := m.try(script)
		require.NoError(t, err, output)
		require.Regexp(t, pattern, output)
	}, cluster.Patience, 500*time.Millisecond, "on %s:\n%s", m.name, script)
}

// onHost runs a script outside the machines, with args as $1 and so on.
func onHost(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, output)
	return string(output)
}

// makeInstall runs `make install` on the machines, with the binary that the tests have built.
func makeInstall(prefix string, machines ...*machine) {
	t, source := machines[0].t, filepath.Join(machines[0].shared, "source")
	onHost(t, cluster.SourceDir(t), `mkdir -p "$1/bin"; cp -r --parents Makefile *.md docs tools/packaging "$1"; cp "$2" "$1/bin"`, source, cluster.Binary(t))
	for _, m := range machines {
		m.run(`make -C source -o bin/dfs install PREFIX=` + prefix)
	}
}

// startServers starts a cluster of one machine from the installed units and settings. It is
// mounted on /mnt/dfs, and stores a greeting there.
func (m *machine) startServers() {
	m.t.Helper()
	m.run(`dfs keygen /etc/dfs/key; chown dfs /etc/dfs/key
		sed -i 's/^#master = .*/master = m1/' /etc/dfs/dfs.conf
		systemctl enable --now dfs-master dfs-chunkd
		dfs setrep 1 /`)
	m.run(mountIt + `echo hello >/mnt/dfs/greeting; sync /mnt/dfs/greeting`)
}

const mountIt = "mkdir -p /mnt/dfs; mount -t fuse.dfs :/ /mnt/dfs\n"
