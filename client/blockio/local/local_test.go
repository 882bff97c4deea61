package local

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
)

const node, block = 1, 7

func replica(t *testing.T) (r *Replicas, path string, data []byte) {
	data = make([]byte, 2*packet.MaxData)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	path = filepath.Join(t.TempDir(), "replica")
	require.NoError(t, os.WriteFile(path, packet.Encode(nil, block, 0, data), 0o600))
	r = new(Replicas)
	t.Cleanup(r.CloseAll)
	return r, path, data
}

func reads(r *Replicas, id uint64, offset, length int) bool {
	return r.Read(link.Range{Block: id, Offset: uint64(offset), Buf: make([]byte, length)})
}

func TestReadsAnyRangeUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, path, data := replica(t)
		r.Open(node, block, func() string { return path })
		random := rand.New(rand.NewPCG(1, 2))
		for range 50 {
			offset := random.IntN(packet.MaxData)
			into, _ := link.Range{Block: block, Offset: uint64(offset), Buf: make([]byte, 1+random.IntN(1<<random.IntN(21)))}.Cut()
			require.True(t, r.Read(into))
			require.True(t, bytes.Equal(data[offset:offset+len(into.Buf)], into.Buf))
		}
		require.False(t, r.Wants(node, block))
		time.Sleep(2 * holdTime)
		require.False(t, reads(r, block, 0, 1))
		require.True(t, r.Wants(node, block))
	})
}

func TestLeavesDoubtfulBytesToTheChunkd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, path, data := replica(t)
		r.Open(node, block, func() string { return path })
		r.Open(node, block+1, func() string { return path })
		require.False(t, reads(r, block+1, 0, 1), "another block's file")
		require.False(t, reads(r, block, len(data)-1, 2), "past the end")
		require.False(t, reads(r, block, minWindow, 1), "past the window")

		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		require.NoError(t, err)
		defer file.Close()
		_, err = file.WriteAt([]byte{^data[packet.ChunkSize]}, packet.RecordSize)
		require.NoError(t, err)
		require.True(t, reads(r, block, 0, packet.ChunkSize))
		require.False(t, reads(r, block, 0, packet.ChunkSize+1), "a rotten chunk")
	})
}

func TestGivesUpOnANodeWithoutReadableFiles(t *testing.T) {
	r, path, _ := replica(t)
	require.NoError(t, unix.Mkfifo(path+".fifo", 0o600))
	for id, unusable := range []string{"", path + ".missing", path + ".fifo", filepath.Dir(path)} {
		r.Open(uint64(id), block, func() string { return unusable })
		require.False(t, r.Wants(uint64(id), block+1), unusable)
		require.False(t, reads(r, block, 0, 1))
	}
}
