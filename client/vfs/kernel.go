package vfs

import (
	"math"
	"time"

	"github.com/dfs/dfs/proto/pb"
)

const (
	// nameTimeout is how long the kernel may use a name. Names cannot be invalidated
	// without a lock that a blocked call may hold, so a recall waits this out.
	nameTimeout = 60 * time.Millisecond
	// slack allows for the kernel's clock tick, and for it starting a timeout only
	// when the caller runs again.
	slack = 40 * time.Millisecond
)

// Kernel is a cache in front of the FS.
type Kernel interface {
	// InvalidateAttrs returns once the promised attributes are out of use.
	InvalidateAttrs(ino uint64)
	// Knows reports whether the inode may still be asked about.
	Knows(ino uint64) bool
}

// SetKernel must come before any promise.
func (v *FS) SetKernel(kernel Kernel) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.kernel = kernel
}

// promisable returns an inode whose lease will last, the time, and how long.
func (v *FS) promisable(ino uint64) (n *inode, now, left time.Duration) {
	n, now = v.inodes[ino], v.session.Now()
	left = v.session.ValidUntil() - now - slack
	if n == nil || n.level < pb.Level_READ || n.releasing && n.keep < pb.Level_READ || left <= 0 {
		return nil, 0, 0
	}
	return n, now, left
}

// PromiseAttr returns how long the kernel may keep the attributes, unless
// InvalidateAttrs comes first.
func (v *FS) PromiseAttr(a *Attr) time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	n, now, left := v.promisable(a.Ino)
	if n == nil || n.revision != a.revision {
		return 0
	}
	n.attrsUntil = max(n.attrsUntil, now+left+slack)
	n.promises++
	return left
}

// PromiseListing returns a number that changes with a directory. InvalidateAttrs comes
// before another client changes it. Zero means no promise, as for more than so many entries.
func (v *FS) PromiseListing(dir, most uint64) (revision uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	n, _, _ := v.promisable(dir)
	if n == nil || n.stored.Children > most {
		return 0
	}
	n.attrsUntil = math.MaxInt64
	n.promises++
	return n.revision
}

// PromiseAttrBriefly is for replies that an invalidation might overtake. It returns
// the timeout, and the time for which InvalidateAttrs must wait if one might have.
func (v *FS) PromiseAttrBriefly(a *Attr) (timeout, wait time.Duration) {
	if timeout = min(v.PromiseAttr(a), nameTimeout); timeout == 0 {
		return 0, 0
	}
	return timeout, timeout + slack
}

// PromiseName returns how long the kernel may believe that the name leads to ino,
// or to nothing if that is zero.
func (v *FS) PromiseName(dir uint64, name string, ino uint64) time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	n, now, left := v.promisable(dir)
	if n == nil {
		return 0
	}
	if found, known := n.dir.find(name); !known || found != ino {
		return 0
	}
	left = min(left, nameTimeout)
	n.namesUntil = now + left + slack
	return left
}

// movePromises follows a rename, in which the kernel keeps a name's timeout. Whoever
// changes the new name recalls its directory and its inode, so either can stand for
// the promise. If neither is leased, the rename must wait for the time returned.
func (v *FS) movePromises(entries []*pb.Entry) (uncovered time.Duration) {
	for i, e := range entries {
		from := v.inodes[entries[len(entries)-1-i].Dir]
		if e.Ino == 0 || from == nil || from.ino == e.Dir {
			continue
		}
		heir, _, _ := v.promisable(e.Dir)
		if heir == nil {
			heir, _, _ = v.promisable(e.Ino)
		}
		if heir != nil {
			heir.namesUntil = max(heir.namesUntil, from.namesUntil)
		} else {
			uncovered = max(uncovered, from.namesUntil-v.session.Now())
		}
	}
	return uncovered
}
