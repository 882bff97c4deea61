//go:build soak

package upkeep_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/proto/pb"
)

func TestCompactionUnderKills(t *testing.T) {
	s := start(t, cluster.Config{Masters: 3, Chunkds: 4, Timeout: 10 * time.Minute})
	random := rand.New(rand.NewPCG(1, 2))
	s.put(8*mib, "db")
	for round := range 15 {
		names := numbered(string(rune('a'+round)), 30)
		s.put(100*kib, names...)
		s.scribble("db", 500)
		s.remove(names[5:]...)
		time.Sleep(time.Duration(3000+random.IntN(3000)) * time.Millisecond)
		if servers := s.Servers(); round%3 == 0 {
			s.Leader().Restart()
		} else {
			servers[random.IntN(len(servers))].Restart()
		}
		s.requireFiles()
	}
	s.awaitLean(s.liveBytes())
	s.requireFiles()
	s.AwaitStatus("all blocks have their copies", func(status *pb.ClusterStatus) bool { return status.UnderReplicatedBlocks == 0 })
	s.succeed("fsck", "--deep")
	for name := range s.files {
		s.remove(name)
	}
	s.Await("the disks are empty", func() bool { return len(s.replicas()) == 0 })
}
