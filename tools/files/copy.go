package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/tools/progress"
	"github.com/dfs/dfs/tools/term"
	"github.com/dfs/dfs/tools/transfer"
	"github.com/dfs/dfs/tools/tree"
)

const maxJobs = 256

// Copy is put, get, getmerge and cp. Its last operand is the destination.
type Copy struct {
	transfer.Options
	// Transfer is transfer.Put, Get, Merge or Copy.
	Transfer func(ctx context.Context, c *client.Client, sources []string, dest string, o transfer.Options) error
	// Archive is Recursive and Preserve.
	Archive, Verbose, Quiet bool
}

// Run implements Command.
func (c *Copy) Run(s *Shell, operands []string) error {
	if err := c.check(); err != nil {
		return err
	}
	sources, dest := operands[:len(operands)-1], operands[len(operands)-1]
	// The bar must not run into what is typed, or into what reaches the screen through a pipe.
	in, _ := s.In.(io.Writer)
	if typed := slices.Contains(sources, transfer.Standard) && term.IsTerminal(in); !c.Quiet && !typed && dest != transfer.Standard {
		s.bar = progress.Start(s.Err)
		defer s.bar.Stop()
	}
	o := c.Options
	o.Recursive, o.Preserve = o.Recursive || c.Archive, o.Preserve || c.Archive
	o.In, o.Out, o.Bar, o.Failed = s.In, s.Out, s.bar, s.report
	o.Copied = func(pair tree.Pair) { s.tell(c.Verbose, "%q -> %q", pair.From, pair.To) }
	return c.Transfer(s.ctx, s.client, sources, dest, o)
}

func (c *Copy) check() error {
	switch copies, size := c.Layout.Replication, c.Layout.BlockSize; {
	case c.Append && c.NoClobber:
		return errors.New("--append and -n exclude each other")
	case c.Jobs < 1 || c.Jobs > maxJobs:
		return fmt.Errorf("--jobs must be from 1 to %d, not %d", maxJobs, c.Jobs)
	case copies < 0 || copies > posix.MaxReplication:
		return fmt.Errorf("--replication must be from 1 to %d, not %d", posix.MaxReplication, copies)
	case size != 0 && (size < posix.MinBlockSize || size > posix.MaxBlockSize):
		return fmt.Errorf("--block-size must be from %s to %s, not %s", term.Size(posix.MinBlockSize), term.Size(posix.MaxBlockSize), term.Size(size))
	}
	return nil
}
