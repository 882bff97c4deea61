package client

import (
	"strings"
	"syscall"
)

// OpenEntry opens an existing entry of this directory, wherever the directory has moved, and
// never follows a symbolic link. A walk made of it cannot be led into another tree.
func (f *File) OpenEntry(name string, flag int) (*File, error) {
	c := f.client
	entry := c.newFile(f.entryPath(name), flag, nil)
	if err := f.checkEntry(name); err != nil {
		return nil, pathError("open", entry.name, err)
	}
	found, err := c.fs.Lookup(f.ctx, c.caller, f.file.Ino(), name)
	if err == nil {
		err = entry.openExisting(f.ctx, &found)
	}
	if err != nil {
		return nil, pathError("open", entry.name, err)
	}
	entry.list.dir = found.Ino
	return &File{entry, f.ctx}, nil
}

// RemoveEntry removes a file or an empty directory from this directory, wherever that has moved.
func (f *File) RemoveEntry(name string) error {
	err := f.checkEntry(name)
	if err == nil {
		err = f.client.remove(f.ctx, f.file.Ino(), name)
	}
	return pathError("remove", f.entryPath(name), err)
}

func (f *File) entryPath(name string) string { return strings.TrimRight(f.name, "/") + "/" + name }

func (f *File) checkEntry(name string) error {
	switch {
	case !f.directory:
		return syscall.ENOTDIR
	case name == "" || name == "." || name == ".." || strings.Contains(name, "/"):
		return syscall.EINVAL
	}
	return f.check(0, 0)
}
