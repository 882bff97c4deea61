package probe

import (
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// Child is the test binary run again, to serve calls. It ends with the test.
type Child struct {
	*rpc.Client
	cmd *exec.Cmd
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// StartChild adds setting to the child's environment, so that its TestMain calls Serve.
func StartChild(t testing.TB, setting string) *Child {
	t.Helper()
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.Stderr = append(os.Environ(), setting), os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	c := &Child{rpc.NewClient(pipes{out, in}), cmd}
	t.Cleanup(func() {
		c.Kill()
		go c.Wait() // It may be closing a file of a cluster that ends after this.
	})
	return c
}

// Kill ends the process with SIGKILL.
func (c *Child) Kill() { _ = c.cmd.Process.Kill() } // It may have ended.

// Wait returns once the process has ended.
func (c *Child) Wait() { _ = c.cmd.Wait() }

// Serve answers the parent's calls with the methods of receiver.
func Serve(name string, receiver any) {
	if err := rpc.RegisterName(name, receiver); err != nil {
		panic(err)
	}
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
}
