package bench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
)

// shape is a kind of tree.
type shape struct {
	about string
	// files is the usual number of files, of which each directory has perDir.
	files, perDir int
	// chain is how many directories nest before the next starts at the top again.
	chain int
	// Sizes are spread evenly on a logarithmic scale.
	smallest, largest float64
}

var shapes = map[string]shape{
	"source": {"files of 256 bytes to 64 KiB, like source code", 4000, 12, 4, 256, 64 << 10},
	"tiny":   {"files of up to 512 bytes, 500 to a directory", 20000, 500, 1, 16, 512},
	"deep":   {"files of up to 16 KiB, in directories nested 32 deep", 4000, 2, 32, 256, 16 << 10},
	"medium": {"files of 100 KiB to 10 MiB", 300, 20, 2, 100 << 10, 10 * mib},
}

// Shapes returns the names of the kinds of tree.
func Shapes() []string { return slices.Sorted(maps.Keys(shapes)) }

// tree lists directories, parents first.
type tree []directory

type directory struct {
	name  string
	files []file
}

type file struct {
	name string
	content
}

// grow plans a tree, which is the same for the same seed.
func (s shape) grow(root string, files int, seed uint64) tree {
	t, random := tree{{name: root}}, rand.New(rand.NewPCG(seed, 0))
	for n := range files {
		if n%s.perDir == 0 {
			parent := t[len(t)-1].name
			if n/s.perDir%s.chain == 0 {
				parent = root
			}
			t = append(t, directory{name: fmt.Sprint(parent, "/dir", len(t))})
		}
		dir, size := &t[len(t)-1], s.smallest*math.Pow(s.largest/s.smallest, random.Float64())
		dir.files = append(dir.files, file{fmt.Sprint(dir.name, "/file", n), content{seed: random.Uint64(), size: int64(size)}})
	}
	return t
}

func (t tree) totals() (files, bytes int64) {
	for _, dir := range t {
		for _, f := range dir.files {
			files, bytes = files+1, bytes+f.size
		}
	}
	return files, bytes
}

// visit calls enter for each directory and then use for its files, which it counts.
func (t tree) visit(enter func(dir string) error, use func(file) error) (files int64, err error) {
	for _, dir := range t {
		if err := enter(dir.name); err != nil {
			return 0, err
		}
		for _, f := range dir.files {
			if err := use(f); err != nil {
				return 0, err
			}
			files++
		}
	}
	return files, nil
}

func (j *job) writeTree(ctx context.Context) (int64, error) {
	return j.tree.visit(j.writer.Mkdir, func(f file) error {
		return withFile(j.writer, f.name, createNew, func(open File) error { return f.writeTo(ctx, open) })
	})
}

func (j *job) list(dir string) error {
	_, err := j.reader.ReadDir(dir)
	return err
}

func (j *job) evictTree() error {
	_, err := j.tree.visit(j.list, func(f file) error { return j.reader.Evict(f.name) })
	return err
}

func (j *job) readTree(ctx context.Context) (int64, error) {
	return j.tree.visit(j.list, func(f file) error { return j.read(ctx, f.name, os.O_RDONLY, f.content) })
}

func (j *job) statTree(ctx context.Context) (int64, error) {
	files, bytes, err := j.walk(ctx, j.tree[0].name)
	if wantFiles, wantBytes := j.tree.totals(); err == nil && (files != wantFiles || bytes != wantBytes) {
		err = fmt.Errorf("the tree has %d files of %d bytes, but %d files of %d bytes were written", files, bytes, wantFiles, wantBytes)
	}
	return files, err
}

func (j *job) walk(ctx context.Context, name string) (files, bytes int64, err error) {
	info, err := j.reader.Lstat(name)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return 0, 0, err
	}
	if !info.IsDir() {
		return 1, info.Size(), nil
	}
	entries, err := j.reader.ReadDir(name)
	for _, entry := range entries {
		f, b, err := j.walk(ctx, name+"/"+entry.Name())
		if err != nil {
			return 0, 0, err
		}
		files, bytes = files+f, bytes+b
	}
	return files, bytes, err
}

func (j *job) removeTree(context.Context) (int64, error) {
	files, _ := j.tree.totals()
	return files, j.writer.RemoveAll(j.tree[0].name)
}
