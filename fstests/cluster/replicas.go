package cluster

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
)

// Replicas returns the files in which a chunkd keeps its blocks.
func (p *Process) Replicas() []string {
	files, _ := filepath.Glob(filepath.Join(p.DataDir, "blocks", "*-*-*.v1"))
	return files
}

// visitCopies calls visit for each place in a chunkd's replicas that holds
// sample, which must lie within one chunk.
func (p *Process) visitCopies(sample []byte, visit func(replica *os.File, offset int64)) {
	for _, name := range p.Replicas() {
		replica, err := os.OpenFile(name, os.O_RDWR, 0)
		if os.IsNotExist(err) { // A replica is renamed when it is finalized.
			p.visitCopies(sample, visit)
			return
		}
		require.NoError(p.cluster.t, err)
		defer replica.Close()
		var content bytes.Buffer
		_, err = content.ReadFrom(replica)
		require.NoError(p.cluster.t, err)
		if at := bytes.Index(content.Bytes(), sample); at >= 0 {
			visit(replica, int64(at))
		}
	}
}

// Holds reports whether a chunkd has sample on disk. It must lie within one chunk.
func (p *Process) Holds(sample []byte) (found bool) {
	p.visitCopies(sample, func(*os.File, int64) { found = true })
	return found
}

// Rot flips the bits of one byte where a chunkd has sample on disk.
func (p *Process) Rot(sample []byte) {
	t := p.cluster.t
	t.Helper()
	rotted := false
	p.visitCopies(sample, func(replica *os.File, offset int64) {
		_, err := replica.WriteAt([]byte{^sample[0]}, offset)
		require.NoError(t, err)
		rotted = true
	})
	require.True(t, rotted, "%s does not hold the sample", p.Name)
}

// Pipeline returns the chunkds in the order in which m's bytes pass them. It goes
// by the open sockets, so m must have written to just one block and read nothing.
func (c *Cluster) Pipeline(m *Mount) (pipeline []*Process) {
	c.t.Helper()
	for from := m.Process; ; from = pipeline[len(pipeline)-1] {
		next := from.connectedChunkds()
		if len(next) == 0 {
			return pipeline
		}
		require.Len(c.t, next, 1, "%s is connected to several chunkds", from.Name)
		require.NotContains(c.t, pipeline, next[0])
		pipeline = append(pipeline, next[0])
	}
}

func (p *Process) connectedChunkds() (chunkds []*Process) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.Pid()))
	open := map[string]bool{}
	for _, link := range links {
		target, _ := os.Readlink(link)
		open[target] = true
	}
	table, err := os.ReadFile("/proc/net/tcp")
	require.NoError(p.cluster.t, err)
	const remoteColumn, inodeColumn = 2, 9
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if !open["socket:["+fields[inodeColumn]+"]"] {
			continue
		}
		_, digits, _ := strings.Cut(fields[remoteColumn], ":")
		port, _ := strconv.ParseUint(digits, 16, 16)
		for _, chunkd := range p.cluster.Chunkds {
			if strings.HasSuffix(chunkd.Addr, fmt.Sprint(":", port)) && !slices.Contains(chunkds, chunkd) {
				chunkds = append(chunkds, chunkd)
			}
		}
	}
	return chunkds
}
