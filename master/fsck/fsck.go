// Package fsck checks the namespace, the extents, the block accounting and the
// replicas of a live cluster. It only reads, in short transactions.
//
// A sum over several transactions counts only if its inode or block stayed the
// same meanwhile, and a problem only if it shows again and again. So changes cause
// no false alarms, though a file that moves during the check may be passed over.
package fsck

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/history"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// pageSize bounds the records that one transaction scans.
	pageSize = 256
	// repeats is how often a problem must show again.
	repeats      = 2
	reportPeriod = time.Second
)

// Config is the cluster to check.
type Config struct {
	// Update runs a transaction under the master's mutex.
	Update func(func(kv.Txn) error) (index uint64, err error)
	// Copies lists the replicas of a block that are whole and on live chunkds.
	Copies func(*pb.BlockRecord) []*pb.Location
	// Read is as link.Pool's. If it is set, every byte of every replica is read.
	Read func(context.Context, *pb.Location, []link.Range) ([]link.Miss, error)
	// Report gets the progress and the problems.
	Report func(*pb.CheckReport) error
}

type checker struct {
	Config
	ctx context.Context
	// err ends the check. From then on steps do not run, so all loops end.
	err      error
	report   pb.CheckReport
	reported time.Time
	buffer   []byte
}

// Check checks the tree at a path, and for the root also what has no name. If the
// path is at fault, the error wraps a syscall.Errno.
func Check(ctx context.Context, config Config, name string) error {
	c := &checker{Config: config, ctx: ctx}
	name = path.Clean("/" + name)
	top, err := c.resolve(name)
	if err != nil {
		return fmt.Errorf("%q: %w", name, err)
	}
	c.visit(name, top)
	if top.Ino == posix.RootIno {
		c.checkInodes()
		c.checkQuotas()
		c.checkVersions()
		c.checkShadows()
		c.checkBlocks()
	}
	c.send()
	return c.err
}

// proceed sends a report if one is due, and reports whether the check goes on.
func (c *checker) proceed() bool {
	if time.Since(c.reported) > reportPeriod || len(c.report.Problems) >= pageSize {
		c.send()
	}
	if c.err == nil {
		c.err = c.ctx.Err()
	}
	return c.err == nil
}

// step runs a transaction, and reports whether the check goes on.
func (c *checker) step(read func(*namespace.Tx)) bool {
	if c.proceed() {
		_, c.err = c.Update(func(tx kv.Txn) error {
			versioned := history.Wrap(tx)
			read(&namespace.Tx{KV: versioned, History: versioned})
			return nil
		})
	}
	return c.err == nil
}

func (c *checker) send() {
	if c.err == nil {
		r := &c.report
		c.err = c.Report(&pb.CheckReport{Directories: r.Directories, Files: r.Files, Bytes: r.Bytes, Problems: r.Problems})
	}
	c.report.Problems, c.reported = nil, time.Now()
}

// finding is a problem of the inode or block at hand.
type finding struct {
	kind   pb.Problem_Kind
	detail string
}

type findings []finding

func (f *findings) add(kind pb.Problem_Kind, format string, args ...any) {
	if found := (finding{kind, fmt.Sprintf(format, args...)}); len(*f) < pageSize && !slices.Contains(*f, found) {
		*f = append(*f, found)
	}
}

// expect notes an inconsistency unless ok.
func (f *findings) expect(ok bool, format string, args ...any) {
	if !ok {
		f.add(pb.Problem_INCONSISTENT, format, args...)
	}
}

// confirm reports what a check finds every time.
func (c *checker) confirm(name string, ino uint64, check func() findings) {
	found := check()
	for i := 0; i < repeats && len(found) > 0; i++ {
		again := check()
		found = slices.DeleteFunc(found, func(f finding) bool { return !slices.Contains(again, f) })
	}
	c.note(name, ino, found)
}

func (c *checker) note(name string, ino uint64, found findings) {
	for _, f := range found {
		c.report.Problems = append(c.report.Problems, &pb.Problem{Kind: f.kind, Path: []byte(name), Ino: ino, Detail: f.detail})
	}
}

// scan reads a page of the keys with a prefix, and returns where the next starts, or nil.
func scan(tx kv.Txn, prefix, from []byte, visit func(key, value []byte)) (next []byte) {
	count := 0
	tx.Scan(prefix, from, func(key, value []byte) bool {
		if count++; count > pageSize {
			next = slices.Clone(key)
			return false
		}
		visit(key, value)
		return true
	})
	return next
}

// scanAll visits all keys with a prefix, a page to a transaction.
func (c *checker) scanAll(prefix []byte, visit func(ns *namespace.Tx, key, value []byte), afterPage func()) {
	for from := prefix; from != nil; afterPage() {
		if !c.step(func(ns *namespace.Tx) {
			from = scan(ns.KV, prefix, from, func(key, value []byte) { visit(ns, key, value) })
		}) {
			return
		}
	}
}
