package cluster

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Process is a daemon that can be started, ended and started again.
type Process struct {
	Name    string
	Args    []string // The arguments of dfs; a test may change them before Start.
	User    *syscall.Credential
	DataDir string // For servers.
	Addr    string // For servers.
	HTTP    string

	cluster *Cluster
	current atomic.Pointer[incarnation]
}

type incarnation struct {
	cmd    *exec.Cmd
	exited chan struct{}
	doomed atomic.Bool // The test expects it to end.
}

// NewProcess prepares any long-running dfs command.
func (c *Cluster) NewProcess(name string, args ...string) *Process {
	p := &Process{Name: name, Args: args, cluster: c}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.processes = append(c.processes, p)
	return p
}

// Start runs the process. For a server it waits until the port is open.
func (p *Process) Start() {
	t := p.cluster.t
	t.Helper()
	require.False(t, p.Running(), "%s is running already", p.Name)
	log, err := os.OpenFile(p.cluster.LogFile(p.Name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(t, err)
	defer log.Close()
	fmt.Fprintln(log, "--- start at", time.Now().Format(time.TimeOnly+".000"))

	run := &incarnation{cmd: p.cluster.Command(Binary(t), p.Args...), exited: make(chan struct{})}
	run.cmd.Stdout, run.cmd.Stderr, run.cmd.SysProcAttr.Credential = log, log, p.User
	require.NoError(t, run.cmd.Start())
	p.current.Store(run)
	go func() {
		_ = run.cmd.Wait() // ProcessState has the outcome.
		close(run.exited)
	}()
	if p.Addr != "" {
		p.cluster.Await(p.Name+" listens", p.listens)
	}
}

func (p *Process) listens() bool {
	conn, err := net.Dial("tcp", p.Addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Running is also true for a frozen process.
func (p *Process) Running() bool {
	run := p.current.Load()
	if run == nil {
		return false
	}
	select {
	case <-run.exited:
		return false
	default:
		return true
	}
}

func (p *Process) crashed() bool {
	run := p.current.Load()
	return run != nil && !p.Running() && !run.doomed.Load()
}

// Pid is the id of the latest run.
func (p *Process) Pid() int { return p.current.Load().cmd.Process.Pid }

func (p *Process) signal(signal unix.Signal) {
	if run := p.current.Load(); run != nil {
		_ = run.cmd.Process.Signal(signal) // It may have ended.
	}
}

func (p *Process) end(signal unix.Signal) {
	if p.Running() {
		p.ExpectExit()
		p.signal(signal)
	}
}

// ExpectExit allows the current run to end by itself.
func (p *Process) ExpectExit() { p.current.Load().doomed.Store(true) }

// Wait waits for an end that the test expects, and returns the exit code, or -1 after a signal.
func (p *Process) Wait() int {
	p.cluster.t.Helper()
	p.ExpectExit()
	run := p.current.Load()
	select {
	case <-run.exited:
		return run.cmd.ProcessState.ExitCode()
	case <-time.After(Patience):
		p.cluster.t.Errorf("%s does not end", p.Name)
		p.signal(unix.SIGQUIT)
		return -1
	}
}

// Kill ends the process with SIGKILL, if it runs.
func (p *Process) Kill() {
	if p.Running() {
		p.end(unix.SIGKILL)
		p.Wait()
	}
}

// Stop ends the process as Ctrl-C does, and demands a clean exit.
func (p *Process) Stop() {
	p.cluster.t.Helper()
	p.end(unix.SIGINT)
	require.Zero(p.cluster.t, p.Wait(), "exit code of %s", p.Name)
}

// Restart kills the process and starts it again.
func (p *Process) Restart() {
	p.cluster.t.Helper()
	p.Kill()
	p.Start()
}

// Freeze returns once all threads have stopped. Connections stay open.
func (p *Process) Freeze() {
	p.cluster.t.Helper()
	p.signal(unix.SIGSTOP)
	p.cluster.Await(p.Name+" is frozen", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.Pid()))
		for _, thread := range threads {
			status, _ := os.ReadFile(thread)
			// A mount's thread can wait in the kernel for one that has stopped.
			stuck := p.Addr == "" && strings.Contains(string(status), "State:\tD")
			if !stuck && !strings.Contains(string(status), "State:\tT") {
				return false
			}
		}
		return true
	})
}

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.signal(unix.SIGCONT) }

// Log returns the output of all runs so far.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.cluster.LogFile(p.Name)) // Empty if it never ran.
	return string(text)
}
