package options

import (
	"fmt"
	"path"
	"strings"

	"github.com/dfs/dfs/internal/masters"
)

// Source is what is mounted: MASTERS:/PATH.
type Source struct {
	// Text is as the user wrote it. mount -a looks for just that in /proc/mounts.
	Text string
	// Masters is nil for ":/PATH", which means the default cluster.
	Masters []string
	Path    string
}

// ParseSource parses MASTERS:/PATH. Without a path it means the root.
func ParseSource(text string) (Source, error) {
	list, subtree, hasPath := strings.Cut(text, ":/")
	source := Source{Text: text, Path: path.Clean("/" + subtree)}
	if list == "" && hasPath {
		return source, nil
	}
	var err error
	if source.Masters, err = masters.Parse(strings.TrimSuffix(list, ":")); err != nil {
		return Source{}, fmt.Errorf("source %q is not MASTERS:/PATH: %w", text, err)
	}
	return source, nil
}
