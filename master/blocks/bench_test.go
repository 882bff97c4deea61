package blocks

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/master/blocks/blockstest"
	"github.com/dfs/dfs/master/kv/kvtest"
	"github.com/dfs/dfs/proto/pb"
)

// BenchmarkUnderTheMutex times what clients wait for, in a cluster of 1,000 chunkds.
func BenchmarkUnderTheMutex(b *testing.B) {
	m, err := New(blockstest.NewHost(1), Config{Syncer: &cluster{}})
	require.NoError(b, err)
	for id := range uint64(1000) {
		host := netip.AddrFrom4([4]byte{198, 18, byte(id >> 8), byte(id)})
		m.table.Put(id+1, &pb.NodeRecord{Host: host.String(), Rack: fmt.Sprint(id / 20), Stats: &pb.NodeStats{Total: 1 << 40, Free: 1 << 40}})
	}
	tx, request := &kvtest.Memory{}, &pb.AllocateBlock{Replication: 3}
	block, err := m.Allocate(tx, session, outsider, request)
	require.NoError(b, err)

	run := func(name string, op func(i uint64) error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i := uint64(1); b.Loop(); i++ {
				if err := op(i); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("allocate", func(uint64) error { _, err := m.Allocate(tx, session, outsider, request); return err })
	run("locate", func(uint64) error { _, err := m.Locate(tx, block.Id, outsider); return err })
	run("commit", func(i uint64) error {
		m.Reference(tx, block.Id, i, 512)
		return m.Admit(tx, session, block.Id, 512*i, 0)
	})
}
