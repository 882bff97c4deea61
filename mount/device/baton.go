package device

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxSpares bounds the idle workers that are kept for their grown stacks.
const maxSpares = 32

// baton is the right to read the device.
//
// While nobody holds it, the device is in a private epoll set, and one worker,
// the standby, waits for that set through Go's netpoller. So putting the baton
// down and taking it back are one system call each, and wake nobody unless a
// request arrives in between. The device is removed from the set, not masked:
// its wake-ups carry no event mask, and would get through.
type baton struct {
	device int
	epoll  int
	file   *os.File // Owns epoll.
	poller syscall.RawConn
	work   func()
	fail   func(error)

	workers sync.WaitGroup
	spares  atomic.Int32
	summons chan struct{}
	closed  atomic.Bool

	mu      sync.Mutex
	held    bool
	standby bool // Always true while the baton is down.
}

// newBaton returns a baton that the caller holds. Workers are started as they
// are needed; each calls work whenever it has got the baton.
func newBaton(device int, work func(), fail func(error)) (*baton, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(epoll, true); err != nil {
		unix.Close(epoll)
		return nil, err
	}
	b := &baton{device: device, epoll: epoll, work: work, fail: fail, summons: make(chan struct{}), held: true}
	b.file = os.NewFile(uintptr(epoll), "fuse-epoll")
	if b.poller, err = b.file.SyscallConn(); err != nil {
		b.file.Close()
		return nil, err
	}
	return b, nil
}

// pass puts the baton down for a holder that is busy with something else.
func (b *baton) pass() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.putDown() || b.standby {
		return
	}
	b.standby = true
	select {
	case b.summons <- struct{}{}:
	default:
		b.workers.Go(b.runWorker)
	}
}

// drop puts the baton down for a worker that returns from work right away, and
// so fills the standby's place itself if that is empty.
func (b *baton) drop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.putDown()
}

// retake picks the baton up unless another worker has it.
func (b *baton) retake() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held || b.closed.Load() {
		return false
	}
	b.pickUp()
	return true
}

func (b *baton) runWorker() {
	for b.standBy() {
		b.work()
		if !b.volunteer() && !b.awaitSummons() {
			return
		}
	}
}

// standBy returns with the baton once a request is waiting and nobody reads.
func (b *baton) standBy() bool {
	err := b.poller.Read(func(uintptr) bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.held || !b.requestWaiting() {
			return false
		}
		b.pickUp()
		b.standby = false
		return true
	})
	if err != nil && !b.closed.Load() {
		b.fail(fmt.Errorf("wait for the FUSE device: %w", err))
	}
	return err == nil
}

// volunteer makes the caller the standby if there is none.
func (b *baton) volunteer() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	vacant := !b.standby
	b.standby = true
	return vacant
}

func (b *baton) awaitSummons() bool {
	defer b.spares.Add(-1)
	if b.spares.Add(1) > maxSpares {
		return false
	}
	_, ok := <-b.summons
	return ok
}

// close waits for all workers to end.
func (b *baton) close() {
	b.mu.Lock()
	b.closed.Store(true)
	close(b.summons)
	b.mu.Unlock()
	b.file.Close()
	b.workers.Wait()
}

func (b *baton) putDown() bool {
	if b.closed.Load() {
		return false
	}
	b.held = false
	b.control(unix.EPOLL_CTL_ADD)
	return true
}

func (b *baton) pickUp() {
	b.held = true
	b.control(unix.EPOLL_CTL_DEL)
}

func (b *baton) control(op int) {
	if err := unix.EpollCtl(b.epoll, op, b.device, &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
		b.fail(fmt.Errorf("watch the FUSE device: %w", err))
	}
}

func (b *baton) requestWaiting() bool {
	var event unix.EpollEvent
	n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(b.epoll), uintptr(unsafe.Pointer(&event)), 1, 0, 0, 0)
	return n != 0 // After an error, reading finds out.
}
