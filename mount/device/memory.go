package device

import (
	"context"
	"sync"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sync/semaphore"

	"github.com/dfs/dfs/internal/buffer"
)

const (
	maxTransfer = 1 << 20
	// Requests and replies of more than bulkSize count against the bounds below,
	// and are worth copying in parallel. Smaller ones never wait for memory.
	bulkSize        = 68 << 10
	maxBulkRequests = 64
	maxBulkReplies  = 32 << 20
	inputHeadroom   = 4096
)

// inputBuffer has room for the largest request, as the kernel demands of every read.
type inputBuffer [inputHeadroom + maxTransfer]byte

// room starts so that the data of a WRITE is aligned to a page.
func (b *inputBuffer) room() []byte { return b[inputHeadroom-unsafe.Sizeof(fuse.WriteIn{}):] }

// memory bounds the buffers of requests in flight.
type memory struct {
	inputs       sync.Pool
	bulkRequests chan struct{}
	bulkReplies  *semaphore.Weighted
}

func newMemory() *memory {
	return &memory{
		inputs:       sync.Pool{New: func() any { return new(inputBuffer) }},
		bulkRequests: make(chan struct{}, maxBulkRequests),
		bulkReplies:  semaphore.NewWeighted(maxBulkReplies),
	}
}

// getInput waits while too many bulk requests are in flight. That stops the
// reading, which is the only back-pressure that the kernel knows.
func (m *memory) getInput() *inputBuffer {
	m.bulkRequests <- struct{}{}
	return m.inputs.Get().(*inputBuffer)
}

func (m *memory) putInput(b *inputBuffer) {
	m.inputs.Put(b)
	<-m.bulkRequests
}

func (m *memory) getReply(ctx context.Context, size int) ([]byte, error) {
	if size > bulkSize && !m.bulkReplies.TryAcquire(int64(buffer.Capacity(size))) {
		if err := m.bulkReplies.Acquire(ctx, int64(buffer.Capacity(size))); err != nil {
			return nil, err
		}
	}
	return buffer.Get(size), nil
}

func (m *memory) putReply(b []byte) {
	buffer.Put(b)
	if len(b) > bulkSize {
		m.bulkReplies.Release(int64(cap(b)))
	}
}
