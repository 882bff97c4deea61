package upkeep_test

import (
	"os"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/proto/pb"
)

func TestASilentChunkdIsRepairedAroundAndTidiedUpAtItsNextAddress(t *testing.T) {
	s := startWithSpare(t)
	s.putApart("deleted", "kept", "rotting")
	i := slices.IndexFunc(s.Chunkds, func(p *cluster.Process) bool { return len(p.Replicas()) == 3 })
	victim, deleted := s.Chunkds[i], s.files["deleted"]
	victim.Freeze()
	s.Await("it is missed", func() bool { return s.node(victim).Health != pb.NodeStatus_LIVE })
	s.putApart("new")
	require.NotContains(t, s.locations("new")[0].Addresses, victim.Addr)
	s.awaitHealth()
	s.remove("deleted")
	s.AwaitStatus("the deleted block is given up", func(status *pb.ClusterStatus) bool { return status.Blocks == 3 })

	// Nobody knows of the rot when one of four copies is chosen to go.
	s.Chunkds[(i+1)%4].Rot(s.files["rotting"][:64])
	victim.Kill()
	victim.Addr = s.FreeAddr()
	victim.Args = append(victim.Args, "--listen", victim.Addr)
	s.StartServers()
	s.awaitThreeCopies()
	require.False(t, victim.Holds(deleted[:64]))
	require.Len(t, s.holders("rotting"), 3)
	require.Len(t, s.Status().Nodes, 4)
	s.awaitHealth()
}

func TestAPausedMasterDeclaresNobodyDead(t *testing.T) {
	s := startWithSpare(t)
	s.putApart("a", "b", "c")
	before := s.closedReplicas()
	s.Masters[0].Freeze()
	time.Sleep(sized(7*time.Second, 90*time.Second))
	s.Masters[0].Thaw()
	s.StartServers()
	s.awaitHealth()
	require.NotContains(t, s.Masters[0].Log(), "is dead")
	require.Equal(t, before, s.replicas())
}

func TestANewRackGetsACopyOfEverything(t *testing.T) {
	s := prepare(t, cluster.Config{})
	addArgs(s.Chunkds, "--rack", "old")
	s.StartServers()
	s.putApart("a", "b")
	added := s.AddChunkd()
	added.Args = append(added.Args, "--rack", "new")
	s.StartServers()
	s.Await("the new rack has both", func() bool { return len(added.Replicas()) == 2 })
	s.awaitThreeCopies()
	require.Len(t, added.Replicas(), 2)
	s.awaitHealth()
}

func TestAChunkdCarriesOnWithoutAFailedDisk(t *testing.T) {
	probe.NeedRoot(t)
	s := prepare(t, cluster.Config{})
	disk, chunkd := s.NewDisk("second"), s.Chunkds[0]
	chunkd.Args = append(chunkd.Args, "--dir", disk.Dir+"/dfs")
	s.StartServers()
	s.putApart("a", "b")
	require.Len(t, chunkd.Replicas(), 1, "the other is on the second disk")
	disk.Fail()
	s.putApart("c", "d")
	s.Await("the failure is known", func() bool { return s.node(chunkd).FailedDisks == 1 })
	s.awaitThreeCopies()
	s.awaitHealth()
}

// rotUnderTheCache flips a file's first byte on the disk, behind the kernel's back.
func rotUnderTheCache(t *testing.T, disk *cluster.Disk, name string) {
	const fibmap = 1
	disk.Sync()
	cached, block := probe.Get(t, name), int32(0)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, probe.Open(t, name, os.O_RDONLY).Fd(), fibmap, uintptr(unsafe.Pointer(&block)))
	require.Zero(t, errno)
	probe.WriteAt(t, probe.Open(t, disk.Dir+".img", os.O_WRONLY), []byte{^cached[0]}, int(block)*int(probe.Stat(t, name).Blksize))
}

func TestTheScrubberFindsRotThatNobodyReads(t *testing.T) {
	probe.NeedRoot(t)
	s := prepare(t, cluster.Config{})
	disk := s.NewDisk("disk", s.Chunkds[0])
	addArgs(s.Chunkds, "--scrub-period", "1s")
	s.StartServers()
	s.putApart("f")

	name := s.closedReplicas()[0]
	rotten := probe.Stat(t, name).Ino
	rotUnderTheCache(t, disk, name)
	s.Await("the replica is replaced", func() bool {
		var now unix.Stat_t
		replicas := s.Chunkds[0].Replicas()
		return len(replicas) == 1 && unix.Stat(replicas[0], &now) == nil && now.Ino != rotten
	})
	s.awaitHealth()

	for i, chunkd := range s.Chunkds {
		chunkd.Freeze()
		chunkd.Rot(s.files["f"][i*100*kib:][:64])
	}
	for _, chunkd := range s.Chunkds {
		chunkd.Thaw()
	}
	s.Await("all three are rebuilt", func() bool { return len(s.fsck("--deep")) == 0 })
	s.requireFiles()
}

// addAndKillMidCopy adds a chunkd, and kills it while it fetches its first block.
func (s *site) addAndKillMidCopy(target *cluster.Process, cause func()) {
	target.Args = append(target.Args, "--background-rate", "1MiB")
	s.StartServers()
	cause()
	s.awaitCopying(target)
	target.Kill()
	target.Args = append(target.Args, "--background-rate", "100MiB")
	s.requireFiles()
}

func TestADrainWhoseTargetIsKilledIsDoneOnlyWhenItIs(t *testing.T) {
	s := start(t, cluster.Config{})
	s.put(3*mib, "a", "b", "c")
	leaving := s.Chunkds[0]
	s.addAndKillMidCopy(s.AddChunkd(), func() { s.succeed("node", "drain", leaving.Addr) })
	require.False(t, s.node(leaving).Drained)
	s.refuse("drain it first", "node", "remove", leaving.Addr)

	s.StartServers()
	s.Await("it is drained", func() bool { return s.node(leaving).Drained })
	leaving.Kill()
	s.succeed("fsck", "--deep")
	s.requireFiles()
}

func TestRebalancingSurvivesAKillAndComesToRest(t *testing.T) {
	s := prepare(t, cluster.Config{})
	s.limitDisks(32*mib, s.Chunkds...)
	s.StartServers()
	s.putApart(numbered("f", 12)...)
	added := s.AddChunkd()
	s.limitDisks(32*mib, added)
	s.addAndKillMidCopy(added, func() {})
	s.StartServers()

	const twoRounds = 5 * time.Second
	var last []string
	var changed time.Time
	s.Await("the disks are even, and nothing moves", func() bool {
		if now := s.replicas(); !slices.Equal(now, last) {
			last, changed = now, time.Now()
		}
		even := !slices.ContainsFunc(s.Chunkds, func(p *cluster.Process) bool { return len(p.Replicas()) > len(added.Replicas())+3 })
		return even && len(last) == 3*len(s.files) && time.Since(changed) > twoRounds
	})
	s.awaitHealth()
}
