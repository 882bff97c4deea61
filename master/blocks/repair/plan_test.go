package repair

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/blocks/placement"
	"github.com/dfs/dfs/proto/pb"
)

const length = 1024

// anyState returns a sealed block in a cluster of six, both in a random state.
func anyState(random *rand.Rand) (b *pb.BlockRecord, table *nodes.Table, targets []placement.Node) {
	rarely := func() bool { return random.IntN(8) == 0 }
	b = &pb.BlockRecord{Replication: 1 + random.Uint32N(3), Sealed: true, Length: length, Committed: length, Synced: length, Used: 1}
	table = nodes.NewTable(nil, nodes.Config{SilentAfter: time.Second, DeadAfter: time.Minute})
	for id := range uint64(6) {
		host := random.IntN(4)
		record := &pb.NodeRecord{Host: fmt.Sprint("192.0.2.", host), Rack: fmt.Sprint(host / 2), Dead: rarely()}
		if rarely() {
			record.Mode = pb.NodeMode_DRAINING
		}
		table.Put(id, record)
		table.Heard(id, &pb.NodeStats{Total: 1 << 30, Free: 1<<29 + random.Uint64N(1<<29)})
		if rarely() {
			table.Disconnected(id)
		}
		if n := table.Get(id); n.Live() && n.InService() {
			targets = append(targets, n.Node)
		}
		if random.IntN(2) == 0 {
			r := &pb.ReplicaRecord{Node: id, Length: length, Synced: length, Settled: !rarely(), Corrupt: rarely()}
			if rarely() {
				r.Length, r.Synced = length/2, length/2
			}
			b.Replicas = append(b.Replicas, r)
		}
	}
	return b, table, targets
}

func apply(b *pb.BlockRecord, step Step) {
	for _, r := range b.Replicas {
		r.Settled = r.Settled || slices.Contains(step.Fence, r.Node)
	}
	b.Replicas = slices.DeleteFunc(b.Replicas, func(r *pb.ReplicaRecord) bool {
		return slices.Contains(step.Trim, r.Node) || slices.Contains(step.Copy, r.Node)
	})
	for _, node := range step.Copy {
		b.Replicas = append(b.Replicas, &pb.ReplicaRecord{Node: node, Length: length, Synced: length, Settled: true})
	}
}

func TestRepairEndsAndNeverCostsANeededCopy(t *testing.T) {
	random, healed := rand.New(rand.NewPCG(1, 1)), 0
	for range 3000 {
		b, table, targets := anyState(random)
		for steps := 0; ; steps++ {
			before, health := count(b, table).copies, Assess(b, table)
			step := Plan(b, table, targets, random)
			if len(step.Fence)+len(step.Copy)+len(step.Trim) == 0 {
				if steps > 0 && health == pb.BlockRecord_HEALTHY {
					healed++
				}
				break
			}
			require.NotEqual(t, pb.BlockRecord_HEALTHY, health)
			require.Less(t, steps, 10, "%v", b)
			apply(b, step)
			require.GreaterOrEqual(t, count(b, table).copies, min(before, int(b.Replication)))
			if len(step.Trim) > 0 {
				require.True(t, Dependable(b, table, step.Keep))
			}
		}
	}
	require.Greater(t, healed, 1000)
}
