package main

import (
	"github.com/spf13/pflag"

	"github.com/dfs/dfs/tools/files"
)

func changingCommands() []fileCommand {
	return []fileCommand{mvCommand(), rmCommand(), mkdirCommand(), chmodCommand(), chownCommand(), truncateCommand()}
}

func wordAndPaths(index int, _ bool) operandKind {
	if index == 0 {
		return notAPath
	}
	return inDfs
}

func mvCommand() fileCommand {
	return fileCommand{
		use: "mv SOURCE... DEST", short: "Rename files, or move them into a directory", needs: []string{"SOURCE", "DEST"}, takesTarget: true,
		long:    "Each move is atomic, and replaces a file that has the name.",
		example: "  dfs mv /incoming/a.csv /incoming/b.csv /done/\n  dfs mv -n /draft /final",
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Mv)
			flags.BoolVarP(&c.NoClobber, "no-clobber", "n", false, "leave existing files alone")
			flags.BoolP("force", "f", false, "accepted for scripts: mv never asks")
			flags.BoolVarP(&c.NoTargetDirectory, "no-target-directory", "T", false, "move onto DEST, not into it")
			flags.BoolVarP(&c.Verbose, "verbose", "v", false, "name each file that is moved")
			return c
		},
	}
}

func rmCommand() fileCommand {
	return fileCommand{
		use: "rm [-r] PATH...", short: "Remove files and directories",
		long:    "It never asks, never follows a symbolic link, and refuses the root. There is no trash; a snapshot keeps what it had.",
		example: "  dfs rm /scratch/old.bin\n  dfs rm -rf /scratch/run-17",
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Rm)
			addRecursiveFlags(flags, &c.Recursive, "remove directories with all that they hold")
			flags.BoolVarP(&c.Dir, "dir", "d", false, "remove empty directories")
			flags.BoolVarP(&c.Force, "force", "f", false, "a missing PATH is no error")
			flags.BoolVarP(&c.Verbose, "verbose", "v", false, "name each file that is removed")
			return c
		},
	}
}

func mkdirCommand() fileCommand {
	return fileCommand{
		use: "mkdir [-p] PATH...", short: "Make directories", needs: []string{"PATH"},
		example: "  dfs mkdir -p /projects/alpha/logs\n  dfs mkdir -m 1777 /tmp",
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Mkdir)
			flags.BoolVarP(&c.Parents, "parents", "p", false, "also make missing parents; an existing directory is no error")
			flags.StringVarP(&c.Mode, "mode", "m", "", "give them `MODE`, as in chmod, whatever the umask")
			flags.BoolVarP(&c.Verbose, "verbose", "v", false, "name each directory that is made")
			return c
		},
	}
}

func chmodCommand() fileCommand {
	removed := "" // In `chmod -wx PATH` the mode looks like flags.
	return fileCommand{
		use: "chmod [-R] MODE PATH...", short: "Change permissions", needs: []string{"MODE", "PATH"}, kind: wordAndPaths,
		long:    "MODE is octal, or symbolic as in chmod(1). Symbolic links below a directory are not followed.",
		example: "  dfs chmod 640 /docs/report.pdf\n  dfs chmod -R go-w,a+rX /public",
		implied: func() []string {
			if removed == "" {
				return nil
			}
			return []string{"-" + removed}
		},
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Chmod)
			flags.BoolVarP(&c.Recursive, "recursive", "R", false, "also everything below a directory")
			flags.BoolVarP(&c.Verbose, "verbose", "v", false, "name each file")
			addShortWord(flags, "rwxXst", func(letter string) { removed += letter })
			return c
		},
	}
}

func chownCommand() fileCommand {
	return fileCommand{
		use: "chown [-R] OWNER[:GROUP] PATH...", short: "Change owners and groups", needs: []string{"OWNER", "PATH"}, kind: wordAndPaths,
		long:    "dfs stores numbers, and names are looked up on this machine. :GROUP changes only the group, and OWNER: takes the owner's login group.",
		example: "  dfs chown -R 1001:users /projects/alpha\n  dfs chown :staff /docs/report.pdf",
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Chown)
			flags.BoolVarP(&c.Recursive, "recursive", "R", false, "also everything below a directory, without following symbolic links")
			flags.BoolVarP(&c.NoDereference, "no-dereference", "h", false, "change a symbolic link, not its target")
			flags.BoolVarP(&c.Verbose, "verbose", "v", false, "name each file")
			return c
		},
	}
}

func truncateCommand() fileCommand {
	return fileCommand{
		use: "truncate -s SIZE PATH...", short: "Shorten or extend files", needs: []string{"PATH"},
		long: `A missing file is created, and added bytes are a hole. SIZE may start with + or - to add or take away,
< or > for at most or at least, and / or % to round down or up to a multiple.`,
		example: "  dfs truncate -s 0 /logs/app.log\n  dfs truncate -s +10G /vm/disk.img",
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Truncate)
			flags.StringVarP(&c.Size, "size", "s", "", "the new `SIZE`")
			flags.BoolVarP(&c.NoCreate, "no-create", "c", false, "skip missing files")
			return c
		},
	}
}
