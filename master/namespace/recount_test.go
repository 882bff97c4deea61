package namespace

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/replica/writeset"
	"github.com/dfs/dfs/proto/pb"
)

// meter counts the bytes that a transaction sets.
type meter struct {
	kv.Txn
	bytes int
}

func (m *meter) Set(key, value []byte) {
	m.bytes += len(key) + len(value)
	m.Txn.Set(key, value)
}

func TestARecountOfLargeInodesFitsWriteSets(t *testing.T) {
	f, acl := newFixture(t), make([]byte, posix.MaxACL)
	for i := range recountWork {
		ino := f.mustMake(posix.RootIno, fmt.Sprint(i), syscall.S_IFDIR)
		n := f.inode(ino)
		n.AccessAcl, n.DefaultAcl = acl, acl
		kv.Store(f.store, kv.Inodes.Key(ino), n)
	}
	f.setQuota(posix.RootIno, &pb.QuotaChange{})
	for done := false; !done; {
		m := &meter{Txn: f.store}
		tx := &Tx{KV: m}
		done = tx.Recount()
		tx.Finish()
		require.Less(t, m.bytes, writeset.MaxBytes/2, "a snapshot may save each inode too")
	}
	require.Equal(t, [2]uint64{0, recountWork}, f.usageOf(posix.RootIno))
}
