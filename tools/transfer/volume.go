// Package transfer copies files and trees into, out of and inside a cluster.
//
// A file is written without a name, and gets one when it is whole. One that is
// already there is left alone only if its bytes are known to be the same.
package transfer

import (
	"io"
	"io/fs"
	"syscall"
	"time"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/tree"
)

// info describes a file on either side. The device is zero in the cluster.
type info struct {
	client.Attr
	device uint64
}

type fileID struct{ device, ino uint64 }

func (i *info) id() fileID      { return fileID{i.device, i.Ino} }
func (i *info) exists() bool    { return i.Mode != 0 }
func (i *info) isRegular() bool { return i.Type() == syscall.S_IFREG }
func (i *info) isSymlink() bool { return i.Type() == syscall.S_IFLNK }

func (i *info) layout() client.Layout {
	return client.Layout{Replication: int(i.Replication), BlockSize: int64(i.BlockSize)}
}

// source is a filesystem to read: the cluster, or this machine's.
type source interface {
	// stat fills in the target of a symbolic link that it does not follow.
	stat(name string, follow bool) (info, error)
	// open takes the flags of open(2), and only reads. O_DIRECT says that ranges are read in no order.
	open(name string, flag int) (file, error)
}

// target is a filesystem to write. No method follows a symbolic link in the last name.
type target interface {
	source
	// stage starts a regular file that is to become name.
	stage(name string, perm fs.FileMode, layout client.Layout) (staged, error)
	// make makes a directory, symbolic link or special file.
	make(name string, like *info) error
	link(oldname, newname string) error
	rename(oldname, newname string) error
	remove(name string) error
	mayWrite(name string) error
}

// attributes are those of an open file of any type.
type attributes interface {
	info() (info, error)
	Chmod(fs.FileMode) error
	Chown(uid, gid int) error
	Chtimes(atime, mtime time.Time) error
	ListXattrs() ([]string, error)
	GetXattr(name string) ([]byte, error)
	SetXattr(name string, value []byte) error
	RemoveXattr(name string) error
}

type file interface {
	attributes
	tree.Lister
	io.ReadCloser
	io.ReaderAt
	DataRanges() ([]client.Range, error)
	// steady reports whether any later change to the file's bytes will show in i.
	steady(i *info) bool
}

// staged is a file without a name. Closing it before publish discards it.
type staged interface {
	attributes
	io.WriteCloser
	io.WriterAt
	Truncate(size int64) error
	Publish(name string) error
	PublishNoReplace(name string) error
}
