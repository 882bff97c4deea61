package device

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

const (
	watchInterval = 20 * time.Millisecond
	// The kernel reports only a caller's first signal, and none for a process
	// that is already exiting, so the callers of slow requests are looked at too.
	slowCheckTicks        = 50
	interruptedCheckTicks = 5
)

// request is one request of the kernel, while its handler runs.
type request struct {
	table      *table
	unique     uint64
	opcode     uint32
	pid        uint32
	hard, soft requestContext

	// Guarded by table.mu.
	interrupted bool
	checkIn     int // Ticks until its caller is looked at.
}

func (r *request) cancel() {
	r.hard.cancel()
	r.soft.cancel()
}

// A lock wait can last for hours, needs no processor, and ends on any signal.
func (r *request) isLockWait() bool { return r.opcode == opSetlkw }

// table tracks the requests in flight. At most one is inline, which means that
// its goroutine has the baton; the others are blocked.
type table struct {
	device    int
	passBaton func()
	isDying   func(pid uint32) bool

	inline    atomic.Pointer[request]
	busyCount atomic.Int32 // len(busy)
	cancelled atomic.Bool
	watching  atomic.Bool
	watchdog  *time.Timer

	mu         sync.Mutex
	blocked    map[uint64]*request
	busy       map[*request]struct{} // The blocked ones, less the undisturbed lock waits.
	lastInline *request
}

func newTable(device int, passBaton func(), isDying func(pid uint32) bool) *table {
	t := &table{device: device, passBaton: passBaton, isDying: isDying, blocked: map[uint64]*request{}, busy: map[*request]struct{}{}}
	t.watchdog = time.AfterFunc(time.Hour, t.watch)
	t.watchdog.Stop()
	return t
}

// newRequest never reuses one, since its contexts can outlive the handler.
func (t *table) newRequest(header *fuse.InHeader) *request {
	r := &request{table: t, unique: header.Unique, opcode: header.Opcode, pid: header.Pid, checkIn: slowCheckTicks}
	r.hard.request, r.soft.request = r, r
	return r
}

// begin adds an inline request.
func (t *table) begin(header *fuse.InHeader) *request {
	r := t.newRequest(header)
	t.inline.Store(r)
	if t.cancelled.Load() {
		r.cancel()
	}
	t.keepWatching()
	return r
}

// block passes the baton on, if r still has it.
func (t *table) block(r *request) {
	if t.inline.Load() != r {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.inline.CompareAndSwap(r, nil) {
		return
	}
	t.blocked[r.unique] = r
	if !r.isLockWait() {
		t.markBusy(r)
	}
	t.passBaton()
}

// end removes r and reports whether it was still inline.
func (t *table) end(r *request) bool {
	if t.inline.CompareAndSwap(r, nil) {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.blocked, r.unique)
	delete(t.busy, r)
	t.busyCount.Store(int32(len(t.busy)))
	return false
}

func (t *table) markBusy(r *request) {
	t.busy[r] = struct{}{}
	t.busyCount.Store(int32(len(t.busy)))
	t.keepWatching()
}

func (t *table) anyBusy() bool { return t.busyCount.Load() > 0 }

// find returns a cancelled request if the handler has already returned.
func (t *table) find(unique uint64) *request {
	if r := t.inline.Load(); r != nil && r.unique == unique {
		return r
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.blocked[unique]
	if r == nil {
		r = t.newRequest(&fuse.InHeader{Unique: unique})
		r.cancel()
	}
	return r
}

// interrupt notes that the caller got a signal. The reader calls it, so the
// request is blocked or over.
func (t *table) interrupt(unique uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.blocked[unique]; r != nil {
		r.soft.cancel()
		r.interrupted, r.checkIn = true, 0
		t.markBusy(r) // Even a lock wait may be stuck on the network now.
	}
}

// cancelAll cancels all requests, future ones included.
func (t *table) cancelAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cancelled.Store(true)
	if r := t.inline.Load(); r != nil {
		r.cancel()
	}
	for _, r := range t.blocked {
		r.cancel()
	}
}

func (t *table) keepWatching() {
	if !t.watching.Load() && t.watching.CompareAndSwap(false, true) {
		t.watchdog.Reset(watchInterval)
	}
}

// watch runs every tick while requests are in flight. It takes the baton from a
// handler that blocked without a word, on a mutex say, and frees killed callers.
func (t *table) watch() {
	stuck, suspects := t.tick()
	if stuck != nil {
		t.block(stuck)
	}
	for _, r := range suspects {
		if t.isDying(r.pid) {
			r.cancel()
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watching.Store(false)
	if t.inline.Load() != nil || len(t.busy) > 0 {
		t.keepWatching()
	}
}

func (t *table) tick() (stuck *request, suspects []*request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	inline := t.inline.Load()
	if inline == t.lastInline {
		stuck = inline
	}
	t.lastInline = inline
	for r := range t.busy {
		if r.checkIn--; r.checkIn > 0 {
			continue
		}
		suspects = append(suspects, r)
		r.checkIn = slowCheckTicks
		if r.interrupted {
			r.checkIn = interruptedCheckTicks
		}
	}
	return stuck, suspects
}
