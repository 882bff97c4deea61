// Package blocks is the leader's side of the data path: it allocates blocks,
// knows where their replicas are, keeps them replicated, and deletes them.
//
// Methods that take a kv.Txn run under the master's mutex and do no I/O. Their
// transaction may be discarded, so outside it they only wake background work,
// which reads the store before it acts. An error that wraps a syscall.Errno is
// meant for the client.
package blocks

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/blocks/repair"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

// batch bounds the blocks that one background transaction touches.
const batch = 256

// The defaults of Config.
const (
	DefaultSilentAfter = 3 * time.Second
	DefaultDeadAfter   = 30 * time.Second
)

// Host is the master that a Manager runs in.
type Host interface {
	// Update runs change once under the master's mutex, and commits unless it
	// fails. It returns the newest log entry that the transaction may have seen.
	Update(change func(kv.Txn) error) (index uint64, err error)
	WaitDurable(ctx context.Context, index uint64) error
	// NewID, called in a transaction, never repeats and grows with time.
	NewID() uint64
	ClusterID() uint64
	// DropTail removes a file's extents of a block above length, and calls
	// Reference for them. It is called in new transactions until it is done.
	DropTail(tx kv.Txn, ino, block, length uint64) (done bool)
}

// Config sets up a Manager. Zero values give the defaults.
type Config struct {
	Key *trust.Key
	Log logrus.FieldLogger
	// Members lists the masters, for chunkds to learn.
	Members func() []string
	// Roster, if set, tells chunkds which restricted clients to serve.
	Roster func(known uint64) *pb.Roster
	// Tick is the time between heartbeats: 500 ms.
	Tick time.Duration
	// A chunkd is avoided after SilentAfter, and repaired around after DeadAfter.
	SilentAfter, DeadAfter time.Duration
	// DeleteDelay lets reads of an unused block finish: 3 s.
	DeleteDelay time.Duration
	// Syncer reaches the chunkds' data ports. The default dials them with Key.
	Syncer Syncer
}

// Manager is the block map of one reign.
type Manager struct {
	host   Host
	config Config
	log    logrus.FieldLogger
	table  *nodes.Table
	// life ends when Run does.
	life context.Context
	end  context.CancelFunc

	random  *rand.Rand // Guarded by the master's mutex.
	garbage *backlog
	mender  *mender
	// queued is raised when a block or a file is queued for compaction.
	queued wake.Signal
	// registered says that there may be strays that nobody has looked at.
	registered atomic.Bool
	// visiting is set while somebody looks at them.
	visiting atomic.Bool
	// reporting limits the full reports that are taken in at once.
	reporting chan struct{}
	// doubting is held while a replica is checked for a restricted client.
	doubting chan struct{}

	mu        sync.Mutex
	attendees map[uint64]*attendee
}

// New loads the table of chunkds. The Manager serves at once; call Run too.
func New(host Host, config Config) (*Manager, error) {
	config.setDefaults()
	local, err := localAddresses()
	if err != nil {
		return nil, err
	}
	m := &Manager{
		host: host, config: config, log: config.Log,
		random: newRandom(), garbage: newBacklog(), queued: wake.NewSignal(),
		doubting: make(chan struct{}, 1), reporting: make(chan struct{}, 4), attendees: map[uint64]*attendee{},
	}
	m.mender = newMender(m)
	m.registered.Store(true)
	err = m.update(func(tx kv.Txn) {
		m.table = nodes.NewTable(ledger.Nodes(tx), nodes.Config{SilentAfter: config.SilentAfter, DeadAfter: config.DeadAfter, Local: local})
	})
	if err != nil {
		return nil, fmt.Errorf("load the chunkds: %w", err)
	}
	m.life, m.end = context.WithCancel(context.Background())
	return m, nil
}

func (c *Config) setDefaults() {
	c.Tick = cmp.Or(c.Tick, 500*time.Millisecond)
	c.SilentAfter = cmp.Or(c.SilentAfter, DefaultSilentAfter)
	c.DeadAfter = cmp.Or(c.DeadAfter, DefaultDeadAfter)
	c.DeleteDelay = cmp.Or(c.DeleteDelay, 3*time.Second)
	if c.Log == nil {
		c.Log = logrus.StandardLogger()
	}
	if c.Members == nil {
		c.Members = func() []string { return nil }
	}
	if c.Syncer == nil {
		c.Syncer = link.NewPool(c.Key)
	}
}

func localAddresses() (nodes.Local, error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this host's addresses: %w", err)
	}
	var local nodes.Local
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			local = append(local, prefix.Addr())
		}
	}
	return local, nil
}

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())) }

// Run does the background work until ctx ends, which also ends the chunkds' streams.
func (m *Manager) Run(ctx context.Context) {
	defer m.config.Syncer.Close()
	context.AfterFunc(ctx, m.end)
	var workers sync.WaitGroup
	for _, work := range []func(context.Context) error{m.watch, m.collect, m.mender.run} {
		workers.Go(func() { m.persist(m.life, work) })
	}
	workers.Wait()
}

// persist runs work until ctx ends. Work fails when a transaction does, which
// nearly always means that the reign is about to end: hence the late warning.
func (m *Manager) persist(ctx context.Context, work func(context.Context) error) {
	for {
		err := work(ctx)
		if wake.Sleep(ctx, 10*m.config.Tick) != nil {
			return
		}
		m.log.WithError(err).Warn("block upkeep failed and starts again")
	}
}

// watch keeps the table's clock. It does so in a transaction, so that the clock
// stands still while the master is too stuck to take heartbeats in.
func (m *Manager) watch(ctx context.Context) error {
	for {
		if err := wake.Sleep(ctx, m.config.Tick); err != nil {
			return err
		}
		if err := m.update(m.tick); err != nil {
			return err
		}
		m.mender.wake.Raise()
	}
}

func (m *Manager) tick(tx kv.Txn) {
	silent, dead := m.table.Advance(m.config.Tick)
	for _, id := range silent {
		if a := m.attendee(id); a != nil {
			a.cancel(errSilent)
		}
	}
	for _, id := range dead {
		m.nodeLog(id).Warn("chunkd is dead; its blocks are being copied elsewhere")
		m.changeNode(tx, id, func(r *pb.NodeRecord) { r.Dead = true })
	}
}

func (m *Manager) update(change func(kv.Txn)) error {
	_, err := m.host.Update(func(tx kv.Txn) error { change(tx); return nil })
	return err
}

// updateDurably returns once all that change wrote or read is on disk.
func (m *Manager) updateDurably(ctx context.Context, change func(kv.Txn)) error {
	index, err := m.host.Update(func(tx kv.Txn) error { change(tx); return nil })
	if err != nil {
		return err
	}
	return m.host.WaitDurable(ctx, index)
}

// save stores a block under its present health, and has it seen to if need be.
func (m *Manager) save(tx kv.Txn, id uint64, b *pb.BlockRecord) {
	b.Health = repair.Assess(b, m.table)
	if !ledger.Store(tx, id, b) || b.Health == pb.BlockRecord_HEALTHY {
		return
	}
	var delay time.Duration
	if b.Health == pb.BlockRecord_UNSETTLED {
		// After a clean close the next heartbeats settle it without any task.
		delay = 3 * m.config.Tick
	}
	m.mender.schedule(id, delay)
}

func (m *Manager) nodeLog(id uint64) logrus.FieldLogger {
	return m.log.WithFields(logrus.Fields{"chunkd": fmt.Sprintf("%016x", id), "address": m.table.Get(id).Record.GetAddress()})
}
