package session

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

var errShortened = fmt.Errorf("a power cut took unsynced bytes of the file that was to replace another: %w", syscall.EIO)

// rename keeps a program that outlived a power cut from replacing a good file with one
// that the cut shortened. Like fsync it says so once, so the file can still be moved.
func rename(e *evaluation, req *pb.Rename) error {
	if err := e.ns.Rename(req); err != nil {
		return err
	}
	ss := e.conn.session
	for _, use := range e.ns.Used {
		// Sessions and versions are numbered from one series.
		if n := use.Inode; n.LostVersion > ss.id && replaces(e.ns, n) {
			if seq, warned := ss.warned[n.LostVersion]; !warned || seq == e.request.Seq {
				ss.warned[n.LostVersion] = e.request.Seq
				return errShortened
			}
		}
	}
	return nil
}

// replaces reports whether a rename gave n the name of another file.
func replaces(ns *namespace.Tx, n *pb.Inode) bool {
	return slices.ContainsFunc(ns.Entries, func(e *pb.Entry) bool { return e.Ino == n.Ino }) &&
		slices.ContainsFunc(ns.Used, func(use namespace.Use) bool { return use.Inode != n && !posix.IsDir(use.Inode) })
}
