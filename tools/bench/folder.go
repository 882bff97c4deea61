package bench

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
)

const (
	filePerm = 0o644
	dirPerm  = 0o755
)

// Folder is all that the workloads need of a filesystem. Names are relative to it.
type Folder interface {
	OpenFile(name string, flag int) (File, error)
	Mkdir(name string) error
	ReadDir(name string) ([]fs.DirEntry, error)
	Lstat(name string) (fs.FileInfo, error)
	Remove(name string) error
	RemoveAll(name string) error
	// Evict drops a file's bytes from this machine's page cache.
	Evict(name string) error
}

// File is an open file, or a directory that is to be synced.
type File interface {
	io.ReadWriteCloser
	io.ReaderAt
	io.WriterAt
	Sync() error
}

// OS returns a directory that is reached through the kernel.
func OS(dir string) Folder { return osFolder(dir) }

type osFolder string

// path leaves ".." to the kernel, which knows of symbolic links.
func (d osFolder) path(name string) string { return string(d) + "/" + name }

func (d osFolder) OpenFile(name string, flag int) (File, error) {
	return os.OpenFile(d.path(name), flag, filePerm)
}

func (d osFolder) Mkdir(name string) error                    { return os.Mkdir(d.path(name), dirPerm) }
func (d osFolder) ReadDir(name string) ([]fs.DirEntry, error) { return os.ReadDir(d.path(name)) }
func (d osFolder) Lstat(name string) (fs.FileInfo, error)     { return os.Lstat(d.path(name)) }
func (d osFolder) Remove(name string) error                   { return os.Remove(d.path(name)) }
func (d osFolder) RemoveAll(name string) error                { return os.RemoveAll(d.path(name)) }

func (d osFolder) Evict(name string) error {
	f, err := os.Open(d.path(name))
	if err != nil {
		return err
	}
	defer f.Close()
	// Only clean pages are dropped.
	return cmp.Or(f.Sync(), os.NewSyscallError("fadvise", unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)))
}

// Library returns a directory of a cluster that is reached through the Go library.
// Its calls ignore the end of ctx, so that an interrupted run can clean up.
func Library(ctx context.Context, c *client.Client, dir string) Folder {
	return libraryFolder{context.WithoutCancel(ctx), c, dir}
}

type libraryFolder struct {
	ctx    context.Context
	client *client.Client
	dir    string
}

func (d libraryFolder) path(name string) string { return path.Join(d.dir, name) }

func (d libraryFolder) OpenFile(name string, flag int) (File, error) {
	return d.client.OpenFile(d.ctx, d.path(name), flag, filePerm)
}

func (d libraryFolder) Mkdir(name string) error { return d.client.Mkdir(d.ctx, d.path(name), dirPerm) }

func (d libraryFolder) ReadDir(name string) ([]fs.DirEntry, error) {
	return d.client.ReadDir(d.ctx, d.path(name))
}

func (d libraryFolder) Lstat(name string) (fs.FileInfo, error) {
	return d.client.Lstat(d.ctx, d.path(name))
}

func (d libraryFolder) Remove(name string) error    { return d.client.Remove(d.ctx, d.path(name)) }
func (d libraryFolder) RemoveAll(name string) error { return d.client.RemoveAll(d.ctx, d.path(name)) }

// Evict has nothing to do, since the library does not use the page cache.
func (libraryFolder) Evict(string) error { return nil }

// withFile opens a file, uses it and closes it.
func withFile(folder Folder, name string, flag int, use func(File) error) error {
	f, err := folder.OpenFile(name, flag)
	if err != nil {
		return err
	}
	return cmp.Or(use(f), f.Close())
}
