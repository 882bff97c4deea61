// Package upkeep_test tests compaction and the operator's commands against real daemons.
package upkeep_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for timers, so more of them than there are cores run at once.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	cluster.Main(m)
}

const (
	kib = 1 << 10
	mib = 1 << 20
)

// site is a cluster, and the files that it should hold.
type site struct {
	*cluster.Cluster
	t     *testing.T
	files map[string][]byte
}

// session runs work on a new client. Its end releases the client's blocks.
func (s *site) session(work func(context.Context, *client.Client)) {
	s.t.Helper()
	log, _ := test.NewNullLogger()
	c, err := client.Connect(s.t.Context(), client.Config{Masters: s.MasterList(), KeyFile: s.KeyFile, Log: log})
	require.NoError(s.t, err)
	work(s.t.Context(), c)
	require.NoError(s.t, c.Close(s.t.Context()))
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(rand.Int()), byte(rand.Int()), byte(rand.Int()), byte(rand.Int())}).Read(data)
	return data
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

// put writes files that share a block.
func (s *site) put(size int, names ...string) {
	s.session(func(ctx context.Context, c *client.Client) {
		for _, name := range names {
			s.files[name] = noise(size)
			require.NoError(s.t, c.WriteFile(ctx, name, s.files[name], 0o644))
		}
	})
}

func (s *site) remove(names ...string) {
	s.session(func(ctx context.Context, c *client.Client) {
		for _, name := range names {
			delete(s.files, name)
			require.NoError(s.t, c.Remove(ctx, name))
		}
	})
}

// scribble overwrites random pages of a file.
func (s *site) scribble(name string, pages int) {
	s.session(func(ctx context.Context, c *client.Client) { s.scribbleWith(ctx, c, name, pages) })
}

func (s *site) scribbleWith(ctx context.Context, c *client.Client, name string, pages int) {
	f, err := c.OpenFile(ctx, name, os.O_RDWR, 0)
	require.NoError(s.t, err)
	for range pages {
		page, at := noise(4*kib), rand.IntN(len(s.files[name])/(4*kib))*4*kib
		copy(s.files[name][at:], page)
		_, err := f.WriteAt(page, int64(at))
		require.NoError(s.t, err)
	}
	require.NoError(s.t, f.Close())
}

func (s *site) locations(name string) (list []client.BlockLocation) {
	s.session(func(ctx context.Context, c *client.Client) {
		f, err := c.Open(ctx, name)
		require.NoError(s.t, err)
		defer f.Close()
		list, err = f.BlockLocations()
		require.NoError(s.t, err)
	})
	return list
}

func (s *site) requireFiles() {
	s.t.Helper()
	s.session(func(ctx context.Context, c *client.Client) {
		for name, want := range s.files {
			got, err := c.ReadFile(ctx, name)
			require.NoError(s.t, err)
			require.True(s.t, bytes.Equal(want, got), "contents of %q", name)
		}
	})
}

func (s *site) replicas() (names []string) {
	for _, chunkd := range s.Chunkds {
		names = append(names, chunkd.Replicas()...)
	}
	return names
}

func (s *site) diskBytes() (total int) {
	for _, name := range s.replicas() {
		if info, err := os.Stat(name); err == nil { // It may have just been deleted.
			total += int(info.Size())
		}
	}
	return total
}

func (s *site) liveBytes() (total int) {
	for _, data := range s.files {
		total += len(data)
	}
	return total
}

// awaitLean waits until the disks hold at most 1.5 times three copies of so many bytes.
func (s *site) awaitLean(live int) {
	s.t.Helper()
	s.Await("the dead bytes are gone", func() bool { return s.diskBytes() <= live*3*3/2 })
}

func (s *site) succeed(args ...string) cluster.Result {
	s.t.Helper()
	result := s.Dfs(args...)
	require.Zero(s.t, result.Code, "dfs %q: %s%s", args, result.Stdout, result.Stderr)
	return result
}

// succeedAfter waits out one refusal that passes by itself.
func (s *site) succeedAfter(refusal string, args ...string) {
	s.t.Helper()
	s.Await(fmt.Sprintf("dfs no longer says %q", refusal), func() bool {
		result := s.Dfs(args...)
		if result.Code != 0 {
			require.Contains(s.t, result.Stderr, refusal)
		}
		return result.Code == 0
	})
}

func (s *site) refuse(message string, args ...string) {
	s.t.Helper()
	result := s.Dfs(args...)
	require.Equal(s.t, 1, result.Code)
	require.Contains(s.t, result.Stderr, message)
}

type problem struct{ Kind, Path string }

func (s *site) fsck(args ...string) []problem {
	s.t.Helper()
	result := s.Dfs(append([]string{"fsck", "--json"}, args...)...)
	var report struct {
		Healthy  bool
		Problems []problem
	}
	require.NoError(s.t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	require.Equal(s.t, report.Healthy, result.Code == 0)
	require.Equal(s.t, report.Healthy, len(report.Problems) == 0)
	return report.Problems
}
