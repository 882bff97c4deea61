package cluster

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"
)

// Writer is a file that another process keeps open for writing.
//
// A test must not hold a written file itself while it starts a daemon that the
// file needs: exec closes the child's copy, and that close waits for the daemon.
type Writer struct {
	cluster *Cluster
	cmd     *exec.Cmd
	input   io.WriteCloser
	written int
}

// NewWriter creates or truncates the file at path.
func (c *Cluster) NewWriter(path string) *Writer {
	c.t.Helper()
	w := &Writer{cluster: c, cmd: c.Command("dd", "of="+path, "bs=1M", "status=none")}
	var err error
	w.input, err = w.cmd.StdinPipe()
	require.NoError(c.t, err)
	require.NoError(c.t, w.cmd.Start())
	return w
}

// Write returns once the process's write calls have returned.
func (w *Writer) Write(data []byte) {
	w.cluster.t.Helper()
	_, err := w.input.Write(data)
	require.NoError(w.cluster.t, err)
	w.written += len(data)
	w.cluster.Await("the bytes are written", func() bool {
		info, _ := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/1", w.cmd.Process.Pid))
		return strings.HasPrefix(string(info), fmt.Sprintf("pos:\t%d\n", w.written))
	})
}

// Close fails if a write or the close did.
func (w *Writer) Close() error {
	w.input.Close()
	return w.cmd.Wait()
}
