// Package client uses a dfs cluster from Go, without a mount. It follows package
// os, with a context as the first argument.
//
// Paths are separated by slashes and start at the client's root, with or without
// a leading one. Errors are *fs.PathError, or *os.LinkError for two paths, and
// match the sentinels of io/fs and the errnos of syscall.
//
// Once a call has returned, later calls on every client see its effect. Calls
// wait through outages until their context ends; a change whose context ends
// first may still take effect.
package client

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/defaults"
	"github.com/dfs/dfs/proto/pb"
)

// Config describes a client. Every field is optional.
type Config struct {
	// Masters is "host[:port],...". It defaults to $DFS_MASTER, then to /etc/dfs/masters.
	Masters string
	// KeyFile defaults to $DFS_KEY_FILE, then to /etc/dfs/key.
	KeyFile string
	// Root is the directory that paths start from and cannot leave.
	Root string
	// User is whose permissions apply, and who owns new files; by default the process's user.
	// A credential for one user overrides it.
	User *User
	// Umask is taken from the mode of new files; by default 022.
	Umask *fs.FileMode
	// Memory bounds all buffers together; by default 256 MiB.
	Memory int64
	// NoShortCircuit reads even the replicas on this host through their chunkds.
	NoShortCircuit bool
	// Log hears of outages; by default logrus's standard logger.
	Log logrus.FieldLogger
}

// User is a set of numeric ids.
type User struct {
	UID, GID uint32
	Groups   []uint32
}

// Client is a session with a cluster. It is safe for concurrent use.
type Client struct {
	fs     *vfs.FS
	caller *pb.Caller
	umask  uint32
	opened atomic.Uint64
}

// Connect waits for the cluster until ctx ends. A wrong key fails at once.
func Connect(ctx context.Context, config Config) (*Client, error) {
	addrs, err := defaults.Masters(config.Masters)
	if err != nil {
		return nil, err
	}
	key, err := defaults.Key(config.KeyFile)
	if err != nil {
		return nil, err
	}
	user := config.User
	if user == nil {
		if user, err = processUser(); err != nil {
			return nil, err
		}
	}
	c := &Client{
		caller: &pb.Caller{Uid: user.UID, Gid: user.GID, Groups: user.Groups},
		umask:  uint32(cmp.Or(config.Umask, new(fs.FileMode(0o022))).Perm()),
	}
	c.fs, err = vfs.Connect(ctx, vfs.Config{
		Masters: addrs, Key: key, Root: config.Root, Memory: config.Memory, NoShortCircuit: config.NoShortCircuit,
		Log: cmp.Or[logrus.FieldLogger](config.Log, logrus.StandardLogger()),
	})
	if err != nil {
		return nil, err
	}
	c.caller = cmp.Or(c.fs.User(), c.caller)
	return c, nil
}

func processUser() (*User, error) {
	user := &User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	groups, err := os.Getgroups()
	for _, gid := range groups {
		user.Groups = append(user.Groups, uint32(gid))
	}
	return user, err
}

// Close stores what open files have buffered, and ends the session. A program that
// exits without it holds other clients up for as long as a lease term.
func (c *Client) Close(ctx context.Context) error { return c.fs.Close(ctx) }

// Space is the size of the filesystem in bytes, at the replication of the root.
type Space = vfs.Space

// Space reports the total and free space.
func (c *Client) Space(ctx context.Context) (Space, error) { return c.fs.StatFS(ctx) }

// Stats counts a client's calls to the master, and its traffic with chunkds.
type Stats = vfs.Stats

// Stats returns the counts so far.
func (c *Client) Stats() Stats { return c.fs.Stats() }

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func linkError(op, oldname, newname string, err error) error {
	if err == nil {
		return nil
	}
	return &os.LinkError{Op: op, Old: oldname, New: newname, Err: err}
}
