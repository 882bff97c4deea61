package files

import (
	"cmp"
	"context"
	"io/fs"
	"path"
	"strings"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/term"
	"github.com/dfs/dfs/tools/tree"
)

// Complete lists the paths that start with a prefix, as far as it gets before ctx ends.
// Directories end in a slash. Names that a shell would print raw are left out.
func Complete(ctx context.Context, c *client.Client, prefix string) (paths []string) {
	const most = 10_000
	dirName, start := path.Split(cmp.Or(prefix, "/"))
	dir, err := c.Open(ctx, dirName)
	if err != nil {
		return nil
	}
	defer dir.Close()
	_ = tree.Entries(ctx, dir, func(entry fs.DirEntry) {
		name := entry.Name()
		if !strings.HasPrefix(name, start) || start == "" && name[0] == '.' || term.Clean(name) != name || len(paths) == most {
			return
		}
		isDir := entry.IsDir()
		if entry.Type() == fs.ModeSymlink {
			target, err := c.Stat(ctx, dirName+name)
			isDir = err == nil && target.IsDir()
		}
		if isDir {
			name += "/"
		}
		paths = append(paths, dirName+name)
	})
	return paths
}
