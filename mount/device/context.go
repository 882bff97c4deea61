package device

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// Context returns the context of a request whose handler is running.
//
// No other request is read until its Done method is first called. So a handler
// calls Done before it blocks, and avoids it otherwise. Done may be called
// often, from any goroutine, and after the handler has returned.
//
// It is cancelled only when the caller is being killed or the connection ends.
func (c *Conn) Context(header *fuse.InHeader) context.Context {
	return &c.requests.find(header.Unique).hard
}

// Interruptible is like Context, but any signal to the caller cancels it.
func (c *Conn) Interruptible(header *fuse.InHeader) context.Context {
	return &c.requests.find(header.Unique).soft
}

// requestContext costs nothing until it is waited for or cancelled. From then
// on it stands for a standard context, so that children need no goroutine.
type requestContext struct {
	request *request
	inner   atomic.Pointer[cancelable]
}

type cancelable struct {
	context.Context
	cancel context.CancelFunc
}

func (c *requestContext) standard() *cancelable {
	if c.inner.Load() == nil {
		inner := new(cancelable)
		inner.Context, inner.cancel = context.WithCancel(context.Background())
		c.inner.CompareAndSwap(nil, inner)
	}
	return c.inner.Load()
}

func (c *requestContext) cancel() { c.standard().cancel() }

func (c *requestContext) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *requestContext) Done() <-chan struct{} {
	c.request.table.block(c.request)
	return c.standard().Done()
}

// Alone implements quick.Lone.
func (c *requestContext) Alone() (fd int, alone bool) {
	t := c.request.table
	inline := t.inline.Load()
	if inline == c.request {
		return t.device, !t.anyBusy()
	}
	return -1, inline == nil && t.busyCount.Load() == 1
}

func (c *requestContext) Err() error {
	if inner := c.inner.Load(); inner != nil {
		return inner.Err()
	}
	return nil
}

func (c *requestContext) Value(key any) any {
	if inner := c.inner.Load(); inner != nil {
		return inner.Value(key)
	}
	return nil
}
