// Package blockio writes blocks to pipelines of chunkds and reads them back,
// through failures. It knows blocks, not files.
package blockio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/client/blockio/local"
	"github.com/dfs/dfs/internal/meter"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

// MaxPiece is the size of the largest piece.
const MaxPiece = packet.MaxData

const (
	defaultHedgeDelay = 200 * time.Millisecond
	defaultIdleClose  = 20 * time.Second
	defaultShun       = 30 * time.Second
	defaultBlockAge   = time.Minute

	firstPause = 10 * time.Millisecond
	maxPause   = time.Second
)

var (
	// ErrGone means that a block was deleted, so the file must be mapped again.
	ErrGone = errors.New("the block was deleted")
	// ErrClosed means that the IO or the Writer was closed.
	ErrClosed = fmt.Errorf("block I/O: %w", fs.ErrClosed)
)

// Master is what IO needs from the master. Calls wait through its outages, and
// errors wrap a syscall.Errno.
type Master interface {
	Allocate(context.Context, *pb.AllocateBlock) (*pb.Block, error)
	Seal(context.Context, *pb.SealBlock) error
	Release(ctx context.Context, block uint64) error
	Locate(ctx context.Context, block uint64) (*pb.Block, error)
	ReportCorrupt(ctx context.Context, block, node uint64) error
}

// Config configures an IO. Zero values give the defaults.
type Config struct {
	Master Master
	Key    *trust.Key
	Log    logrus.FieldLogger
	// Silence is how long a chunkd may send nothing before it counts as failed.
	Silence time.Duration
	// HedgeDelay is the silence after which a read also asks another replica.
	HedgeDelay time.Duration
	// Shun is how long a failed or slow chunkd is avoided.
	Shun time.Duration
	// IdleClose is how long a block stays open without a piece.
	IdleClose time.Duration
	// BlockAge is how long a block stays open at most, since only a closed one
	// is repaired or compacted. One that lacks replicas gets half of it.
	BlockAge time.Duration
	// NoShortCircuit makes all reads go through chunkds, even of replicas on this host.
	NoShortCircuit bool
}

// Stats counts events since New.
type Stats struct {
	// PacketsSent and BytesWritten count pieces, and again when they are resent.
	PacketsSent, BytesWritten uint64
	// Blocks counts the pipelines that were set up, Recoveries those that failed.
	Blocks, Recoveries      uint64
	ReadRequests, BytesRead uint64
	// LocalReads counts the read requests that a chunkd on this host answered.
	LocalReads uint64
	// ShortCircuitBytes is the part of BytesRead that came from this host's page cache.
	ShortCircuitBytes uint64
	// Failovers counts the read requests that left something to another replica.
	Failovers, Hedges, ChecksumErrors uint64
}

type counters struct {
	packetsSent, bytesWritten, blocks, recoveries              atomic.Uint64
	readRequests, bytesRead, failovers, hedges, checksumErrors atomic.Uint64
	readTime                                                   meter.Histogram
	shortCircuitBytes                                          atomic.Uint64
}

// IO is a client's access to the chunkds. It is safe for concurrent use.
type IO struct {
	cfg       Config
	pool      *link.Pool
	locations *locations
	tokens    *tokens // nil with the cluster key
	// Reads try the avoided nodes last; writes keep the excluded ones out.
	avoided, excluded      *suspects
	local                  local.Replicas
	hedges, reports, finds chan struct{} // slots
	waiting                atomic.Bool   // a wait for chunkds has been logged
	count                  counters

	life context.Context
	end  context.CancelFunc
	mu   sync.Mutex // orders spawn and Close
	jobs sync.WaitGroup
}

// New returns an IO, which connects when it is used.
func New(cfg Config) *IO {
	if cfg.Log == nil {
		cfg.Log = logrus.StandardLogger()
	}
	cfg.Silence = cmp.Or(cfg.Silence, link.DefaultSilence)
	cfg.HedgeDelay = cmp.Or(cfg.HedgeDelay, defaultHedgeDelay)
	cfg.Shun = cmp.Or(cfg.Shun, defaultShun)
	cfg.IdleClose = cmp.Or(cfg.IdleClose, defaultIdleClose)
	cfg.BlockAge = cmp.Or(cfg.BlockAge, defaultBlockAge)
	io := &IO{
		cfg: cfg, pool: link.NewPool(cfg.Key), locations: newLocations(),
		avoided: newSuspects(cfg.Shun), excluded: newSuspects(cfg.Shun),
		hedges: make(chan struct{}, maxHedges), reports: make(chan struct{}, maxReports), finds: make(chan struct{}, maxFinds),
	}
	if cfg.Key.Credential() != nil {
		io.tokens = newTokens()
	}
	io.pool.Silence = cfg.Silence
	io.life, io.end = context.WithCancel(context.Background())
	return io
}

// Close fails the unfinished pieces and reads, and waits for the IO's
// goroutines. Blocks that are still open are left to the master.
func (io *IO) Close() {
	io.mu.Lock()
	io.end()
	io.mu.Unlock()
	io.pool.Close()
	io.jobs.Wait()
	io.local.CloseAll()
}

// Stats returns the counters.
func (io *IO) Stats() Stats {
	c := &io.count
	return Stats{
		PacketsSent: c.packetsSent.Load(), BytesWritten: c.bytesWritten.Load(),
		Blocks: c.blocks.Load(), Recoveries: c.recoveries.Load(),
		ReadRequests: c.readRequests.Load(), BytesRead: c.bytesRead.Load(), LocalReads: io.pool.LocalReads(),
		ShortCircuitBytes: c.shortCircuitBytes.Load(),
		Failovers:         c.failovers.Load(), Hedges: c.hedges.Load(), ChecksumErrors: c.checksumErrors.Load(),
	}
}

// ReadLatency times some of the read requests.
func (io *IO) ReadLatency() *pb.Latency { return io.count.readTime.Latency() }

// spawn starts a job, unless the IO is closed.
func (io *IO) spawn(job func()) bool {
	io.mu.Lock()
	defer io.mu.Unlock()
	if io.life.Err() != nil {
		return false
	}
	io.jobs.Go(job)
	return true
}

// spawnIn is spawn for a job that can be done without, if no slot is free.
func (io *IO) spawnIn(slots chan struct{}, job func()) bool {
	select {
	case slots <- struct{}{}:
	default:
		return false
	}
	return io.spawn(func() {
		defer func() { <-slots }()
		job()
	})
}

// pause waits before a retry. The first one, after no failures, is immediate.
func (io *IO) pause(ctx context.Context, failures int) error {
	if failures > 0 {
		select {
		case <-time.After(min(firstPause<<min(failures-1, 10), maxPause)):
		case <-ctx.Done():
		case <-io.life.Done():
		}
	}
	return io.interrupted(ctx)
}

func (io *IO) interrupted(ctx context.Context) error {
	if io.life.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

// note logs the failure of a call that the master can do without.
func (io *IO) note(err error, what string, block uint64) {
	if err != nil && io.life.Err() == nil {
		io.cfg.Log.WithError(err).Debugf("%s block %d", what, block)
	}
}
