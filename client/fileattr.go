package client

import (
	"bytes"
	"io/fs"
	"time"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// Chmod is like the Client's.
func (f *File) Chmod(mode fs.FileMode) error {
	return f.setAttr("chmod", &pb.SetAttr{Change: &pb.AttrChange{Mode: new(unixMode(mode))}})
}

// Chown is like the Client's.
func (f *File) Chown(uid, gid int) error { return f.setAttr("chown", ownerChange(uid, gid)) }

// Chtimes is like the Client's.
func (f *File) Chtimes(atime, mtime time.Time) error {
	return f.setAttr("chtimes", timesChange(atime, mtime))
}

func (f *File) setAttr(op string, req *pb.SetAttr) error {
	err := f.check(0, 0)
	if err == nil {
		req.Ino = f.file.Ino()
		err = f.file.SetAttr(f.ctx, f.client.caller, req)
	}
	return f.fail(op, err)
}

// GetXattr is like the Client's.
func (f *File) GetXattr(attr string) ([]byte, error) {
	value, err := f.client.fs.GetXattr(f.ctx, f.client.caller, f.file.Ino(), attr)
	return bytes.Clone(value), f.fail("getxattr", err)
}

// ListXattrs is like the Client's.
func (f *File) ListXattrs() ([]string, error) {
	attrs, err := f.client.fs.ListXattrs(f.ctx, f.client.caller, f.file.Ino())
	return attrs, f.fail("listxattr", err)
}

// SetXattr is like the Client's.
func (f *File) SetXattr(attr string, value []byte) error {
	return f.fail("setxattr", f.client.changeXattr(f.ctx, f.file.Ino(), &pb.SetXattr{Name: []byte(attr), Value: bytes.Clone(value)}))
}

// RemoveXattr is like the Client's.
func (f *File) RemoveXattr(attr string) error {
	return f.fail("removexattr", f.client.changeXattr(f.ctx, f.file.Ino(), &pb.SetXattr{Name: []byte(attr), Remove: true}))
}

func timesChange(atime, mtime time.Time) *pb.SetAttr {
	change := new(pb.AttrChange)
	if !atime.IsZero() {
		change.Atime = new(posix.Nanos(atime))
	}
	if !mtime.IsZero() {
		change.Mtime = new(posix.Nanos(mtime))
	}
	return &pb.SetAttr{Change: change}
}
