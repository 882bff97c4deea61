package vfs

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/dfs/dfs/proto/pb"
)

// NoLimit is the limit of a quota that has none.
const NoLimit = math.MaxUint64

// Quota returns the quota of a directory, or nil if it has none of its own. The
// usage includes what this client has buffered.
func (v *FS) Quota(ctx context.Context, dir uint64) (*pb.Quota, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, n := range slices.Collect(maps.Keys(v.dirty)) {
		_ = v.flush(ctx, n, false) // open files report the failure
	}
	reply, err := v.do(ctx, call{request: &pb.Request{Op: &pb.Request_StatFs{StatFs: &pb.StatFS{Dir: dir, Exact: true}}}})
	for _, q := range reply.GetQuotas() {
		if q.Dir == dir {
			return q, nil
		}
	}
	return nil, err
}

// within narrows the space to the quotas that leave the least room.
func (s Space) within(quotas []*pb.Quota) Space {
	bytes, files := uint64(NoLimit), uint64(NoLimit)
	for _, q := range quotas {
		if room := q.MaxBytes - min(q.Bytes, q.MaxBytes); q.MaxBytes != NoLimit && room < bytes {
			bytes, s.Total, s.Used, s.Free = room, q.MaxBytes, q.MaxBytes-room, min(s.Free, room)
		}
		if room := q.MaxFiles - min(q.Files, q.MaxFiles); q.MaxFiles != NoLimit && room < files {
			files, s.Files, s.FreeFiles = room, q.MaxFiles, room
		}
	}
	return s
}
