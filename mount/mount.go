// Package mount serves a cluster's files at a mount point.
package mount

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/mount/bridge"
	"github.com/dfs/dfs/mount/device"
	"github.com/dfs/dfs/mount/options"
)

const (
	// busyGrace is how long programs may go on using open files after Close.
	busyGrace = 2 * time.Second
	// flushTimeout bounds the writing back of files that were left open.
	flushTimeout = 30 * time.Second
)

// Config says what to mount where.
type Config struct {
	Source  options.Source
	Dir     string
	Options options.Options
	Key     *trust.Key
	Log     logrus.FieldLogger
}

// Mount is a mounted filesystem that is being served.
type Mount struct {
	fs     *vfs.FS
	conn   *device.Conn
	served chan struct{}
	done   chan struct{}
	err    error
}

// Start connects, then mounts, and returns once the mount serves. If it fails,
// nothing is mounted. ctx bounds only the connecting.
func Start(ctx context.Context, config Config) (*Mount, error) {
	// A bad mount point is reported before any waiting for the master.
	dir, err := device.Prepare(config.Dir)
	if err != nil {
		return nil, err
	}
	fs, err := connect(ctx, config, dir)
	if err != nil {
		return nil, err
	}
	if credential := config.Key.Credential(); credential != nil && credential.ReadOnly {
		config.Options.Flags |= syscall.MS_RDONLY
	}
	conn, err := device.Mount(device.Config{
		Source: config.Source.Text, Dir: dir, Flags: config.Options.Flags, AllowOther: config.Options.AllowOther, Log: config.Log,
	})
	if err != nil {
		_ = disconnect(fs) // Nothing was written.
		return nil, err
	}
	m := &Mount{fs: fs, conn: conn, served: make(chan struct{}), done: make(chan struct{})}
	go m.serve(config.Log)
	select {
	case <-conn.Ready():
		return m, nil
	case <-m.done:
		return nil, errors.Join(m.err, errors.New("the mount ended before it was ready"))
	}
}

func connect(ctx context.Context, config Config, dir string) (*vfs.FS, error) {
	ctx, cancel := context.WithTimeout(ctx, config.Options.ConnectTimeout)
	defer cancel()
	host, _ := os.Hostname() // The name is only for people to read.
	fs, err := vfs.Connect(ctx, vfs.Config{
		Masters: config.Source.Masters, Key: config.Key, Root: config.Source.Path,
		Name: host + ":" + dir, Memory: config.Options.Memory, NoShortCircuit: config.Options.NoShortCircuit, Log: config.Log,
	})
	if err != nil {
		return nil, fmt.Errorf("mount %q: %w", config.Source.Text, err)
	}
	return fs, nil
}

func disconnect(fs *vfs.FS) error {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	return fs.Close(ctx)
}

func (m *Mount) serve(log logrus.FieldLogger) {
	defer close(m.done)
	handlers := bridge.New(m.fs, m.conn, log)
	if m.err = m.conn.Serve(handlers, bridge.Options()); m.err != nil {
		m.err = errors.Join(m.err, m.conn.Unmount())
	}
	close(m.served)
	handlers.Close()
	m.err = errors.Join(m.err, disconnect(m.fs))
}

// FS is the mount's client.
func (m *Mount) FS() *vfs.FS { return m.fs }

// Done is closed once the filesystem is unmounted and the session has ended.
func (m *Mount) Done() <-chan struct{} { return m.done }

// Err says, after Done, what went wrong in serving or in writing back.
func (m *Mount) Err() error { return m.err }

// Close unmounts, writes back what is buffered and ends the session.
func (m *Mount) Close() error {
	err := m.conn.Unmount()
	select {
	case <-m.served:
	case <-time.After(busyGrace):
		m.conn.Close()
	}
	<-m.done
	return errors.Join(err, m.err)
}
