package report

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/proto/pb"
)

func healthy() *pb.Overview {
	o := &pb.Overview{Status: &pb.ClusterStatus{Leader: "m1", TotalBytes: 1000, FreeBytes: 500}}
	for i := range 5 {
		o.Status.Nodes = append(o.Status.Nodes, &pb.NodeStatus{Address: fmt.Sprint("c", i+1)})
	}
	for i := range 3 {
		o.Masters = append(o.Masters, &pb.MasterStatus{Address: fmt.Sprint("m", i+1), Reachable: true})
	}
	return o
}

func TestAdvice(t *testing.T) {
	require.Empty(t, Advise(healthy()))
	type overview = *pb.Overview
	for _, c := range []struct {
		spoil           func(overview)
		health          Severity
		problem, advice string
	}{
		{func(o overview) { o.Status.MissingBlocks, o.Status.UnderReplicatedBlocks = 1, 9 }, Critical, "1 block has no whole copy", "dfs fsck"},
		{func(o overview) { o.Status.UnderReplicatedBlocks = 9 }, Warning, "9 blocks have too few", "by itself"},
		{func(o overview) {
			o.Status.UnderReplicatedBlocks, o.Repair = 9, &pb.Repair{LeftNanos: int64(90 * time.Second)}
		}, Warning, "too few", "1m30s"},
		{func(o overview) { o.Status.UnderReplicatedBlocks, o.Status.Nodes = 9, o.Status.Nodes[:2] }, Warning, "too few", "dfs setrep"},
		{func(o overview) { o.Status = &pb.ClusterStatus{} }, Critical, "no chunkd", "dfs chunkd"},
		{func(o overview) { o.Status.Nodes = o.Status.Nodes[:1] }, Warning, "only one chunkd", "dfs chunkd"},
		{func(o overview) { o.Status.FreeBytes = 90 }, Warning, "91% full", "dfs du"},
		{func(o overview) { o.Status.FreeBytes, o.Status.UnderReplicatedBlocks = 10, 1 }, Critical, "99% full", "dfs du"},
		{func(o overview) { o.MasterFull = true }, Critical, "master's disk", "--dir"},
		{func(o overview) { o.Masters[1].Reachable = false }, Warning, "m2: unreachable, and the loss of another", "dfs master remove"},
		{func(o overview) { o.Masters[1].Learner = true }, Healthy, "m2: catching up", "votes"},
		{func(o overview) { o.Masters = o.Masters[:2] }, Healthy, "two masters", "--join"},
		{func(o overview) { o.Status.Nodes[0].Health = pb.NodeStatus_DEAD }, Warning, "chunkd c1: dead", "dfs node remove"},
		{func(o overview) { o.Status.Nodes[0].Health = pb.NodeStatus_SILENT }, Warning, "c1: silent", "dfs node maintain"},
		{func(o overview) {
			o.Status.Nodes[0].Health, o.Status.Nodes[0].Mode = pb.NodeStatus_SILENT, pb.NodeMode_MAINTENANCE
		}, Healthy, "in maintenance", "dfs node resume"},
		{func(o overview) { o.Status.Nodes[0].DeletionsHeld = true }, Warning, "old metadata", "dfs node resume"},
		{func(o overview) { o.Status.Nodes[0].Drained = true }, Healthy, "c1: drained", "dfs node remove"},
		{func(o overview) {
			for _, n := range o.Status.Nodes {
				n.FailedDisks = 1
			}
		}, Warning, "chunkds c1, c2, c3 and 2 more: a disk", "--dir"},
		{func(o overview) {
			o.Clients = []*pb.ClientStatus{{Name: "a\x1b[2J", State: pb.ClientStatus_LAPSED}}
		}, Healthy, `client a\x1b[2J: silent`, "dfs clients evict"},
	} {
		o := healthy()
		c.spoil(o)
		cluster := NewCluster(o)
		require.Equal(t, c.health, cluster.Health, c.problem)
		require.Contains(t, cluster.Findings[0].Problem, c.problem)
		require.Contains(t, cluster.Findings[0].Advice, c.advice)
	}
}
