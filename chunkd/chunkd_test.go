package chunkd_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/chunkd"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/master/blocks"
	"github.com/dfs/dfs/master/blocks/blockstest"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

func replicaFiles(t *testing.T, dirs ...string) (files []string) {
	for _, dir := range dirs {
		found, err := filepath.Glob(filepath.Join(dir, "blocks", "*.v1"))
		require.NoError(t, err)
		files = append(files, found...)
	}
	return files
}

func tempDirs(t *testing.T, count int) (dirs []string) {
	for range count {
		dirs = append(dirs, t.TempDir())
	}
	return dirs
}

func (m *master) startEach(dirs []string) (servers []*chunkd.Server) {
	for _, dir := range dirs {
		servers = append(servers, start(m.t, m.config(dir)))
	}
	return servers
}

func (m *master) changeNode(change *pb.NodeChange) error {
	conn, err := key.NewClient(m.address)
	require.NoError(m.t, err)
	defer conn.Close()
	_, err = pb.NewNodeAdminClient(conn).ChangeNode(m.t.Context(), change)
	return err
}

func TestABlockIsSyncedFencedFoundAfterARestartAndDeleted(t *testing.T) {
	dirs := tempDirs(t, 3)
	m := newMaster(t, 1)
	servers := m.startEach(dirs)
	block, pipeline := m.open(3)
	require.NoError(t, m.leader.Load().Sync(t.Context(), []*pb.BlockMark{{Block: block.Id, Length: uint64(len(content))}}))

	m.do(func(manager *blocks.Manager, tx kv.Txn) error { manager.Reclaim(tx, session); return nil })
	seq := uint64(1)
	eventually(t, "the fence", func() bool { seq++; return appendContent(pipeline, seq) != nil })

	for _, server := range servers {
		require.NoError(t, server.Close())
	}
	m.startEach(dirs)
	require.Len(t, m.status().Nodes, 3)
	require.Equal(t, 3, m.goodCopies(block.Id))

	m.do(func(manager *blocks.Manager, tx kv.Txn) error {
		manager.Reference(tx, block.Id, inode, -int64(len(content)))
		return nil
	})
	eventually(t, "the deletion", func() bool { return len(replicaFiles(t, dirs...)) == 0 })
}

func TestADeadChunkdIsRepairedAroundAndTrimmedOnReturn(t *testing.T) {
	dirs := tempDirs(t, 3)
	m := follower(t, blockstest.NewHost(1))
	m.lead(200 * time.Millisecond)
	servers := m.startEach(dirs[:2])
	block := m.write(2)
	m.startEach(dirs[2:])

	require.NoError(t, servers[0].Close())
	eventually(t, "a new copy", func() bool { return m.goodCopies(block.Id) == 2 })
	m.startEach(dirs[:1])
	eventually(t, "the trimming", func() bool { return len(replicaFiles(t, dirs...)) == 2 && m.goodCopies(block.Id) == 2 })
}

func TestTheScrubberHasRotMendedEvenInEveryReplica(t *testing.T) {
	dirs := tempDirs(t, 3)
	m := newMaster(t, 1)
	servers := m.startEach(dirs)
	block := m.write(3)
	for i, server := range servers {
		require.NoError(t, server.Close())
		file, err := os.OpenFile(replicaFiles(t, dirs[i])[0], os.O_WRONLY, 0)
		require.NoError(t, err)
		_, err = file.WriteAt([]byte("rot"), int64(2000*i))
		require.NoError(t, err)
		require.NoError(t, file.Close())
	}
	for _, dir := range dirs {
		config := m.config(dir)
		config.ScrubPeriod = 50 * time.Millisecond
		start(t, config)
	}
	eventually(t, "three good copies", func() bool { return m.goodCopies(block.Id) == 3 })
}

func TestAChunkdGoesPastASilentMasterAndFollowsAnElection(t *testing.T) {
	host, dir := blockstest.NewHost(1), t.TempDir()
	first, second := follower(t, host), follower(t, host)
	first.lead(time.Hour)
	config := first.config(dir)
	config.Masters = []string{listen(t).Addr().String(), first.address, second.address}
	start(t, config)
	first.write(1)

	first.resign()
	second.lead(time.Hour)
	eventually(t, "a full report", func() bool { return second.status().Nodes[0].Replicas == 1 })
	second.write(1)
	eventually(t, "the count follows", func() bool { return second.status().Nodes[0].Replicas == 2 })
}

func TestAWildcardStandsForTheAddressThatReachesTheMaster(t *testing.T) {
	dir := t.TempDir()
	m := newMaster(t, 1)
	config := m.config(dir)
	config.Advertise = fmt.Sprintf("0.0.0.0:%d", config.Listener.Addr().(*net.TCPAddr).Port)
	start(t, config)
	require.Equal(t, config.Listener.Addr().String(), m.status().Nodes[0].Address)
}

func TestBadSettingsAreRefused(t *testing.T) {
	dir := t.TempDir()
	m := newMaster(t, 1)
	config := m.config(dir)
	config.Key = trust.NewKey()
	require.Contains(t, refusal(t, config), "key")

	for _, address := range []string{"host", "host:0", "host:65536", "host:http"} {
		config = m.config(dir)
		config.Advertise = address
		require.Contains(t, refusal(t, config), "--advertise")
	}
	require.Contains(t, refusal(t, m.config()), "needs a data directory")
}

func TestForeignAndCopiedDirectoriesAreRefused(t *testing.T) {
	dir, other, twin := t.TempDir(), t.TempDir(), t.TempDir()
	m := newMaster(t, 1)
	require.NoError(t, start(t, m.config(other)).Close())
	server := start(t, m.config(dir))
	require.NoError(t, os.CopyFS(twin, os.DirFS(dir)))
	require.Contains(t, refusal(t, m.config(dir)), "in use")
	require.Contains(t, refusal(t, m.config(twin)), "is a copy")
	m.write(1)
	require.NoError(t, server.Close())

	require.Contains(t, refusal(t, m.config(dir, twin)), "is a copy")
	require.Contains(t, refusal(t, m.config(dir, other)), "different chunkds")
	require.Contains(t, refusal(t, newMaster(t, 2).config(dir)), "not on an empty one")
	require.Len(t, replicaFiles(t, dir), 1)
}

func TestADiskThatDidNotMountIsRefusedAndUntouched(t *testing.T) {
	dirs := tempDirs(t, 2)
	m := newMaster(t, 1)
	require.NoError(t, start(t, m.config(dirs...)).Close())
	empty := func(dir string) {
		require.NoError(t, os.RemoveAll(dir))
		require.NoError(t, os.Mkdir(dir, 0o700))
	}

	empty(dirs[1])
	require.Contains(t, refusal(t, m.config(dirs...)), "once without this --dir")
	entries, err := os.ReadDir(dirs[1])
	require.NoError(t, err)
	require.Empty(t, entries)
	require.NoError(t, start(t, m.config(dirs[0])).Close())
	require.NoError(t, start(t, m.config(dirs...)).Close())

	empty(dirs[0])
	empty(dirs[1])
	eventually(t, "the stream to end", func() bool { return m.status().LiveChunkds == 0 })
	id := fmt.Sprintf("%016x", m.status().Nodes[0].Id)
	require.Contains(t, refusal(t, m.config(dirs...)), "dfs node remove "+id)
	require.NoError(t, m.changeNode(&pb.NodeChange{Node: id, Action: pb.NodeChange_REMOVE}))
	start(t, m.config(dirs...))
}

func TestARemovedChunkdStops(t *testing.T) {
	dir := t.TempDir()
	m := newMaster(t, 1)
	server := start(t, m.config(dir))
	for _, action := range []pb.NodeChange_Action{pb.NodeChange_DRAIN, pb.NodeChange_REMOVE} {
		require.NoError(t, m.changeNode(&pb.NodeChange{Node: m.status().Nodes[0].Address, Action: action}))
	}
	<-server.Done()
	require.ErrorContains(t, server.Err(), "was removed")
}

func TestTheStoredEpochExposesOldMetadata(t *testing.T) {
	dir := t.TempDir()
	m := newMaster(t, 1)
	require.NoError(t, start(t, m.config(dir)).Close())
	restore := m.host.Backup()
	require.NoError(t, start(t, m.config(dir)).Close())
	require.False(t, m.status().Nodes[0].DeletionsHeld)

	m.resign()
	restore()
	m.lead(time.Hour)
	start(t, m.config(dir))
	require.True(t, m.status().Nodes[0].DeletionsHeld)
}
