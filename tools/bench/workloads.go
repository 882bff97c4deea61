package bench

import (
	"context"
	"fmt"
	"strings"
)

// workload is one row of a report.
type workload struct {
	name, unit, about string
	// after names the workload that makes the files for this one.
	after string
	// copies is how often the big file may come to lie in memory, on clients and servers.
	copies int
	// evict drops what is to be read from the page cache, where there is only one folder.
	evict func(*job) error
	// run returns how many units it did.
	run func(*job, context.Context) (int64, error)
}

// Readers is how many read at once in rand-read-8, for each job.
const Readers = 8

// workloads is in the order in which they run.
var workloads = []workload{
	{name: "write-big", unit: "MiB/s", about: "write a big file and close it", copies: 5, run: (*job).writeBig},
	{name: "write-big-fsync", unit: "MiB/s", about: "write a big file and fsync it", copies: 5, run: (*job).writeSynced},
	{name: "read-big", unit: "MiB/s", about: "read the big file", after: "write-big", copies: 3, evict: (*job).evictBig, run: (*job).readBig},
	{name: "rand-read", unit: "IOPS", about: "read random 4 KiB with O_DIRECT", after: "write-big-fsync", run: randomReaders(1)},
	{name: "rand-read-8", unit: "IOPS", about: "the same, with eight readers", after: "write-big-fsync", run: randomReaders(Readers)},
	{name: "rand-write", unit: "IOPS", about: "overwrite random 4 KiB, a sixteenth of the file, and fsync", after: "write-big", run: (*job).rewrite},
	{name: "read-rewritten", unit: "MiB/s", about: "read that file with O_DIRECT", after: "rand-write", run: (*job).readRewritten},
	{name: "append-fsync", unit: "ops/s", about: "append 4 KiB and fsync", run: (*job).appendSynced},
	{name: "db-commit", unit: "commits/s", about: "change two pages under a rollback journal, as SQLite does", run: (*job).commit},
	{name: "create-empty", unit: "files/s", about: "create empty files in one directory", run: (*job).createEmpty},
	{name: "write-tree", unit: "files/s", about: "write a tree of files", run: (*job).writeTree},
	{name: "stat-tree", unit: "files/s", about: "list the tree and stat every file", after: "write-tree", run: (*job).statTree},
	{name: "read-tree", unit: "files/s", about: "read every file", after: "write-tree", evict: (*job).evictTree, run: (*job).readTree},
	{name: "rm-tree", unit: "files/s", about: "remove the tree", after: "write-tree", run: (*job).removeTree},
	{name: "handoff", unit: "rounds/s", about: "rewrite a file, and wait until the second folder shows it", run: (*job).handoff},
}

// Workloads returns the names of all workloads.
func Workloads() (names []string) {
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

// Help describes each workload and each shape in a line.
func Help() string {
	var text strings.Builder
	text.WriteString("Workloads:")
	for _, w := range workloads {
		fmt.Fprintf(&text, "\n  %-16s %s", w.name, w.about)
	}
	text.WriteString("\n\nShapes of the tree:")
	for _, name := range Shapes() {
		fmt.Fprintf(&text, "\n  %-16s %d %s", name, shapes[name].files, shapes[name].about)
	}
	return text.String()
}
