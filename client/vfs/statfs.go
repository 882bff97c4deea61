package vfs

import (
	"context"
	"time"

	"github.com/dfs/dfs/proto/pb"
)

// statFSTimeout is how long StatFS waits before it repeats its last answer.
const statFSTimeout = time.Second

// Space is the room for files, at the replication of the root and within its quotas.
type Space struct {
	// Used and Free fall short of Total if the cluster has less room than a quota.
	Total, Used, Free uint64
	// Files and FreeFiles are zero unless a quota limits the number of files.
	Files, FreeFiles uint64
}

type usage struct {
	last   *pb.Reply
	asking bool
	known  signal
}

// StatFS returns the size of the filesystem. It answers even with the master
// away, so that df does not hang. Only the first call, which Connect makes, waits.
func (v *FS) StatFS(ctx context.Context) (Space, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	u := &v.usage
	if !u.asking {
		u.asking = true
		v.spawn(func() {
			reply, err := v.do(v.ctx, call{request: &pb.Request{Op: &pb.Request_StatFs{StatFs: &pb.StatFS{Dir: v.root.Ino}}}})
			if u.asking = false; err == nil {
				u.last = reply
			}
			u.known.broadcast()
		})
	}
	patience := ctx
	if u.last != nil {
		var cancel context.CancelFunc
		patience, cancel = context.WithTimeout(ctx, statFSTimeout)
		defer cancel()
	}
	if err := v.await(patience, u.known.wait()); err != nil && (ctx.Err() != nil || v.closed) {
		return Space{}, err
	}
	copies := uint64(v.root.Replication)
	total, free := u.last.GetUsage().GetTotal()/copies, u.last.GetUsage().GetFree()/copies
	return Space{Total: total, Used: total - min(free, total), Free: free}.within(u.last.GetQuotas()), nil
}
