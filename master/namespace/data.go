package namespace

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// writable returns a file whose bytes are about to change. Extents that a
// truncate left behind must go first, or they would come back into view.
func (t *Tx) writable(ino uint64) (*pb.Inode, error) {
	n, err := t.file(ino)
	if err != nil {
		return nil, err
	}
	if n.Trimming {
		t.trim(n)
		return nil, ErrAgain
	}
	if n.Unsynced = t.Unsynced(n); len(n.Unsynced) == 0 {
		n.SyncedSize = n.Size
	}
	return n, nil
}

func (t *Tx) trim(n *pb.Inode) {
	reached, _ := t.replace(n, n.Size, endless)
	n.Trimming = reached < endless
}

// modified records a change to the bytes of n.
func (t *Tx) modified(n *pb.Inode) {
	n.DataVersion = t.NewID()
	n.Mtime = t.Now
	t.touch(n)
	t.dropCapabilities(n)
	if t.ClearsSetID {
		n.Mode &^= posix.SetID
	}
}

// SetAttr changes attributes, the size among them.
func (t *Tx) SetAttr(req *pb.SetAttr) error {
	n, err := t.Inode(req.Ino)
	if err == nil && req.Size != nil {
		err = t.truncate(n, *req.Size, req.Open)
	}
	if err != nil {
		return err
	}
	return t.setAttr(t.Caller, n, req.Change, t.Now)
}

func (t *Tx) setAttr(c *pb.Caller, n *pb.Inode, change *pb.AttrChange, now int64) error {
	if change != nil && (change.Uid != nil || change.Gid != nil) {
		t.dropCapabilities(n)
	}
	t.save(n)
	return posix.SetAttr(c, n, change, now)
}

func (t *Tx) truncate(n *pb.Inode, size uint64, open bool) error {
	err := cmp.Or(posix.CheckRegular(n), posix.CheckRange(size, 0))
	if err == nil && !open {
		err = posix.Access(t.Caller, n, posix.Write)
	}
	if err == nil {
		_, err = t.writable(n.Ino)
	}
	if err != nil {
		return err
	}
	shrinks := size < n.Size
	n.Size, n.SyncedSize = size, min(size, n.SyncedSize)
	if shrinks {
		if t.trim(n); n.Trimming {
			t.addChore(n)
		}
	}
	if n.Allocated == 0 {
		n.Unsynced = nil
	}
	if size == 0 {
		n.LostVersion = 0
	}
	t.modified(n)
	return nil
}

// Commit puts written extents in a file, and returns how many of their bytes it
// took. The caller has checked that the writer holds the lease and the blocks.
func (t *Tx) Commit(req *pb.Commit) (count uint64, err error) {
	n, err := t.writable(req.Ino)
	if err != nil {
		return 0, err
	}
	list := make([]extent.Extent, len(req.Extents))
	for i, e := range req.Extents {
		list[i] = extent.FromProto(e)
		if err := posix.CheckRange(e.GetOffset(), e.GetLength()); err != nil {
			return 0, err
		}
		if list[i].Length == 0 || i > 0 && list[i].Offset < list[i-1].End() {
			return 0, syscall.EINVAL
		}
	}

	var replacing []extent.Extent
	for rest := list; len(rest) > 0 && t.work < stepWork; {
		run := contiguous(rest)
		start, end := run[0].Offset, run[len(run)-1].End()
		reached, overwrote := t.replace(n, start, end, run...)
		if overwrote {
			replacing = append(replacing, run...)
		}
		count += reached - start
		n.Size = max(n.Size, reached)
		if rest = rest[len(run):]; reached < end {
			break
		}
	}
	if len(list) > 0 {
		if err := t.noteUnsynced(n, list, replacing); err != nil {
			return 0, err
		}
		t.modified(n)
	}
	return count, t.setAttr(&pb.Caller{Checked: true}, n, req.Change, req.Ctime)
}

// contiguous returns the extents at the start of list that leave no gap.
func contiguous(list []extent.Extent) []extent.Extent {
	i := 1
	for i < min(len(list), stepWork) && list[i].Offset == list[i-1].End() {
		i++
	}
	return list[:i]
}

// Fallocate extends a file or punches a hole, and returns how many bytes it dealt
// with. Blocks are never overwritten, so there is no space to reserve.
func (t *Tx) Fallocate(req *pb.Fallocate) (count uint64, err error) {
	n, err := t.writable(req.Ino)
	if err = cmp.Or(err, posix.CheckRange(req.Offset, req.Length)); err != nil {
		return 0, err
	}
	end := req.Offset + req.Length
	switch req.Mode {
	case 0, unix.FALLOC_FL_KEEP_SIZE:
	case unix.FALLOC_FL_ZERO_RANGE, unix.FALLOC_FL_ZERO_RANGE | unix.FALLOC_FL_KEEP_SIZE,
		unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE:
		end, _ = t.replace(n, req.Offset, end)
	default:
		return 0, syscall.EOPNOTSUPP
	}
	if req.Mode&unix.FALLOC_FL_KEEP_SIZE == 0 {
		n.Size = max(n.Size, end)
	}
	t.modified(n)
	return end - req.Offset, nil
}

// Clone makes a range of one file share the blocks of another, and returns how
// many bytes it copied.
func (t *Tx) Clone(req *pb.Clone) (count uint64, err error) {
	from, err := t.file(req.From)
	if err != nil {
		return 0, err
	}
	to, err := t.writable(req.To)
	if err != nil || req.FromOffset >= from.Size || req.Length == 0 {
		return 0, err
	}
	length := min(req.Length, from.Size-req.FromOffset)
	if err := posix.CheckRange(req.ToOffset, length); err != nil {
		return 0, err
	}
	if from == to && req.FromOffset < req.ToOffset+length && req.ToOffset < req.FromOffset+length {
		return 0, syscall.EINVAL
	}
	list, end := t.extents(from, req.FromOffset, req.FromOffset+length, stepWork)
	for i, e := range list {
		list[i] = e.Clip(req.FromOffset, end)
		list[i].Offset += req.ToOffset - req.FromOffset
	}
	reached, overwrote := t.replace(to, req.ToOffset, req.ToOffset+end-req.FromOffset, list...)
	var replacing []extent.Extent
	if overwrote {
		replacing = list
	}
	if err := t.noteUnsynced(to, list, replacing); err != nil {
		return 0, err
	}
	to.Size = max(to.Size, reached)
	t.modified(to)
	return reached - req.ToOffset, nil
}
