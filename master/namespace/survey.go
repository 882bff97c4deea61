package namespace

import (
	"slices"
	"syscall"

	"github.com/dfs/dfs/proto/pb"
)

// maxSeenLinks bounds a survey's memory. Beyond it, a file may count once for each name.
const maxSeenLinks = 1 << 20

// Surveys keeps, from one step of a rename to the next, the measuring of the
// directories that it would move under a quota. The zero value is ready for use.
type Surveys struct {
	list []*survey
}

// survey adds up what a tree would bring to some quotas.
type survey struct {
	top    uint64
	quotas []uint64
	gains  []usage
	stack  []*pb.Entry
	seen   map[uint64]bool
}

func (s *Surveys) of(top uint64, quotas []uint64) *survey {
	for _, old := range s.list {
		if old.top == top && slices.Equal(old.quotas, quotas) {
			return old
		}
	}
	fresh := &survey{top: top, quotas: quotas, stack: []*pb.Entry{{Dir: top}}, seen: map[uint64]bool{}}
	for _, id := range quotas {
		fresh.gains = append(fresh.gains, usage{quota: id, files: 1})
	}
	s.list = append(s.list, fresh)
	return fresh
}

// admit prepares for n to get a name in dir, before anything is changed. CheckQuotas
// sees only n itself, so what lies below it is measured here, in steps.
func (t *Tx) admit(n, dir *pb.Inode) error {
	gained := without(HandedDown(dir), n.Quotas)
	if len(gained) == 0 {
		return nil
	}
	counting := t.Counting()
	if counting {
		// A move within a quota whose count has not reached n adds nothing.
		t.excused = union(t.excused, t.quotasAbove(n))
		gained = without(gained, t.excused)
	}
	switch {
	case len(gained) == 0 || n.Children == 0 || t.Surveys == nil:
		return nil
	case counting:
		t.Recount()
		return ErrAgain
	}
	return t.measure(t.Surveys.of(n.Ino, gained))
}

// quotasAbove does not rely on the lists in inodes.
func (t *Tx) quotasAbove(n *pb.Inode) (quotas []uint64) {
	seen := map[uint64]bool{}
	for parent := range t.Parents(n) {
		for dir := range t.Upwards(parent) {
			if seen[dir.Ino] {
				break
			}
			if seen[dir.Ino] = true; dir.Quota != 0 {
				quotas = append(quotas, dir.Quota)
			}
		}
	}
	slices.Sort(quotas)
	return quotas
}

func (t *Tx) measure(s *survey) error {
	for work := 0; work < recountWork && len(s.stack) > 0; work++ {
		last := len(s.stack) - 1
		children, spent, more := t.children(s.stack[last], recountWork-work)
		if work += spent; !more {
			s.stack = s.stack[:last]
		}
		for _, ino := range children {
			if n, err := t.Peek(ino); err == nil {
				s.add(n)
			}
		}
	}
	for _, gain := range s.gains {
		if q := t.Quota(gain.quota); q != nil && gain.exceeds(q) {
			return syscall.EDQUOT
		}
	}
	if len(s.stack) > 0 {
		return ErrAgain
	}
	return nil
}

func (s *survey) add(n *pb.Inode) {
	switch {
	case n.Children > 0:
		s.stack = append(s.stack, &pb.Entry{Dir: n.Ino})
	case s.seen[n.Ino]:
		return
	case len(n.OtherParents) > 0 || n.SpilledParents > 0:
		if len(s.seen) < maxSeenLinks {
			s.seen[n.Ino] = true
		}
	}
	for i, id := range s.quotas {
		if !slices.Contains(n.Quotas, id) {
			s.gains[i].bytes += int64(Weight(n))
			s.gains[i].files++
		}
	}
}

// recountAtOnce makes the counts right in the very transaction that moves a small
// directory, provided that its recount is the only one.
func (t *Tx) recountAtOnce() {
	if t.pushed > 0 && t.number(recountsKey) == t.pushed {
		t.Recount()
	}
}
