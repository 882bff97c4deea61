package namespace

import (
	"math"
	"slices"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// An inode lists the quotas above it, and what they count for it. Two things hold
// after every transaction:
//
//   - A quota's usage is the sum over the inodes that list it.
//   - An inode lists exactly the quotas that its parents hand down, unless one of
//     them waits for a recount.
//
// So a write walks no tree, and a file with many names counts once in each quota.

// NoLimit is the limit that is never reached.
const NoLimit = math.MaxUint64

// usage is a change to what a quota counts.
type usage struct {
	quota        uint64
	bytes, files int64
}

// HandedDown lists the quotas that the entries of dir are under. Lists of quotas
// are shared, so they are replaced and never changed.
func HandedDown(dir *pb.Inode) []uint64 {
	if dir.Quota == 0 {
		return dir.Quotas
	}
	return union(dir.Quotas, []uint64{dir.Quota})
}

func union(a, b []uint64) []uint64 {
	if len(b) == 0 {
		return a
	}
	if len(a) == 0 || slices.Equal(a, b) {
		return b
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func without(a, b []uint64) (rest []uint64) {
	for _, id := range a {
		if _, found := slices.BinarySearch(b, id); !found {
			rest = append(rest, id)
		}
	}
	return rest
}

// Weight is the bytes that quotas count for n. Extents that a truncate left behind are free.
func Weight(n *pb.Inode) uint64 { return min(n.Allocated, n.Size) }

// charge replaces what quotas count for n.
func (t *Tx) charge(n *pb.Inode, quotas []uint64, charged bool) {
	if n.Charged {
		t.note(n.Quotas, -int64(n.ChargedBytes), -1)
	}
	n.Quotas, n.Charged, n.ChargedBytes = quotas, false, 0
	if len(quotas) > 0 {
		n.Charged, n.ChargedBytes = charged, Weight(n)
	}
	if n.Charged {
		t.note(quotas, int64(n.ChargedBytes), 1)
	}
}

func (t *Tx) note(quotas []uint64, bytes, files int64) {
	for _, id := range quotas {
		i := slices.IndexFunc(t.usages, func(u usage) bool { return u.quota == id })
		if i < 0 {
			i, t.usages = len(t.usages), append(t.usages, usage{quota: id})
		}
		t.usages[i].bytes += bytes
		t.usages[i].files += files
	}
}

// rehome charges n to the quotas of its parents, given those that one of them hands down.
func (t *Tx) rehome(n *pb.Inode, sure []uint64) {
	t.relabel(n, union(sure, t.stillAbove(n, without(n.Quotas, sure))))
}

// stillAbove returns those of the quotas that some parent of n hands down.
func (t *Tx) stillAbove(n *pb.Inode, quotas []uint64) []uint64 {
	if len(quotas) == 0 {
		return nil
	}
	gone := quotas
	for parent := range t.Parents(n) {
		if dir, err := t.current(parent); err == nil {
			gone = without(gone, HandedDown(dir))
		}
		if t.work++; len(gone) == 0 {
			break
		}
	}
	return without(quotas, gone)
}

// relabel puts an inode with a name under these quotas. What lies below it follows later.
func (t *Tx) relabel(n *pb.Inode, quotas []uint64) {
	if n.Children > 0 && !slices.Equal(n.Quotas, quotas) {
		t.pushRecount(n.Ino)
	}
	t.charge(n, quotas, true)
}

// discharge follows the loss of a name. With its last one an inode is free at once,
// although it lingers; it counts again if it grows or stays open.
func (t *Tx) discharge(n *pb.Inode) {
	if n.Nlink > 0 {
		t.relabel(n, t.stillAbove(n, n.Quotas))
		return
	}
	t.charge(n, n.Quotas, false)
	t.dropQuota(n)
}

// ChargeUnnamed says whether quotas are to count an inode without names, and reports
// whether it is one that lies under any.
func (t *Tx) ChargeUnnamed(ino uint64, charged bool) bool {
	n, err := t.Peek(ino)
	if err != nil || n.Nlink > 0 || len(n.Quotas) == 0 {
		return false
	}
	if n.Charged != charged {
		t.charge(n, n.Quotas, charged)
		kv.Store(t.KV, kv.Inodes.Key(ino), n)
	}
	return true
}

// CheckQuotas refuses an operation that adds to a quota more than it has room for.
// It comes between the operation and Finish.
func (t *Tx) CheckQuotas() error {
	if t.settleQuotas() {
		return syscall.EDQUOT
	}
	return nil
}

// settleQuotas stores the changes in usage, and reports whether one went over a limit.
func (t *Tx) settleQuotas() (exceeded bool) {
	for _, use := range t.Used {
		if n := use.Inode; use.Changed && len(n.Quotas) > 0 && Weight(n) != n.ChargedBytes {
			t.charge(n, n.Quotas, n.Charged || Weight(n) > n.ChargedBytes)
		}
	}
	for _, u := range t.usages {
		if u.bytes == 0 && u.files == 0 {
			continue
		}
		if q := t.Quota(u.quota); q != nil {
			exceeded = exceeded || u.exceeds(q) && !slices.Contains(t.excused, u.quota)
			q.Bytes, q.Files, q.Changes = q.Bytes+uint64(u.bytes), q.Files+uint64(u.files), q.Changes+1
			kv.Store(t.KV, kv.Quotas.Key(u.quota), q)
		}
	}
	t.usages = nil
	return exceeded
}

func (u usage) exceeds(q *pb.Quota) bool {
	return u.bytes > 0 && q.Bytes+uint64(u.bytes) > q.MaxBytes || u.files > 0 && q.Files+uint64(u.files) > q.MaxFiles
}

// Quota returns nil for one that was cleared. Its id is never used again.
func (t *Tx) Quota(id uint64) *pb.Quota {
	if q := new(pb.Quota); kv.Load(t.KV, kv.Quotas.Key(id), q) {
		return q
	}
	return nil
}

// QuotasOver returns the quotas on a directory and above it.
func (t *Tx) QuotasOver(dir *pb.Inode) (list []*pb.Quota) {
	for _, id := range HandedDown(dir) {
		if q := t.Quota(id); q != nil {
			list = append(list, q)
		}
	}
	return list
}

// SetQuota makes, changes or clears the quota of a directory. A new one is counted
// by Recount. Nothing that a client caches changes, so leases do not matter.
func (t *Tx) SetQuota(dir *pb.Inode, change *pb.QuotaChange) error {
	if !posix.IsDir(dir) {
		return syscall.ENOTDIR
	}
	before := dir.Quota
	if change.Clear {
		t.dropQuota(dir)
	} else {
		t.storeLimits(dir, change)
	}
	if dir.Quota != before {
		t.save(dir)
		t.pushRecount(dir.Ino)
	}
	return nil
}

func (t *Tx) storeLimits(dir *pb.Inode, change *pb.QuotaChange) {
	q := t.Quota(dir.Quota)
	if q == nil {
		dir.Quota, q = t.NewID(), &pb.Quota{Dir: dir.Ino, MaxBytes: NoLimit, MaxFiles: NoLimit}
	}
	if change.MaxBytes != nil {
		q.MaxBytes = *change.MaxBytes
	}
	if change.MaxFiles != nil {
		q.MaxFiles = *change.MaxFiles
	}
	kv.Store(t.KV, kv.Quotas.Key(dir.Quota), q)
}

func (t *Tx) dropQuota(dir *pb.Inode) {
	if dir.Quota != 0 {
		t.KV.Delete(kv.Quotas.Key(dir.Quota))
		dir.Quota = 0
	}
}
