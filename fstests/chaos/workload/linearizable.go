package workload

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/dfs/dfs/fstests/history"
)

// linearizable records a history up to the end of the round, or up to a blackout.
type linearizable struct {
	draw  func(*worker) history.Operation
	began time.Time

	mu      sync.Mutex
	history []porcupine.Operation
}

func (j *linearizable) prepare(dir string, _ int) error {
	j.began = time.Now()
	return createPages(join(dir, "f"), len(history.State{}))
}

func drawLink(w *worker) history.Operation {
	return history.Names(w.Rand, w.dir, w.unique)
}

// drawRegister takes each page of a file for a number.
func drawRegister(w *worker) history.Operation {
	path, page, value := w.path("f"), w.IntN(len(history.State{})), w.unique
	if w.IntN(3) > 0 {
		return history.Operation{
			Name:  fmt.Sprint("read ", page),
			Call:  func() (any, error) { return getPage(path, page) },
			Model: func(s *history.State) any { return s[page] },
		}
	}
	return history.Operation{
		Name: fmt.Sprint("write and close ", page, value), Alone: true,
		Call:  func() (any, error) { return nil, putPage(path, false, page, value) },
		Model: func(s *history.State) any { s[page] = value; return nil },
	}
}

func (j *linearizable) step(w *worker) error {
	if w.round.blackout.Load() {
		return nil
	}
	op := j.draw(w)
	done := op.Run(w.client, j.began)
	err, _ := done.Output.(error)
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EEXIST) {
		err = nil // The model judges these.
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if err == nil && !w.round.blackout.Load() {
		j.history = append(j.history, done)
	} else if op.Alone {
		j.history = append(j.history, history.Unanswered(done))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", op.Name, err)
	}
	return nil
}

func (j *linearizable) verify(string, promise) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return history.Check(j.history)
}
