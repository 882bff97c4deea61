package semantics_test

import (
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/dfs/dfs/fstests/probe"
)

// TestModel makes the same random calls on a local directory and on two mounts.
// RAPID_SEED, RAPID_CHECKS and RAPID_STEPS, or rapid's flags, choose other runs.
func TestModel(t *testing.T) {
	defaults := map[string]string{"seed": "1", "checks": "15", "steps": "300", "nofailfile": "true"}
	if probe.Soak {
		defaults["seed"], defaults["checks"] = "0", "300"
	}
	flag.Visit(func(f *flag.Flag) { delete(defaults, strings.TrimPrefix(f.Name, "rapid.")) })
	for name, value := range defaults {
		if os.Getenv("RAPID_"+strings.ToUpper(name)) == "" {
			require.NoError(t, flag.Set("rapid."+name, value))
		}
	}
	pair := probe.StartPair(t)
	quotas := newQuotaModel(t, pair)
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t, pair)
		m.quotas = quotas
		defer m.closeAll()
		t.Repeat(map[string]func(*rapid.T){"step": m.step})
		m.compareTrees(t)
		m.compareSnapshots(t)
		m.closeAll()
		quotas.compare(t, m.roots[mountA])
	})
}

// The sides of the model: the reference, and the two mounts.
const (
	local = iota
	mountA
	mountB
)

type model struct {
	roots     [3]probe.Dir
	users     []probe.User
	files     []*openFile
	snapshots snapshots
	quotas    *quotaModel
}

// openFile is open both locally and on one mount.
type openFile struct {
	name          string
	mount         int
	localFd, onFd int
}

// side is where a call is made.
type side struct {
	probe.Dir
	local bool
}

func (s side) fd(f *openFile) int {
	if s.local {
		return f.localFd
	}
	return f.onFd
}

func newModel(t *rapid.T, pair *probe.Pair) *model {
	dir, err := os.MkdirTemp(pair.Dir, "model")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o777))
	t.Cleanup(func() { os.RemoveAll(dir) })
	a, b := pair.NewDir(t)
	m := &model{roots: [3]probe.Dir{probe.Dir(dir), a, b}, users: []probe.User{probe.Root}, snapshots: snapshots{pair: pair}}
	if os.Geteuid() == 0 {
		m.users = []probe.User{probe.Root, probe.Root, probe.Root, probe.Alice, probe.Bob}
	}
	for _, root := range m.roots[:mountB] {
		require.NoError(t, os.Mkdir(root.Path("c"), 0o777))
		require.NoError(t, os.WriteFile(root.Path("a"), probe.Noise(0, 3*page+1), 0o666))
	}
	return m
}

func (m *model) closeAll() {
	for _, f := range m.files {
		unix.Close(f.localFd)
		unix.Close(f.onFd)
	}
	m.files = nil
}

func pick[T any](c *call, choices ...T) T { return choices[c.IntN(len(choices))] }

// call is one step: who makes it, and through which mount.
type call struct {
	*model
	*rand.Rand
	t     *rapid.T
	mount int
	user  probe.User
	paths []string
}

// both makes a call on the local side and on the mount, demands the same outcome,
// and reports whether it succeeded.
func (c *call) both(what string, do func(side) (any, error)) bool {
	if c.user.UID != 0 {
		c.refresh()
	}
	var results [2]any
	var errs [2]error
	for i, root := range []int{local, c.mount} {
		errs[i] = c.user.Do(func() (err error) {
			if results[i], err = do(side{c.roots[root], root == local}); err != nil {
				results[i] = nil
			}
			if errno, ok := errors.AsType[unix.Errno](err); ok {
				return errno
			}
			return err
		})
	}
	c.t.Logf("mount %d, uid %d: %s = %v, %v", c.mount, c.user.UID, what, results[0], errs[0])
	if errs[0] != errs[1] || !reflect.DeepEqual(results[0], results[1]) {
		c.t.Fatalf("%s\nlocal: %+v, %v\ndfs:   %+v, %v", what, results[0], errs[0], results[1], errs[1])
	}
	return errs[0] == nil
}

// refresh stats the operands. Where the kernel asks who owns a file, as in chmod or
// in a sticky directory, it goes by what it last heard and does not ask FUSE again.
func (c *call) refresh() {
	for _, path := range c.paths {
		_, _ = os.Stat(c.roots[c.mount].Path(path))
	}
	for _, f := range c.files {
		if f.mount == c.mount {
			_, _ = os.Stat(procPath(f.onFd))
		}
	}
}

// try is both for a call without a result.
func (c *call) try(what string, do func(side) error) bool {
	return c.both(what, func(s side) (any, error) { return nil, do(s) })
}

var steps = slices.Concat(nameSteps, attributeSteps, fileSteps)

// step makes all its choices from one seed. So they are even, where rapid would
// favour the first of each list, and rapid shrinks a failure by dropping steps.
func (m *model) step(t *rapid.T) {
	var seed [32]byte
	copy(seed[:], rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "seed"))
	c := &call{model: m, Rand: rand.New(rand.NewChaCha8(seed)), t: t}
	c.mount, c.user = pick(c, mountA, mountB), pick(c, m.users...)
	pick(c, steps...)(c)
	c.snapshotIfDue()
}

// path mostly names something that exists, or that could be made.
func (c *call) path() string {
	path := pick(c, "a", "b", "c", "d")
	for range 2 {
		odds := 20
		if info, err := os.Stat(c.roots[local].Path(path)); err == nil && info.IsDir() {
			odds = 2
		}
		if c.IntN(odds) != 0 {
			break
		}
		path += "/" + pick(c, "a", "b", "c")
	}
	c.paths = append(c.paths, path)
	return path
}

// attributes is what must be the same in two results of stat.
type attributes struct {
	Mode            string
	UID, GID        uint32
	Links, Rdev     uint64
	Size, Backdated int64
}

// backdatedBefore parts the times that the model sets from those of the clock.
const backdatedBefore = 1_500_000_000

func attributesOf(stat *unix.Stat_t) attributes {
	a := attributes{Mode: fmt.Sprintf("%o", stat.Mode), UID: stat.Uid, GID: stat.Gid, Links: uint64(stat.Nlink), Rdev: uint64(stat.Rdev)}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		a.Size = stat.Size
	}
	if stat.Mtim.Sec < backdatedBefore {
		a.Backdated = stat.Mtim.Nano()
	}
	return a
}

// digest shows where bytes differ without showing them all.
func digest(data []byte) string {
	text := fmt.Sprint(len(data), " bytes")
	for part := range slices.Chunk(data, max(page, len(data)/8)) {
		text += fmt.Sprintf(" %08x", crc32.ChecksumIEEE(part))
	}
	return text
}

func (m *model) compareTrees(t *rapid.T) {
	want := describeTree(t, m.roots[local])
	require.Equal(t, want, describeTree(t, m.roots[mountA]))
	require.Equal(t, want, describeTree(t, m.roots[mountB]))
}

func describeTree(t *rapid.T, root probe.Dir) (lines []string) {
	firstNames := map[uint64]string{}
	require.NoError(t, filepath.WalkDir(string(root), func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		var stat unix.Stat_t
		require.NoError(t, unix.Lstat(path, &stat))
		name := "." + strings.TrimPrefix(path, string(root))
		if firstNames[stat.Ino] == "" {
			firstNames[stat.Ino] = name
		}
		xattrs, err := xattrsOf(path)
		require.NoError(t, err)
		line := fmt.Sprintf("%s = %s %+v %q", name, firstNames[stat.Ino], attributesOf(&stat), xattrs)
		if entry.Type().IsRegular() {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			line += digest(data)
		}
		lines = append(lines, line)
		return nil
	}))
	return lines
}

func xattrsOf(path string) (all []string, err error) {
	names, err := probe.XattrNames(path)
	for _, name := range names {
		value, err := probe.Xattr(path, name)
		all = append(all, fmt.Sprint(name, "=", value, err))
	}
	return all, err
}
