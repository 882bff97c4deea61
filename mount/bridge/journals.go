package bridge

import (
	"os"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// Journals and lock files are made again and again under one name, open for reading
// too, and never read. Pages only cost them requests: the kernel splits their writes,
// and asks for security.capability after each stat.

// journals has some of the places whose last file was not read through the handle
// that made it. The bridge's mutex guards it.
type journals [64]uint64

func (j *journals) at(place uint64) *uint64 { return &j[place%uint64(len(j))] }

// isJournal reports whether a new file is likely to go unread, and can still be mapped if not.
func (b *Bridge) isJournal(place uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return *b.journals.at(place) == place && b.conn.Has(fuse.CAP_DIRECT_IO_ALLOW_MMAP)
}

// notePagedWrite counts a file as read once a write has filled a page: the kernel
// keeps that page, and serves reads of it without a request.
func (b *Bridge) notePagedWrite(h *handle, offset, length uint64) {
	if page := uint64(os.Getpagesize()); (offset+page-1)/page < (offset+length)/page {
		b.mu.Lock()
		defer b.mu.Unlock()
		h.read = true
	}
}

// learn notes how a handle was used, as it is released.
func (j *journals) learn(h *handle) {
	switch slot := j.at(h.madeAt); {
	case h.madeAt == 0 || !h.readable:
	case !h.read:
		*slot = h.madeAt
	case *slot == h.madeAt:
		*slot = 0
	}
}
