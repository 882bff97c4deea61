package cluster

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const maxShownLog = 48 << 10

var crashReport = regexp.MustCompile(`WARNING: DATA RACE|panic: |fatal error: `)

// Result is the outcome of a command.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Command prepares any program, with dfs on its PATH and this cluster as the default.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = c.Dir
	cmd.Env = append(os.Environ(), "PATH="+binDir+":"+os.Getenv("PATH"),
		"DFS_MASTER="+c.MasterList(), "DFS_KEY_FILE="+c.KeyFile, "DFS_CONFIG="+os.DevNull, "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	return cmd
}

// Run runs cmd to its end. It fails the test if a child keeps the output open.
func (c *Cluster) Run(cmd *exec.Cmd) Result {
	c.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, Patience/4
	require.NoError(c.t, cmd.Start())
	defer time.AfterFunc(defaultTimeout, func() { _ = cmd.Process.Kill() }).Stop()
	require.NotErrorIs(c.t, cmd.Wait(), exec.ErrWaitDelay)
	require.NotRegexp(c.t, crashReport, stderr.String())
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Dfs runs a dfs command.
func (c *Cluster) Dfs(args ...string) Result {
	c.t.Helper()
	return c.Run(c.Command(Binary(c.t), args...))
}

// Shell runs a bash script in c.Dir with args as $1 and so on, demands that
// every command in it succeeds, and returns its output.
func (c *Cluster) Shell(script string, args ...string) string {
	c.t.Helper()
	result := c.Run(c.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...))
	require.Zero(c.t, result.Code, "%s\n%s%s", script, result.Stdout, result.Stderr)
	return result.Stdout
}

// LogFile names a file that is checked for crashes and shown when the test fails.
func (c *Cluster) LogFile(name string) string { return filepath.Join(c.Dir, name+".log") }

func (c *Cluster) checkLogs() {
	files, _ := filepath.Glob(c.LogFile("*"))
	logs := make([][]byte, len(files))
	for i, file := range files {
		logs[i], _ = os.ReadFile(file)
		if at := crashReport.FindIndex(logs[i]); at != nil {
			c.t.Errorf("%s shows a race or a crash", filepath.Base(file))
			logs[i] = logs[i][max(0, at[0]-maxShownLog/4):]
		}
	}
	for i, log := range logs {
		if c.t.Failed() {
			c.t.Logf("%s:\n%s", filepath.Base(files[i]), log[:min(len(log), maxShownLog)])
		}
	}
}

// Detached returns the ids of the dfs processes that work on paths in c.Dir
// and have left their parent, as a mount without --foreground does.
func (c *Cluster) Detached() (pids []int) {
	links, _ := filepath.Glob("/proc/[0-9]*/exe")
	for _, link := range links {
		if program, _ := os.Readlink(link); program != filepath.Join(binDir, "dfs") {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(link)))
		args, _ := os.ReadFile(filepath.Join(filepath.Dir(link), "cmdline"))
		if session, _ := unix.Getsid(pid); session == pid && strings.Contains(string(args), c.Dir+"/") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (c *Cluster) killDetached() {
	for _, pid := range c.Detached() {
		if err := unix.Kill(pid, unix.SIGKILL); err != unix.ESRCH {
			assert.NoError(c.t, err)
		}
	}
}
