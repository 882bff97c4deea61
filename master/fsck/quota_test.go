package fsck

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// newQuotaSample has a quota on /dir, and enough links to the file that some are spilled.
func newQuotaSample(t *testing.T) (s *sample, quota uint64) {
	s = newSample(t)
	s.do(func(ns *namespace.Tx) {
		for name := range byte(12) {
			require.NoError(t, ns.Link(&pb.Link{Ino: s.file, Dir: s.dir, Name: []byte{'a' + name}}, false))
		}
	})
	s.do(func(ns *namespace.Tx) {
		dir, err := ns.Inode(s.dir)
		require.NoError(t, err)
		require.NoError(t, ns.SetQuota(dir, &pb.QuotaChange{}))
		quota = dir.Quota
	})
	require.Empty(t, s.check(func() {}), "an unfinished count is no damage")
	s.do(func(ns *namespace.Tx) { require.True(t, ns.Recount()) })
	require.Empty(t, s.check(func() {}))
	return s, quota
}

func TestDamageToQuotasAndAncestryIsFound(t *testing.T) {
	editFile := func(edit func(*pb.Inode)) func(*sample, *namespace.Tx, uint64) {
		return func(s *sample, ns *namespace.Tx, _ uint64) { editInode(ns.KV, s.file, edit) }
	}
	for want, damage := range map[string]func(*sample, *namespace.Tx, uint64){
		"does not list the quotas": editFile(func(n *pb.Inode) { n.Quotas = nil }),
		"do not count its bytes":   editFile(func(n *pb.Inode) { n.ChargedBytes-- }),
		"/dir/file: it does not record this directory": editFile(func(n *pb.Inode) {
			n.Parent, n.OtherParents, n.SpilledParents = 1, nil, 0
		}),
		"records parents for 8": func(s *sample, ns *namespace.Tx, _ uint64) { ns.KV.Delete(kv.Parents.Key(s.file, s.dir)) },
		"quota has no record":   func(_ *sample, ns *namespace.Tx, id uint64) { ns.KV.Delete(kv.Quotas.Key(id)) },
		"/dir: its quota counts 522 bytes in 2 files, and there are 522 in 1": func(_ *sample, ns *namespace.Tx, id uint64) {
			q := ns.Quota(id)
			q.Files++
			kv.Store(ns.KV, kv.Quotas.Key(id), q)
		},
	} {
		s, quota := newQuotaSample(t)
		s.do(func(ns *namespace.Tx) { damage(s, ns, quota) })
		require.Contains(t, s.check(func() {}), want)
	}
}
