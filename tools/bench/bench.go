// Package bench times everyday work on any filesystem, and checks every byte that
// it reads back.
package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"
)

// Config describes a run.
type Config struct {
	// First is written to. Second, if set, is the same folder by way of another
	// client, and is read from.
	First, Second Folder
	// Only names the workloads to report; by default all that the folders allow.
	Only []string
	// Size is the bytes of a big file, and Files the number of files in a tree;
	// zero Files suits the shape. The jobs divide both among themselves.
	Size  int64
	Files int
	Shape string
	Jobs  int
	// Time is how long the workloads that repeat one small step go on.
	Time time.Duration
	// Settle has this machine rest before each workload, for servers that run on it.
	Settle bool
}

// Result is the speed of one workload, summed over the jobs. Higher is better.
type Result struct {
	Workload string  `json:"workload"`
	Unit     string  `json:"unit"`
	Rate     float64 `json:"rate"`
	Seconds  float64 `json:"seconds"`
}

// FormatRate rounds a rate for people.
func FormatRate(rate float64) string {
	if rate < 10 {
		return fmt.Sprintf("%.1f", rate)
	}
	return humanize.Comma(int64(math.Round(rate)))
}

// Report is the results of a run, with what a reader must know about them.
type Report struct {
	Notes   []string `json:"notes"`
	Results []Result `json:"results"`
}

// Check says what is wrong with the settings.
func (c Config) Check() error {
	for _, name := range c.Only {
		if !slices.Contains(Workloads(), name) {
			return fmt.Errorf("no workload is called %q; there are %s", name, strings.Join(Workloads(), ", "))
		}
	}
	switch {
	case !slices.Contains(Shapes(), c.Shape):
		return fmt.Errorf("no shape is called %q; there are %s", c.Shape, strings.Join(Shapes(), ", "))
	case c.Jobs < 1 || c.Jobs > maxJobs:
		return fmt.Errorf("the number of jobs must be from 1 to %d", maxJobs)
	case c.Size/mib < int64(c.Jobs):
		return errors.New("the size must be at least 1 MiB for each job")
	case c.Files != 0 && c.Files < c.Jobs || c.Files > maxFiles:
		return fmt.Errorf("the number of files must be from one for each job to %d", maxFiles)
	case c.Time <= 0:
		return errors.New("the time must be above zero")
	}
	return nil
}

const (
	maxJobs  = 256
	maxFiles = 10_000_000
)

// Notes says how the settings bear on the results.
func (c Config) Notes() []string {
	if c.Second != nil {
		return []string{}
	}
	return []string{"With one folder, files are dropped from the page cache before they are read. " +
		"Names and attributes may still be cached, and handoff is left out."}
}

// Run works in a new subdirectory, which it removes also when ctx ends. It passes
// on each result as soon as it has it. A failure ends only the workloads that need
// the failed one's files.
func Run(ctx context.Context, config Config, report func(Result)) (err error) {
	if err := config.Check(); err != nil {
		return err
	}
	if config.Second == nil && slices.Contains(config.Only, "handoff") {
		return errors.New("handoff needs a second folder")
	}
	dir := "dfs-bench-" + strings.ToLower(rand.Text()[:8])
	if err := config.First.Mkdir(dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, config.First.RemoveAll(dir)) }()
	jobs, err := newJobs(config, dir)
	if err != nil {
		return err
	}
	finished := map[string]bool{}
	for _, w := range workloads {
		if !config.needs(w) || w.after != "" && !finished[w.after] {
			continue
		}
		result, failure := measure(ctx, w, jobs, config)
		switch finished[w.name] = failure == nil; {
		case ctx.Err() != nil:
			return errors.Join(err, errors.New("interrupted"))
		case failure != nil:
			err = errors.Join(err, fmt.Errorf("%s: %w", w.name, failure))
		case config.wants(w):
			report(result)
		}
	}
	return err
}

func (c Config) wants(w workload) bool {
	if len(c.Only) == 0 {
		return w.name != "handoff" || c.Second != nil
	}
	return slices.Contains(c.Only, w.name)
}

// needs is also true of a workload that makes the files for a wanted one.
func (c Config) needs(w workload) bool {
	return c.wants(w) || slices.ContainsFunc(workloads, func(later workload) bool {
		return later.after == w.name && c.needs(later)
	})
}

func measure(ctx context.Context, w workload, jobs []*job, config Config) (Result, error) {
	if w.evict != nil && config.Second == nil {
		if _, err := together(len(jobs), func(i int) (int64, error) { return 0, w.evict(jobs[i]) }); err != nil {
			return Result{}, err
		}
	}
	if config.Settle {
		if err := Settle(int64(w.copies) * config.Size); err != nil {
			return Result{}, err
		}
	}
	start := time.Now()
	amount, err := together(len(jobs), func(i int) (int64, error) { return w.run(jobs[i], ctx) })
	seconds := time.Since(start).Seconds()
	return Result{w.name, w.unit, float64(amount) / seconds, seconds}, err
}

// together runs n pieces of work at once, and adds up how much they did.
func together(n int, work func(i int) (int64, error)) (total int64, err error) {
	var group errgroup.Group
	amounts := make([]int64, n)
	for i := range n {
		group.Go(func() (err error) {
			amounts[i], err = work(i)
			return err
		})
	}
	err = group.Wait()
	for _, amount := range amounts {
		total += amount
	}
	return total, err
}

// job is one of the programs that work at once, each in a directory of its own.
type job struct {
	writer, reader Folder
	dir            string
	time           time.Duration
	big, synced    content
	tree           tree
	buffer         []byte
}

func newJobs(config Config, dir string) ([]*job, error) {
	if config.Second != nil {
		if _, err := config.Second.Lstat(dir); err != nil {
			return nil, fmt.Errorf("the second folder does not show what is made in the first: %w", err)
		}
	}
	noise() // Before any clock starts.
	shape := shapes[config.Shape]
	size, files := config.Size/mib/int64(config.Jobs)*mib, max(cmp.Or(config.Files, shape.files)/config.Jobs, 1)
	jobs := make([]*job, config.Jobs)
	for i := range jobs {
		seed, dir := uint64(i), fmt.Sprint(dir, "/", i)
		jobs[i] = &job{
			writer: config.First, reader: cmp.Or(config.Second, config.First),
			dir: dir, time: config.Time, buffer: alignedBuffer(mib), tree: shape.grow(dir+"/tree", files, seed),
			big: content{seed: 2 * seed, size: size}, synced: content{seed: 2*seed + 1, size: size},
		}
		if err := config.First.Mkdir(dir); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

func (j *job) path(name string) string { return j.dir + "/" + name }

// repeat takes steps until the job's time is up, and counts them.
func (j *job) repeat(ctx context.Context, step func(n int64) error) (n int64, err error) {
	for start := time.Now(); err == nil && (n == 0 || time.Since(start) < j.time); n++ {
		err = cmp.Or(step(n), ctx.Err())
	}
	return n, err
}
