package bridge

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/posix"
)

// statusOf returns a line of a process's status, or nothing if it is out of sight.
func statusOf(pid uint32, label string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, line, _ := strings.Cut(string(status), "\n"+label+":")
	line, _, _ = strings.Cut(line, "\n")
	return strings.TrimSpace(line)
}

// groupsOf returns a process's supplementary groups.
func groupsOf(pid uint32) (groups []uint32) {
	for field := range strings.FieldsSeq(statusOf(pid, "Groups")) {
		if gid, err := strconv.ParseUint(field, 10, 32); err == nil {
			groups = append(groups, uint32(gid))
		}
	}
	return groups
}

// isCalling reports whether a thread is in one of the system calls, and not out of sight.
func isCalling(thread uint32, calls []int) bool {
	for began := time.Now(); time.Since(began) < replyPatience; time.Sleep(replyPoll) {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", thread))
		// The thread may not have gone to sleep yet.
		if call, _, _ := strings.Cut(string(text), " "); call != "running\n" {
			number, err := strconv.Atoi(call)
			return err == nil && slices.Contains(calls, number)
		}
	}
	return false
}

// checkClearing guards a SETATTR with nothing to set, which clears set-id bits. The kernel
// sends the same for a write and, unchecked, for anybody's chown(-1, -1).
func (b *Bridge) checkClearing(ctx context.Context, h *fuse.InHeader) error {
	a, err := b.fs.GetAttr(ctx, b.ino(h.NodeId))
	if err != nil || a.IsDir() || posix.WithoutSetID(a.Mode) == a.Mode ||
		b.openForWriting(a.Ino) && !isCalling(h.Pid, chownCalls) {
		return err
	}
	return b.checkOwner(ctx, h)
}

func (b *Bridge) openForWriting(ino uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, h := range b.handles {
		if h.file.Writable() && h.file.Ino() == ino {
			return true
		}
	}
	return false
}

// checkOwner refuses a caller who has lost the inode to a chown on another client.
// The kernel decides who may change modes, owners, times and ACLs by the owner that
// it last heard of, however long ago.
func (b *Bridge) checkOwner(ctx context.Context, h *fuse.InHeader) error {
	if h.Uid == 0 {
		return nil
	}
	a, err := b.fs.GetAttr(ctx, b.ino(h.NodeId))
	if err != nil || b.uids.of(a.UID) == h.Uid {
		return err
	}
	capabilities, _ := strconv.ParseUint(statusOf(h.Pid, "CapEff"), 16, 64) // none if unknown
	if capabilities&(1<<unix.CAP_FOWNER|1<<unix.CAP_CHOWN) == 0 {
		return syscall.EPERM
	}
	return nil
}
