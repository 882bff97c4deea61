package main

import (
	"context"
	"errors"
	"io/fs"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/files"
)

// withClient lends a session. The timeout bounds its start and its end, not the work.
func (s *adminSettings) withClient(ctx context.Context, work func(*client.Client) error) error {
	connecting, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	c, err := client.Connect(connecting, client.Config{Masters: s.masterList, KeyFile: s.keyFile, Umask: new(fs.FileMode(files.Umask())), Log: s.logger()})
	if err != nil {
		return err
	}
	err = work(c)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timeout)
	defer cancel()
	return errors.Join(err, c.Close(closing))
}
