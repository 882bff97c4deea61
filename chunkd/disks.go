package chunkd

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/internal/datadir"
	"github.com/dfs/dfs/proto/pb"
)

const (
	epochName   = "epoch"
	epochFormat = "v1 %d\n"
	// unreadableID stands for the id of a failed disk, so that the master goes on
	// expecting a disk at its path.
	unreadableID = math.MaxUint64
)

// disks are the locked data directories of one chunkd.
type disks struct {
	dirs []*datadir.Dir
	// failed has the paths that could not be read at the start.
	failed []string
	// These are zero while all directories are new.
	cluster, node, epoch uint64
}

// newID is neither zero nor unreadableID.
func newID() uint64 { return 1 + rand.Uint64N(unreadableID-1) }

// openDisks locks directories that belong together. It leaves out those on a
// failed disk, unless all are.
func openDisks(paths []string, log logrus.FieldLogger) (*disks, error) {
	d := &disks{}
	for _, path := range paths {
		path, err := filepath.Abs(path)
		if err == nil {
			err = d.open(path)
		}
		if errors.Is(err, syscall.EIO) && len(d.failed)+1 < len(paths) {
			log.WithError(err).Error("a disk has failed; going on without it")
			d.failed = append(d.failed, path)
		} else if err != nil {
			return nil, errors.Join(err, d.close())
		}
	}
	return d, nil
}

func (d *disks) open(path string) error {
	dir, err := datadir.Open(path, "chunkd")
	if err != nil {
		return err
	}
	if err := d.admit(dir); err != nil {
		return errors.Join(err, dir.Close())
	}
	d.dirs = append(d.dirs, dir)
	return nil
}

func (d *disks) admit(dir *datadir.Dir) error {
	id, identified := dir.Identity()
	if !identified {
		return nil
	}
	for _, other := range d.dirs {
		switch otherID, ok := other.Identity(); {
		case ok && otherID == id:
			return fmt.Errorf("data directory %q is a copy of %q; leave one of them out", dir.Path(), other.Path())
		case ok && (otherID.Cluster != id.Cluster || otherID.Node != id.Node):
			return fmt.Errorf("data directories %q and %q belong to different chunkds; run a chunkd for each", other.Path(), dir.Path())
		}
	}
	epoch, err := readEpoch(filepath.Join(dir.Path(), epochName))
	if err != nil {
		return err
	}
	d.cluster, d.node, d.epoch = id.Cluster, id.Node, max(d.epoch, epoch)
	return nil
}

func readEpoch(path string) (epoch uint64, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	if _, err := fmt.Sscanf(string(text), epochFormat, &epoch); err != nil {
		return 0, fmt.Errorf("%q is damaged or from another version; it may be deleted: %w", path, err)
	}
	return epoch, nil
}

// saveEpoch succeeds if any disk takes the epoch, since the highest one counts.
func (d *disks) saveEpoch(epoch uint64) error {
	var failures []error
	for _, dir := range d.dirs {
		err := renameio.WriteFile(filepath.Join(dir.Path(), epochName), fmt.Appendf(nil, epochFormat, epoch), 0o600, renameio.WithTempDir(dir.Path()))
		if err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) < len(d.dirs) {
		return nil
	}
	return errors.Join(failures...)
}

// identify gives the new directories their ids.
func (d *disks) identify(cluster uint64) error {
	if d.node == 0 {
		d.cluster, d.node = cluster, newID()
	}
	for _, dir := range d.dirs {
		if _, identified := dir.Identity(); !identified {
			if err := dir.SetIdentity(datadir.Identity{Cluster: d.cluster, Node: d.node, Disk: newID()}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *disks) describe() *pb.Registration {
	r := &pb.Registration{Cluster: d.cluster, Node: d.node, Epoch: d.epoch, Stats: &pb.NodeStats{FailedDisks: uint32(len(d.failed))}}
	for _, dir := range d.dirs {
		id, _ := dir.Identity()
		r.Disks = append(r.Disks, &pb.Disk{Id: id.Disk, Path: []byte(dir.Path())})
	}
	for _, path := range d.failed {
		r.Disks = append(r.Disks, &pb.Disk{Id: unreadableID, Path: []byte(path)})
	}
	return r
}

func (d *disks) paths() []string {
	paths := make([]string, len(d.dirs))
	for i, dir := range d.dirs {
		paths[i] = dir.Path()
	}
	return paths
}

func (d *disks) close() error {
	var failures []error
	for _, dir := range d.dirs {
		failures = append(failures, dir.Close())
	}
	return errors.Join(failures...)
}
