// Command bench runs `dfs bench` on dfs and on the other network filesystems that
// are installed, and prints a Markdown table. It needs root and ip(8).
//
//	bench [--rounds N] [--systems A,B] [--dfs PROGRAM] [-- ARGUMENTS OF DFS BENCH]
//
// The systems take turns. Each turn has a new cluster with three copies and default
// settings, mounted twice, in network, mount and process namespaces of its own.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dfs/dfs/tools/bench"
)

// turnVariable names the system and the directory of a process that runs one turn.
const turnVariable = "_DFS_BENCH_TURN"

var (
	rounds  = flag.Int("rounds", 3, "how many turns each system gets")
	chosen  = flag.String("systems", "", "which of "+strings.Join(names(systems), ",")+" to run (default all that are installed)")
	program = flag.String("dfs", "bin/dfs", "the dfs `program`")
	timeout = flag.Duration("timeout", 15*time.Minute, "the longest that a turn may take")
)

func main() {
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	run := compare
	if os.Getenv(turnVariable) != "" {
		run = runTurn
	}
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context) error {
	if os.Geteuid() != 0 {
		return errors.New("namespaces and mounts need root")
	}
	list, err := choose(*chosen)
	if err != nil {
		return err
	}
	results := table{systems: list, rounds: *rounds}
	var failures []error
	for round := 1; round <= *rounds; round++ {
		for _, s := range list {
			if ctx.Err() != nil {
				break
			}
			start := time.Now()
			report, err := takeTurn(ctx, s)
			results.add(s.name, report.Results)
			fmt.Fprintf(os.Stderr, "round %d of %s took %v\n", round, s.name, time.Since(start).Round(time.Second))
			if err != nil {
				failures = append(failures, fmt.Errorf("round %d of %s: %w", round, s.name, err))
			}
		}
		if ctx.Err() != nil {
			results.rounds = max(round-1, 1)
			break
		}
	}
	results.print(os.Stdout)
	return errors.Join(failures...)
}

func choose(list string) (picked []system, err error) {
	if list == "" {
		for _, s := range systems {
			if err := s.installed(); err != nil {
				fmt.Fprintf(os.Stderr, "leaving out %s: %v\n", s.name, err)
			} else {
				picked = append(picked, s)
			}
		}
		return picked, nil
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.Index(names(systems), name)
		if i < 0 {
			return nil, fmt.Errorf("no system is called %q; there are %s", name, strings.Join(names(systems), ", "))
		}
		if err := systems[i].installed(); err != nil {
			return nil, err
		}
		picked = append(picked, systems[i])
	}
	return picked, nil
}

// takeTurn runs this program again, as the first process of new namespaces. When
// that ends, for whatever reason, the kernel ends all its daemons and mounts.
func takeTurn(ctx context.Context, s system) (report bench.Report, err error) {
	dir, err := os.MkdirTemp("", "bench-")
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if dir, err = filepath.Abs(dir); err != nil {
		return report, err
	}
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), turnVariable+"="+s.name+":"+dir), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL,
		Setpgid: true, // Ctrl-C is for us alone.
	}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	output, err := cmd.Output()
	if len(output) > 0 {
		err = errors.Join(err, json.Unmarshal(output, &report))
	}
	return report, err
}
