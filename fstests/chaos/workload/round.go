package workload

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// remountPause is the time between two looks at a mount that is down.
const remountPause = 50 * time.Millisecond

// job is one kind of work, which every client does in the job's directory.
type job interface {
	prepare(dir string, clients int) error
	step(w *worker) error
	verify(dir string, p promise) error
}

func newJobs() map[string]job {
	return map[string]job{
		"files": new(files), "log": new(appendLog), "pages": new(pages), "replace": new(replace),
		"names": new(names), "counter": new(counter),
		"links": &linearizable{draw: drawLink}, "registers": &linearizable{draw: drawRegister},
	}
}

// round is the other end of a Driver.
type round struct {
	jobs map[string]job
	// snapshot has the jobs as they were while one was taken.
	snapshot          map[string]job
	maxPause          time.Duration
	workers           []*worker
	stopped, blackout atomic.Bool

	mu       sync.Mutex
	progress Progress
}

// worker does one job on one client.
type worker struct {
	*rand.Rand
	round  *round
	client int
	// dir leads to the job's directory through one run of the mount daemon, so a step
	// never sees the bare mount point, and ends when that daemon does.
	dir string
	// unique is a number that no other step of the job has, and never zero. It grows.
	unique int
	steps  int // The round's mutex guards it.
}

func (r *round) Start(plan Plan, _ *bool) error {
	*r = round{jobs: newJobs(), maxPause: plan.MaxPause, progress: Progress{Fenced: make([][]string, len(plan.Dirs))}}
	for name, j := range r.jobs {
		dir := filepath.Join(plan.Dirs[0], name)
		if err := errors.Join(os.Mkdir(dir, 0o755), j.prepare(dir, len(plan.Dirs)), syncPath(dir), syncPath(plan.Dirs[0])); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.jobs {
		for client, dir := range plan.Dirs {
			w := &worker{Rand: rand.New(rand.NewPCG(plan.Seed, hash(name, client))), round: r, client: client, unique: 1 + client}
			r.workers = append(r.workers, w)
			r.progress.Running++
			go w.run(name, filepath.Join(dir, name), len(plan.Dirs))
		}
	}
	return nil
}

func (r *round) Progress(_ bool, p *Progress) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	*p = r.progress
	p.Fenced = slices.Clone(p.Fenced)
	for _, w := range r.workers {
		p.Steps = append(p.Steps, w.steps)
	}
	return nil
}

func (r *round) ExpectBlackout(bool, *bool) error {
	r.blackout.Store(true)
	return nil
}

func (r *round) Stop(bool, *bool) error {
	r.stopped.Store(true)
	return nil
}

func (r *round) Verify(dir string, _ *bool) error {
	if r.blackout.Load() {
		return verify(r.jobs, dir, synced)
	}
	return verify(r.jobs, dir, closed)
}

func verify(jobs map[string]job, dir string, p promise) (err error) {
	for name, j := range jobs {
		if failure := j.verify(filepath.Join(dir, name), p); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: broken promise: %w", name, failure))
		}
	}
	return err
}

func (w *worker) run(name, path string, clients int) {
	r := w.round
	for ; !r.stopped.Load(); time.Sleep(remountPause) {
		dir, err := os.Open(path)
		if err != nil {
			continue // The mount is down.
		}
		w.dir = fmt.Sprint("/proc/self/fd/", dir.Fd())
		for ; !r.stopped.Load() && !disconnected(err); w.unique += clients {
			began := time.Now()
			err = r.jobs[name].step(w)
			w.note(name, err, time.Since(began))
			w.pause()
		}
		dir.Close()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress.Running--
}

func (w *worker) note(name string, err error, took time.Duration) {
	r := w.round
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &r.progress
	p.LongestStep = max(p.LongestStep, took)
	text := fmt.Sprintf("%s %s on client %d: %v", time.Now().Format(time.TimeOnly+".000"), name, w.client, err)
	switch {
	case err == nil:
		w.steps++
	case disconnected(err), r.blackout.Load():
	case errors.Is(err, syscall.EIO):
		p.Fenced[w.client] = append(p.Fenced[w.client], text)
	default:
		p.Wrong = append(p.Wrong, text)
	}
}

// disconnected reports whether the mount daemon has ended.
func disconnected(err error) bool {
	return errors.Is(err, syscall.ENOTCONN) || errors.Is(err, syscall.ECONNABORTED)
}

func (w *worker) pause() { time.Sleep(time.Duration(w.Int64N(int64(w.round.maxPause)))) }

func (w *worker) path(name any) string { return join(w.dir, name) }

func join(dir string, name any) string { return filepath.Join(dir, fmt.Sprint(name)) }

// syncs decides whether a step ends with fsync. Most do not, or little would be at risk.
func (w *worker) syncs() bool { return w.IntN(4) == 0 }
