package main

import (
	"github.com/spf13/pflag"

	"github.com/dfs/dfs/tools/files"
	"github.com/dfs/dfs/tools/term"
	"github.com/dfs/dfs/tools/transfer"
	"github.com/dfs/dfs/tools/tree"
)

const (
	copyHelp = `The operands are those of cp: sources go into the last operand if that is a directory, and DIR/. stands for
what DIR holds. Holes are kept, and with -r so are symbolic links, hard links and special files.

A file gets its name only when it is whole. One that it replaces stays until then, and passes on its owner and mode;
its other hard links keep the old bytes. Inside a directory, a symbolic link or special file is replaced, not written to.`
	byPathHelp = `As with cp, copies are made by path: whoever can swap a destination directory for a symbolic link meanwhile can redirect them.`
	rerunHelp  = `A rerun skips the files that are done. It compares their bytes, unless they are of 8 MiB or more and
~/.cache/dfs/receipts shows that neither side has changed since they were last the same.`
)

func copyingCommands() []fileCommand {
	return []fileCommand{putCommand(), getCommand(), getmergeCommand(), cpCommand()}
}

func sourcesAndDest(sources, dest operandKind) func(int, bool) operandKind {
	return func(_ int, last bool) operandKind {
		if last {
			return dest
		}
		return sources
	}
}

func addCopyFlags(flags *pflag.FlagSet, c *files.Copy) *files.Copy {
	addRecursiveFlags(flags, &c.Recursive, "copy directories, and links as links")
	flags.BoolVarP(&c.Preserve, "preserve", "p", false, "keep mode, times, ACLs, extended attributes and, where allowed, the owner")
	flags.BoolVarP(&c.Archive, "archive", "a", false, "the same as -rp")
	flags.BoolVarP(&c.NoClobber, "no-clobber", "n", false, "leave existing files alone")
	flags.BoolVarP(&c.Force, "force", "f", false, "also replace write-protected files")
	flags.BoolVarP(&c.NoTargetDirectory, "no-target-directory", "T", false, "copy onto the last operand, not into it")
	flags.BoolVarP(&c.Verbose, "verbose", "v", false, "name each file that is copied")
	flags.BoolVarP(&c.Quiet, "quiet", "q", false, "no progress bar, even on a terminal")
	flags.IntVarP(&c.Jobs, "jobs", "j", tree.DefaultJobs, "work on `N` files at once")
	return c
}

func addCompareFlag(flags *pflag.FlagSet, c *files.Copy) *files.Copy {
	flags.BoolVar(&c.Compare, "compare", false, "compare the bytes of every existing file, whatever the receipts say")
	return c
}

func putCommand() fileCommand {
	return fileCommand{
		use: "put LOCAL... PATH", short: "Copy local files into dfs", needs: []string{"LOCAL", "PATH"}, kind: sourcesAndDest(onThisMachine, inDfs),
		long: copyHelp + "\n" + byPathHelp + "\nA LOCAL of - is standard input.\n\n" + rerunHelp,
		example: `  dfs put report.pdf /docs/
  dfs put -rp photos /backup/    # makes or completes /backup/photos
  dfs put --replication 2 --block-size 256M big.bin /scratch/
  date | dfs put --append - /logs/runs`,
		define: func(flags *pflag.FlagSet) files.Command {
			c := addCompareFlag(flags, addCopyFlags(flags, &files.Copy{Transfer: transfer.Put}))
			flags.BoolVar(&c.Append, "append", false, "add the sources to the end of the file PATH; after an interrupt, what was added stays")
			flags.IntVar(&c.Layout.Replication, "replication", 0, "keep `N` copies of new files (default that of the directory)")
			flags.Var((*term.SizeFlag)(&c.Layout.BlockSize), "block-size", "the most bytes in a block of new files (default that of the directory)")
			return c
		},
	}
}

func getCommand() fileCommand {
	return fileCommand{
		use: "get PATH... LOCAL", short: "Copy files out of dfs", needs: []string{"PATH", "LOCAL"}, kind: sourcesAndDest(inDfs, onThisMachine),
		long: copyHelp + "\nNothing is written outside LOCAL, whatever links it holds. A LOCAL of - is standard output.\n\n" + rerunHelp,
		example: `  dfs get /docs/report.pdf .
  dfs get -rp /.snapshots/monday/photos /tmp/
  dfs get /backup/home.tar - | tar -x`,
		define: func(flags *pflag.FlagSet) files.Command {
			return addCompareFlag(flags, addCopyFlags(flags, &files.Copy{Transfer: transfer.Get}))
		},
	}
}

func getmergeCommand() fileCommand {
	return fileCommand{
		use: "getmerge PATH... LOCAL", short: "Join files into one local file", needs: []string{"PATH", "LOCAL"}, kind: sourcesAndDest(inDfs, onThisMachine),
		long: `A directory stands for its files, sorted by name, without those of its subdirectories.
LOCAL appears only when it is whole. A LOCAL of - is standard output.`,
		example: "  dfs getmerge /jobs/42/output result.csv",
		define: func(flags *pflag.FlagSet) files.Command {
			c := &files.Copy{Transfer: transfer.Merge, Options: transfer.Options{Jobs: 1}}
			flags.BoolVar(&c.Newline, "nl", false, "add a newline after each file")
			flags.BoolVarP(&c.Force, "force", "f", false, "also replace a write-protected file")
			flags.BoolVarP(&c.Quiet, "quiet", "q", false, "no progress bar, even on a terminal")
			return c
		},
	}
}

func cpCommand() fileCommand {
	return fileCommand{
		use: "cp SOURCE... DEST", short: "Copy files inside dfs, without moving their bytes", needs: []string{"SOURCE", "DEST"}, takesTarget: true,
		long: copyHelp + "\n" + byPathHelp + "\n\nA copy shares its source's blocks until one of them is changed. With -p it also keeps the replication and block size.",
		example: `  dfs cp /data/big.bin /data/big.bin.old
  dfs cp -a /.snapshots/monday/projects/alpha /projects/alpha-monday`,
		define: func(flags *pflag.FlagSet) files.Command {
			return addCopyFlags(flags, &files.Copy{Transfer: transfer.Copy})
		},
	}
}
