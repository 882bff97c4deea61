// Package local reads replicas that are on the client's own host straight from the
// page cache, which saves the trip to the chunkd and a copy.
//
// It never waits: what is not in memory, or not intact, is left to the ordinary
// read, which can fail over and reports bad replicas.
package local

import (
	"os"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/quick"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
)

const (
	maxFiles = 512
	// holdTime is short because an open file keeps its space, and its disk mounted.
	holdTime = 2 * time.Second
	// minWindow leaves room for a replica that is still growing.
	minWindow = 128 << 20
	// minPage is the smallest page size of any platform.
	minPage = 4 << 10
)

// Replicas is the open files, by block. The zero value is ready for use.
type Replicas struct {
	mu sync.RWMutex
	// files has nil for a block that is being opened.
	files map[uint64]*file
	// remote has the nodes whose files are out of reach.
	remote map[uint64]bool
	expiry *time.Timer
}

type file struct {
	*os.File
	// window maps the file without access, only to ask which pages are cached.
	window []byte
}

// Read reports whether it filled a range from link.Range.Cut with verified bytes.
func (r *Replicas) Read(into link.Range) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	f := r.files[into.Block]
	return f != nil && into.FillFrom(f.readCached)
}

// readCached asks first, since even a read that does not wait for the disk sends
// it requests, and that blocks if the disk hangs.
func (f *file) readCached(records []byte, offset int64) bool {
	page := int64(os.Getpagesize())
	from, to := offset/page*page, offset+int64(len(records))
	if to > int64(len(f.window)) {
		return false
	}
	var room [packet.BatchRecords*packet.RecordSize/minPage + 2]byte
	resident := room[:(to-from+page-1)/page]
	_, _, errno := unix.RawSyscall(unix.SYS_MINCORE,
		uintptr(unsafe.Pointer(&f.window[from])), uintptr(to-from), uintptr(unsafe.Pointer(&resident[0])))
	return errno == 0 && !slices.Contains(resident, 0) && quick.ReadCached(f.File, records, offset) == len(records)
}

// Wants reports whether a node's replica is worth opening.
func (r *Replicas) Wants(node, block uint64) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.wants(node, block)
}

func (r *Replicas) wants(node, block uint64) bool {
	_, known := r.files[block]
	return !known && !r.remote[node] && len(r.files) < maxFiles
}

// Open makes a replica readable for a while, if find gives a path that this
// process may read. Otherwise the node is not wanted for that while.
func (r *Replicas) Open(node, block uint64, find func() string) {
	if !r.reserve(node, block) {
		return
	}
	f := open(find())
	r.mu.Lock()
	defer r.mu.Unlock()
	other, reserved := r.files[block]
	switch {
	case !reserved || other != nil: // it took so long that all has expired
		f.close()
	case f == nil:
		delete(r.files, block)
		r.remote[node] = true
	default:
		r.files[block] = f
	}
}

func (r *Replicas) reserve(node, block uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.wants(node, block) {
		return false
	}
	if r.files == nil {
		r.files, r.remote, r.expiry = map[uint64]*file{}, map[uint64]bool{}, time.AfterFunc(holdTime, r.CloseAll)
	}
	r.files[block] = nil
	return true
}

func open(path string) *file {
	opened, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil
	}
	if info, err := opened.Stat(); err == nil && info.Mode().IsRegular() {
		if window, err := unix.Mmap(int(opened.Fd()), 0, max(int(info.Size()), minWindow), unix.PROT_NONE, unix.MAP_SHARED); err == nil {
			return &file{opened, window}
		}
	}
	_ = opened.Close() // it was only read
	return nil
}

func (f *file) close() {
	if f != nil {
		_ = unix.Munmap(f.window) // fails only for what is not a mapping
		_ = f.Close()             // it was only read
	}
}

// CloseAll forgets all files and nodes.
func (r *Replicas) CloseAll() {
	r.mu.Lock()
	files := r.files
	if r.expiry != nil {
		r.expiry.Stop()
	}
	r.files, r.remote, r.expiry = nil, nil, nil
	r.mu.Unlock()
	for _, f := range files {
		f.close() // which frees a deleted file, and so may be slow
	}
}
