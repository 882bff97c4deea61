package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/dfs/dfs/tools/files"
	"github.com/dfs/dfs/tools/term"
)

const (
	jsonUsage  = "print a JSON array"
	humanUsage = "print sizes such as 1.5K and 20G"
)

func readingCommands() []fileCommand {
	return []fileCommand{lsCommand(), statCommand(), catCommand(), tailCommand(), duCommand(), dfCommand(), checksumCommand(), locateCommand()}
}

func pathOrInput(int, bool) operandKind { return inDfsOrInput }

func lsCommand() fileCommand {
	return fileCommand{
		use: "ls [PATH...]", short: "List directories, by default the root",
		long: "Names are sorted by their bytes. A terminal gets control characters as escapes, and a pipe gets names as they are.",
		example: `  dfs ls -lh /logs
  dfs ls /.snapshots
  dfs ls -R --json /data | jq -r '.[] | select(.replication < 3) | .path'`,
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Ls)
			flags.BoolVarP(&c.Long, "long", "l", false, "show mode, links, owner, size and time")
			flags.BoolVarP(&c.Numeric, "numeric-uid-gid", "n", false, "like -l, with numbers for owners")
			flags.BoolVarP(&c.Human, "human-readable", "h", false, humanUsage)
			flags.BoolVarP(&c.Inode, "inode", "i", false, "show inode numbers")
			flags.BoolVarP(&c.Classify, "classify", "F", false, "mark directories with /, programs with *, links with @, FIFOs with | and sockets with =")
			flags.BoolVarP(&c.OneALine, "single-column", "1", false, "one name a line, even on a terminal")
			flags.BoolVarP(&c.All, "all", "a", false, "also names that start with a dot")
			flags.BoolVarP(&c.AlmostAll, "almost-all", "A", false, "like -a, without . and ..")
			flags.BoolVarP(&c.Directory, "directory", "d", false, "list directories themselves, not what they hold")
			flags.BoolVarP(&c.Recursive, "recursive", "R", false, "also list subdirectories")
			flags.BoolVarP(&c.ByTime, "by-time", "t", false, "newest first")
			flags.BoolVarP(&c.BySize, "by-size", "S", false, "largest first")
			flags.BoolVarP(&c.Unsorted, "unsorted", "U", false, "in order of creation; a pipe gets the first names of a huge directory at once")
			flags.BoolVarP(&c.Reverse, "reverse", "r", false, "reverse the order")
			flags.BoolVar(&c.JSON, "json", false, jsonUsage)
			return c
		},
	}
}

func statCommand() fileCommand {
	return fileCommand{
		use: "stat PATH...", short: "Show the attributes of files", needs: []string{"PATH"},
		long: `A format has these directives, each with an optional width such as %-8s:

  %n name        %N quoted name, and target     %F type
  %s size        %b blocks, of %B bytes         %i inode      %h links
  %a octal mode  %A mode as in ls               %f raw mode
  %u %U owner    %g %G group
  %x %y %z       times of access, modification and change; %X %Y %Z in seconds
  %r replication %o block size`,
		example: "  dfs stat /data/big.bin\n  dfs stat -c '%s %r %n' /data/big.bin",
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Stat)
			flags.BoolVarP(&c.Dereference, "dereference", "L", false, "follow symbolic links")
			flags.StringVarP(&c.Format, "format", "c", "", "print `FORMAT` and a newline for each file")
			flags.BoolVar(&c.JSON, "json", false, jsonUsage)
			return c
		},
	}
}

func catCommand() fileCommand {
	return fileCommand{
		use: "cat PATH...", short: "Print files", long: "A PATH of - is standard input.", needs: []string{"PATH"}, kind: pathOrInput,
		example: "  dfs cat /logs/monday.gz /logs/tuesday.gz | zcat | less",
		define:  func(*pflag.FlagSet) files.Command { return new(files.Cat) },
	}
}

func tailCommand() fileCommand {
	return fileCommand{
		use: "tail [-f] PATH...", short: "Print the last lines of files, and follow what is appended", needs: []string{"PATH"},
		example: "  dfs tail -f /logs/app.log\n  dfs tail -n +2 /data/table.csv    # all but the first line",
		define: func(flags *pflag.FlagSet) files.Command {
			c := &files.Tail{Interval: 200 * time.Millisecond}
			flags.StringVarP(&c.Lines, "lines", "n", "10", "the last `N` lines, or with +N all from line N")
			flags.StringVarP(&c.Bytes, "bytes", "c", "", "the last `SIZE` bytes, or with +SIZE all from that byte")
			flags.BoolVarP(&c.Follow, "follow", "f", false, "go on printing as the file grows, even if it is renamed")
			flags.BoolVarP(&c.FollowName, "follow-name", "F", false, "like -f, but turn to a new file that takes the name, as logs rotate")
			flags.BoolVarP(&c.Quiet, "quiet", "q", false, "never print names")
			flags.BoolVarP(&c.Verbose, "verbose", "v", false, "print the name even of a single file")
			count := "" // In `tail -20 PATH` it looks like flags.
			addShortWord(flags, "0123456789", func(digit string) {
				count += digit
				_ = flags.Set("lines", count) // Any text will do.
			})
			flags.VarP((*seconds)(&c.Interval), "sleep-interval", "s", "how often to look for more; a bare number is seconds")
			return c
		},
	}
}

// seconds is a duration flag that needs no unit.
type seconds time.Duration

func (s *seconds) Set(text string) error {
	err := (*term.DurationFlag)(s).Set(text)
	if err != nil && (*term.DurationFlag)(s).Set(text+"s") == nil {
		return nil
	}
	return err
}

func (s *seconds) Type() string   { return (*term.DurationFlag)(s).Type() }
func (s *seconds) String() string { return (*term.DurationFlag)(s).String() }

func duCommand() fileCommand {
	return fileCommand{
		use: "du [PATH...]", short: "Add up the space that trees take",
		long: `Sizes are in KiB. They leave out holes and replication, and a file with several names counts once.
A directory with a quota is not walked if only its total is asked for, so -s answers at once.`,
		example: "  dfs du -sh /projects/alpha\n  dfs du -h -d 1 / | sort -h",
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Du)
			flags.BoolVarP(&c.Summarize, "summarize", "s", false, "only a total for each PATH")
			flags.IntVarP(&c.MaxDepth, "max-depth", "d", -1, "only lines for `N` levels below each PATH; -1 is all")
			flags.BoolVarP(&c.All, "all", "a", false, "also lines for files")
			flags.BoolVarP(&c.Total, "total", "c", false, "end with a grand total")
			flags.BoolVarP(&c.Human, "human-readable", "h", false, humanUsage)
			flags.BoolVarP(&c.KiB, "kibibytes", "k", false, "sizes in KiB, even with -b")
			flags.BoolVarP(&c.MiB, "mebibytes", "m", false, "sizes in MiB")
			flags.BoolVar(&c.Apparent, "apparent-size", false, "add up lengths, holes included")
			flags.BoolVarP(&c.Bytes, "bytes", "b", false, "like --apparent-size, in bytes")
			flags.BoolVar(&c.JSON, "json", false, jsonUsage)
			return c
		},
	}
}

func dfCommand() fileCommand {
	return fileCommand{
		use: "df [PATH...]", short: "Show the room for files",
		long: `Below a quota on bytes, the figures are those of the quota with the least room. Elsewhere they are the
cluster's, divided by the replication of the root; ` + "`dfs status`" + ` shows the disks' own.`,
		example: "  dfs df -h\n  dfs df -h /projects/alpha",
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Df)
			flags.BoolVarP(&c.Inodes, "inodes", "i", false, "count files, which only a quota limits; without one the figures are 0")
			flags.BoolVarP(&c.Human, "human-readable", "h", false, humanUsage)
			flags.BoolVar(&c.JSON, "json", false, jsonUsage)
			return c
		},
	}
}

func checksumCommand() fileCommand {
	return fileCommand{
		use: "checksum PATH...", short: "Print checksums of files, as sha256sum does", needs: []string{"PATH"}, kind: pathOrInput,
		long:    "It reads every byte, so the result does not depend on how a file is stored. A PATH of - is standard input.",
		example: "  dfs checksum /data/big.bin - < big.bin    # two equal sums\n  dfs checksum -a md5 /data/big.bin",
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Checksum)
			flags.StringVarP(&c.Algorithm, "algorithm", "a", "sha256", "`NAME`: sha256, sha512, sha1, md5 or crc32c")
			flags.BoolVar(&c.JSON, "json", false, jsonUsage)
			return c
		},
	}
}

func locateCommand() fileCommand {
	return fileCommand{
		use: "locate PATH...", short: "Show which chunkds hold each part of a file", needs: []string{"PATH"},
		long:    "The nearest chunkd comes first. Holes are left out.",
		example: "  dfs locate /data/big.bin\n  dfs locate --json /data/big.bin | jq -r '.[].ranges[].chunkds[0]'",
		define: func(flags *pflag.FlagSet) files.Command {
			c := new(files.Locate)
			flags.BoolVar(&c.JSON, "json", false, jsonUsage)
			return c
		},
	}
}
