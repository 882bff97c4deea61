// Package vfs is the filesystem as one client sees it, addressed by inode number.
// It caches what its leases cover, buffers writes, and gives both up when the
// master recalls them. The mount and the Go library are thin layers on top.
//
// One mutex guards all state, and nothing waits while holding it. Replies and
// recalls are applied in the master's order. Work that needs a current view of an
// inode runs either at once, under a lease, or at the instant at which the reply
// is applied; so no recall can come between a grant and its use.
//
// A call uses its context's Done method only when it is about to block.
package vfs

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/client/blockio"
	"github.com/dfs/dfs/client/session"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/proto/pb"
)

// The bounds of Config.Memory.
const (
	DefaultMemory = 256 << 20
	MinMemory     = 8 << 20
)

// Config describes a client.
type Config struct {
	Masters []string
	Key     *trust.Key
	// Root is the directory that Root returns; by default the top one.
	Root string
	// Name identifies the client to administrators; by default host and process id.
	Name string
	// Memory bounds the buffers for writes and read-ahead together.
	Memory int64
	// NoShortCircuit reads even the replicas on this host through their chunkds.
	NoShortCircuit bool
	Log            logrus.FieldLogger
}

// FS is a session with a cluster. It is safe for concurrent use.
type FS struct {
	log          logrus.FieldLogger
	session      *session.Session
	blocks       *blockio.IO
	root         Attr
	restrictions restrictions
	ctx          context.Context
	stop         context.CancelFunc
	background   sync.WaitGroup
	// chores wakes the housekeeper before its time.
	chores wake.Signal
	meters meters

	mu     sync.Mutex
	kernel Kernel
	inodes map[uint64]*inode
	// recent is the head of a ring of all inodes, most recently used first.
	recent inode
	// names and extents count what the inodes have cached.
	names, extents int
	dirty          map[*inode]struct{}
	// unlinked has the leased inodes that may have no links left.
	unlinked []*inode
	shared   map[uint32]*blockio.Writer
	tails    *simplelru.LRU[uint64, *tail]
	memory   memory
	// segments has the read-ahead buffers, oldest first.
	segments list.List
	usage    usage
	changes  recentChanges
	// listings and recalls follow this client's walks, and those of others.
	listings, recalls streak
	// revision numbers the changes to cached inodes, and the pieces.
	revision uint64
	closed   bool
}

// Connect opens a session. ctx bounds only the connecting.
func Connect(ctx context.Context, config Config) (*FS, error) {
	config.Memory = cmp.Or(config.Memory, DefaultMemory)
	if config.Memory < MinMemory {
		return nil, fmt.Errorf("the memory budget must be at least %d MiB", MinMemory>>20)
	}
	if config.Name == "" {
		host, _ := os.Hostname()
		config.Name = fmt.Sprintf("%s[%d]", host, os.Getpid())
	}
	v := &FS{
		log: config.Log, chores: wake.NewSignal(), memory: memory{limit: int(config.Memory)},
		restrictions: restrictionsOf(config.Key.Credential()),
		inodes:       map[uint64]*inode{}, dirty: map[*inode]struct{}{}, shared: map[uint32]*blockio.Writer{},
	}
	v.recent.newer, v.recent.older = &v.recent, &v.recent
	v.tails, _ = simplelru.NewLRU[uint64, *tail](maxTails, nil) // fails only for a size of zero
	v.session = session.New(session.Config{
		Masters: config.Masters, Key: config.Key, Name: strings.ToValidUTF8(config.Name, "?"), Log: config.Log, Witness: holder{v},
	}, holder{v})
	v.blocks = blockio.New(blockio.Config{Master: blockMaster{v}, Key: config.Key, Log: config.Log, NoShortCircuit: config.NoShortCircuit})
	if err := v.session.Open(ctx); err != nil {
		v.blocks.Close()
		return nil, err
	}
	v.ctx, v.stop = context.WithCancel(context.Background())
	v.background.Go(v.keepHouse)
	if err := v.findRoot(ctx, config.Key.Credential(), config.Root); err != nil {
		return nil, errors.Join(err, v.Close(ctx))
	}
	return v, nil
}

func (v *FS) findRoot(ctx context.Context, credential *trust.Credential, path string) (err error) {
	caller := &pb.Caller{Checked: true}
	top := uint64(posix.RootIno)
	if credential != nil {
		top, path = credential.Root, belowCredential(credential, path)
	}
	v.root, err = v.GetAttr(ctx, top)
	for name := range strings.SplitSeq(path, "/") {
		if err == nil && name != "" && name != "." {
			v.root, err = v.Lookup(ctx, caller, v.root.Ino, name)
		}
	}
	if err == nil && !v.root.IsDir() {
		err = syscall.ENOTDIR
	}
	if err != nil {
		return &fs.PathError{Op: "find", Path: cmp.Or(path, "/"), Err: err}
	}
	_, err = v.StatFS(ctx)
	return err
}

// Root is the inode of Config.Root.
func (v *FS) Root() uint64 { return v.root.Ino }

// Close commits what is buffered, for as long as ctx allows, and ends the session.
func (v *FS) Close(ctx context.Context) error {
	v.mu.Lock()
	if v.closed {
		v.mu.Unlock()
		return nil
	}
	v.closed = true
	var err error
	for n := range v.dirty {
		err = cmp.Or(err, v.flush(ctx, n, false))
	}
	v.stop()
	v.mu.Unlock()
	v.blocks.Close()
	v.session.Close()
	v.background.Wait()
	return err
}

// spawn runs work in the background, with the mutex held. So does its caller.
func (v *FS) spawn(work func()) {
	if v.ctx.Err() == nil {
		v.background.Go(func() {
			v.mu.Lock()
			defer v.mu.Unlock()
			work()
		})
	}
}

// unlocked runs work without the mutex, which the caller holds.
func (v *FS) unlocked(work func()) {
	v.mu.Unlock()
	defer v.mu.Lock()
	work()
}

// await waits for done without the mutex, which the caller holds.
func (v *FS) await(ctx context.Context, done <-chan struct{}) error {
	return v.awaitEither(ctx, done, nil)
}

func (v *FS) awaitEither(ctx context.Context, done, other <-chan struct{}) error {
	select {
	case <-done:
		return nil
	default:
	}
	v.mu.Unlock()
	defer v.mu.Lock()
	select {
	case <-done:
		return nil
	case <-other:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-v.ctx.Done():
		return session.ErrClosed
	}
}

// signal wakes all who wait for a condition that the mutex guards.
type signal struct {
	next chan struct{}
}

func (s *signal) wait() <-chan struct{} {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) broadcast() {
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

func now() int64 { return time.Now().UnixNano() }
