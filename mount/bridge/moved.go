package bridge

import (
	"fmt"
	"hash/maphash"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/proto/pb"
)

// For a rename, the kernel looks up both names. If another client makes the same
// rename in between, both lead to one inode, and the kernel reports success without
// asking us. Two workers would then both believe that they had claimed a job.

var nameSeed = maphash.MakeSeed()

func placeOf(dir uint64, name string) uint64 { return maphash.String(nameSeed, name) ^ dir }

// sighting is a thread's latest lookup.
type sighting struct {
	thread     uint32
	ino, place uint64
}

func (b *Bridge) lastSighting(thread uint32) *sighting {
	return &b.sightings[thread%uint32(len(b.sightings))]
}

// movedUnderRename notes the result of a lookup that began at some time. It reports
// whether the thread is in a rename, and may have just found the inode under another
// name: through us, or in the kernel's cache.
func (b *Bridge) movedUnderRename(a *vfs.Attr, place uint64, thread uint32, began time.Time) bool {
	b.mu.Lock()
	last := b.lastSighting(thread)
	moved := last.thread == thread && last.ino == a.Ino && last.place != place
	*last = sighting{thread, a.Ino, place}
	n := b.nodes[a.Ino]
	if n != nil && n.place != place && n.namedUntil.After(began) {
		moved, n.place = true, place
	}
	b.mu.Unlock()
	return moved && n != nil && (a.Nlink == 1 || a.IsDir()) && isRenaming(thread)
}

// noteRenamed follows a rename that the kernel knows of.
func (b *Bridge) noteRenamed(entries []*pb.Entry, thread uint32) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*b.lastSighting(thread) = sighting{}
	for _, e := range entries {
		if n := b.nodes[e.Ino]; n != nil {
			n.place = placeOf(e.Dir, string(e.Name))
		}
	}
}

// isRenaming is false if the thread is out of sight.
func isRenaming(thread uint32) bool {
	for began := time.Now(); time.Since(began) < replyPatience; time.Sleep(replyPoll) {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", thread))
		// The thread may not have gone to sleep yet.
		if call, _, _ := strings.Cut(string(text), " "); call != "running\n" {
			number, err := strconv.Atoi(call)
			return err == nil && slices.Contains(renameCalls, number)
		}
	}
	return false
}
