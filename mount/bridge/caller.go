package bridge

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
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
