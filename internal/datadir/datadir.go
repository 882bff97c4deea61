// Package datadir locks a daemon's data directory and records whose it is.
package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

const (
	labelName     = "dfs.json"
	formatVersion = 1
)

// Identity says which cluster, node and disk a directory belongs to.
type Identity struct {
	Cluster uint64 `json:"cluster,string"`
	Node    uint64 `json:"node,string"`
	Disk    uint64 `json:"disk,string"`
}

type label struct {
	Version  int       `json:"version"`
	Kind     string    `json:"kind"`
	Identity *Identity `json:"identity,omitempty"`
}

// Dir is a locked data directory. It is safe for concurrent use.
type Dir struct {
	path string

	mu    sync.Mutex
	file  *os.File // Holds the lock; nil once closed.
	label label
}

// Open creates and locks the directory of a daemon of the given kind. It
// refuses one that is in use, or that holds anything but such a daemon's data.
func Open(path, kind string) (*Dir, error) {
	if path == "" {
		return nil, errors.New("no data directory given")
	}
	d := &Dir{path: path}
	if err := d.open(kind); err != nil {
		if d.file != nil {
			d.file.Close()
		}
		return nil, fmt.Errorf("data directory %q: %w", path, err)
	}
	return d, nil
}

func (d *Dir) open(kind string) (err error) {
	if err := makeDir(filepath.Clean(d.path)); err != nil {
		return err
	}
	if d.file, err = os.OpenFile(d.path, os.O_RDONLY|unix.O_DIRECTORY, 0); err != nil {
		return err
	}
	if err := unix.Flock(int(d.file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == unix.EWOULDBLOCK {
		return errors.New("in use by another daemon")
	} else if err != nil {
		return fmt.Errorf("lock: %w", err)
	}
	text, err := os.ReadFile(d.labelPath())
	if errors.Is(err, fs.ErrNotExist) {
		return d.claim(kind)
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &d.label); err != nil {
		return fmt.Errorf("%s is damaged: %w", labelName, err)
	}
	if d.label.Version != formatVersion {
		return fmt.Errorf("has format version %d, and this dfs reads version %d", d.label.Version, formatVersion)
	}
	if d.label.Kind != kind {
		return fmt.Errorf("belongs to a %q, not a %q; give each daemon a directory of its own", d.label.Kind, kind)
	}
	return nil
}

// makeDir is os.MkdirAll whose result survives a power cut.
func makeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Sync()
}

func (d *Dir) claim(kind string) error {
	name, err := d.anyContent()
	if err != nil {
		return err
	}
	if name != "" {
		return fmt.Errorf("is not empty (it holds %q) and has no %s; use an empty directory", name, labelName)
	}
	return d.write(label{Version: formatVersion, Kind: kind})
}

// anyContent names an entry that a fresh disk with a label, or with what a
// crash left of one, would not have.
func (d *Dir) anyContent() (string, error) {
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		if name := entry.Name(); name != "lost+found" && name != labelName && !strings.HasPrefix(name, "."+labelName) {
			return name, nil
		}
	}
	return "", err
}

func (d *Dir) labelPath() string { return filepath.Join(d.path, labelName) }

func (d *Dir) write(l label) error {
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(d.labelPath(), append(text, '\n'), 0o600, renameio.WithTempDir(d.path)); err != nil {
		return err
	}
	d.label = l
	return d.file.Sync()
}

// Path is the directory as it was given to Open.
func (d *Dir) Path() string { return d.path }

// Identity returns what SetIdentity stored, in this run or an earlier one.
func (d *Dir) Identity() (Identity, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.label.Identity == nil {
		return Identity{}, false
	}
	return *d.label.Identity, true
}

// SetIdentity stores id atomically and durably.
func (d *Dir) SetIdentity(id Identity) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.file == nil {
		return fs.ErrClosed
	}
	if err := d.write(label{Version: formatVersion, Kind: d.label.Kind, Identity: &id}); err != nil {
		return fmt.Errorf("data directory %q: %w", d.path, err)
	}
	return nil
}

// Close unlocks the directory. One that got neither an identity nor content is
// left empty again: it may be the mount point of a disk that failed to mount.
func (d *Dir) Close() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.file == nil {
		return nil
	}
	if d.label.Identity == nil {
		var name string
		if name, err = d.anyContent(); err == nil && name == "" {
			err = os.Remove(d.labelPath())
		}
	}
	err = errors.Join(err, d.file.Close())
	d.file = nil
	return err
}
