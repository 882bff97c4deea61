// Package local runs a whole cluster inside one process, on loopback.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/chunkd"
	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/master"
	"github.com/dfs/dfs/proto/pb"
)

// AnyLoopbackPort lets the system choose.
const AnyLoopbackPort = "127.0.0.1:0"

// Config describes a cluster.
type Config struct {
	Dir     string
	Chunkds int
	// HTTP is where the caller serves the master's console, if it does.
	HTTP string
	Log  logrus.FieldLogger
}

// Cluster is one master and its chunkds.
type Cluster struct {
	Key     *trust.Key
	KeyFile string
	Master  string   // Its address.
	Chunkds []string // Their addresses.
	Leader  *master.Server

	servers []server
	stopped chan error
}

type server interface {
	Done() <-chan struct{}
	Err() error
	Close() error
}

// Start creates or reopens a cluster, and returns once it can store
// files. It starts more chunkds than asked for if earlier runs did, since they hold data.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{KeyFile: filepath.Join(config.Dir, "key"), stopped: make(chan error, 1)}
	if err := c.start(ctx, config); err != nil {
		_ = c.Close() // The first error is the cause.
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, config Config) (err error) {
	dir, log := config.Dir, config.Log
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := trust.GenerateKey(c.KeyFile); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if c.Key, err = trust.LoadKey(c.KeyFile); err != nil {
		return err
	}
	if err := c.startMaster(filepath.Join(dir, "master"), config.HTTP, log.WithField("daemon", "master")); err != nil {
		return err
	}
	earlier, err := fs.Glob(os.DirFS(dir), "chunkd[1-9]*")
	if err != nil {
		return err
	}
	for n := range max(config.Chunkds, len(earlier)) {
		name := fmt.Sprint("chunkd", n+1)
		if err := c.startChunkd(ctx, filepath.Join(dir, name), log.WithField("daemon", name)); err != nil {
			return err
		}
	}
	if len(earlier) < posix.DefaultReplication {
		return c.setReplication(ctx, uint32(min(len(c.Chunkds), posix.DefaultReplication)), log)
	}
	return nil
}

// setReplication keeps new files from waiting for more chunkds than there are.
func (c *Cluster) setReplication(ctx context.Context, copies uint32, log logrus.FieldLogger) error {
	client, err := vfs.Connect(ctx, vfs.Config{Masters: []string{c.Master}, Key: c.Key, Log: log})
	if err != nil {
		return err
	}
	_, err = client.SetAttr(ctx, &pb.Caller{}, &pb.SetAttr{Ino: client.Root(), Change: &pb.AttrChange{Replication: &copies}})
	return errors.Join(err, client.Close(ctx))
}

func (c *Cluster) startMaster(dir, http string, log logrus.FieldLogger) error {
	listener, err := net.Listen("tcp", AnyLoopbackPort)
	if err != nil {
		return err
	}
	c.Master = listener.Addr().String()
	c.Leader, err = master.Start(master.Config{Dir: dir, Listener: listener, Advertise: c.Master, HTTP: http, Key: c.Key, Log: log})
	if err != nil {
		listener.Close()
		return err
	}
	c.add(c.Leader)
	return nil
}

func (c *Cluster) startChunkd(ctx context.Context, dir string, log logrus.FieldLogger) error {
	listener, err := net.Listen("tcp", AnyLoopbackPort)
	if err != nil {
		return err
	}
	started, err := chunkd.Start(chunkd.Config{Dirs: []string{dir}, Listener: listener, Masters: []string{c.Master}, Key: c.Key, Log: log})
	if err != nil {
		listener.Close()
		return err
	}
	c.add(started)
	c.Chunkds = append(c.Chunkds, listener.Addr().String())
	select {
	case <-started.Ready():
		return nil
	case err := <-c.stopped:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Cluster) add(s server) {
	c.servers = append(c.servers, s)
	go func() {
		<-s.Done()
		if err := s.Err(); err != nil {
			select {
			case c.stopped <- err:
			default:
			}
		}
	}()
}

// Failed delivers the error of the first server that stops by itself.
func (c *Cluster) Failed() <-chan error { return c.stopped }

// Close stops the chunkds, then the master.
func (c *Cluster) Close() error {
	var errs []error
	for _, s := range slices.Backward(c.servers) {
		errs = append(errs, s.Close())
	}
	return errors.Join(errs...)
}
