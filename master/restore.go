package master

import (
	"errors"
	"io"

	"github.com/dfs/dfs/internal/datadir"
	"github.com/dfs/dfs/master/replica"
)

// Restore makes an empty directory into that of a lone master with the metadata of a backup.
func Restore(path string, backup io.Reader) error {
	dir, err := datadir.Open(path, "master")
	if err != nil {
		return err
	}
	return errors.Join(replica.Restore(dir.Path(), backup), dir.Close())
}
