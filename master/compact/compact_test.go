package compact

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/blocks"
	"github.com/dfs/dfs/master/blocks/blockstest"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	quiet  = 20 * time.Second
	writer = 1 << 40
)

// world is a namespace and a block map whose blocks are in memory. The host's
// mutex guards the bytes.
type world struct {
	*blocks.Manager
	t      *testing.T
	host   *blockstest.Host
	noise  *rand.ChaCha8
	stored map[uint64][]byte
	files  map[uint64][]byte
	// unreadable is a block that fails every composition.
	unreadable     atomic.Uint64
	composed, txns atomic.Int64
	stop           func()
}

func simulate(t *testing.T, run func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, host: blockstest.NewHost(1), noise: rand.NewChaCha8([32]byte{}), stored: map[uint64][]byte{}, files: map[uint64][]byte{}}
		var err error
		w.Manager, err = blocks.New(w.host, blocks.Config{})
		require.NoError(t, err)
		w.do(func(ns *namespace.Tx) { w.host.NewID(); ns.Format() })
		w.start()
		defer func() { w.stop() }()
		run(w)
		w.requireFiles()
	})
}

// start runs a compactor, each of whose transactions takes a millisecond.
func (w *world) start() {
	log, _ := test.NewNullLogger()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	w.stop = func() { cancel(); <-done }
	go func() {
		defer close(done)
		Run(ctx, Config{Blocks: w, Quiet: quiet, Log: log, Update: func(change func(kv.Txn) error) (uint64, error) {
			if err := wake.Sleep(ctx, time.Millisecond); err != nil {
				return 0, err
			}
			w.txns.Add(1)
			return w.host.Update(change)
		}})
	}()
}

func (w *world) do(change func(*namespace.Tx)) {
	_, _ = w.host.Update(func(tx kv.Txn) error {
		ns := &namespace.Tx{KV: tx, Blocks: w, NewID: w.host.NewID, Caller: &pb.Caller{Checked: true}}
		change(ns)
		ns.Finish()
		return nil
	})
}

func (w *world) store(tx kv.Txn, b *pb.BlockRecord, data []byte) uint64 {
	id, size := w.host.NewID(), uint64(len(data))
	b.Sealed, b.Length, b.Committed, b.Synced = true, size, size, size
	b.Replicas = []*pb.ReplicaRecord{{Node: 1, Length: size, Synced: size, Settled: true}}
	ledger.Store(tx, id, b)
	w.stored[id] = data
	return id
}

// Compose takes a few seconds, in which files may change.
func (w *world) Compose(ctx context.Context, c blocks.Composition) (id uint64, err error) {
	if slices.ContainsFunc(c.Parts, func(p *pb.Part) bool { return p.Block == w.unreadable.Load() }) {
		return 0, errors.New("unreadable")
	}
	w.do(func(ns *namespace.Tx) {
		data := slices.Clone(c.Header)
		for _, p := range c.Parts {
			data = append(data, w.stored[p.Block][p.Offset:][:p.Length]...)
		}
		id = w.store(ns.KV, &pb.BlockRecord{Owner: blocks.Composer, Replication: c.Replication, Shared: c.Shared, Header: uint64(len(c.Header))}, data)
	})
	w.composed.Add(1)
	return id, wake.Sleep(ctx, 3*time.Second)
}

func (w *world) create() (ino uint64) {
	w.do(func(ns *namespace.Tx) {
		n, _, err := ns.Create(&pb.Create{Dir: posix.RootIno, Name: fmt.Append(nil, len(w.files)), Mode: syscall.S_IFREG})
		require.NoError(w.t, err)
		ino, w.files[n.Ino] = n.Ino, nil
	})
	return ino
}

func (w *world) model(ino uint64, offset int, data []byte) {
	w.files[ino] = append(w.files[ino], make([]byte, max(0, offset+len(data)-len(w.files[ino])))...)
	copy(w.files[ino][offset:], data)
}

// write puts pieces of one length in a new block, which also has dead bytes.
func (w *world) write(ino uint64, length, dead int, offsets ...int) (block uint64) {
	data := make([]byte, len(offsets)*length+dead)
	_, _ = w.noise.Read(data)
	w.do(func(ns *namespace.Tx) {
		block = w.store(ns.KV, &pb.BlockRecord{Owner: writer, Replication: posix.DefaultReplication}, data)
	})
	for i, offset := range offsets {
		w.model(ino, offset, data[i*length:][:length])
		w.do(func(ns *namespace.Tx) {
			e := &pb.Extent{Offset: uint64(offset), Length: uint64(length), Block: block, BlockOffset: uint64(i * length)}
			_, err := ns.Commit(&pb.Commit{Ino: ino, Extents: []*pb.Extent{e}})
			require.NoError(w.t, err)
			w.QueueFile(ns.KV, ino)
		})
	}
	w.do(func(ns *namespace.Tx) { w.Reclaim(ns.KV, writer) })
	return block
}

func (w *world) clone(from, to uint64, start, offset, length int) {
	w.do(func(ns *namespace.Tx) {
		count, err := ns.Clone(&pb.Clone{From: from, To: to, FromOffset: uint64(start), ToOffset: uint64(offset), Length: uint64(length)})
		require.NoError(w.t, err)
		if count > 0 {
			w.model(to, offset, w.files[from][start:][:count])
		}
		for _, block := range ns.ChangedBlocks() {
			w.Share(ns.KV, block)
		}
	})
}

func (w *world) requireFiles() {
	for ino, want := range w.files {
		got := make([]byte, len(want))
		w.do(func(ns *namespace.Tx) {
			n, _ := ns.Peek(ino)
			list, _ := ns.StoredExtents(n, 0, math.MaxInt)
			for _, e := range list {
				require.NotZero(w.t, ledger.Files(e.Block).Get(ns.KV, ino))
				copy(got[e.Offset:], w.stored[e.Block][e.BlockOffset:e.BlockEnd()])
			}
		})
		require.True(w.t, bytes.Equal(want, got), "contents of inode %d", ino)
	}
}

// kept returns the blocks that are not garbage, and their size.
func (w *world) kept() (ids []uint64, size int) {
	w.do(func(ns *namespace.Tx) {
		for id, data := range w.stored {
			if b := ledger.Load(ns.KV, id); b.Used > 0 || b.Owner != 0 {
				ids, size = append(ids, id), size+len(data)-int(b.Header)
			}
		}
	})
	return ids, size
}

func (w *world) requireIdle() {
	time.Sleep(10 * quiet)
	before := w.txns.Load()
	time.Sleep(time.Hour)
	require.Equal(w.t, before, w.txns.Load(), "transactions after the work is done")
}

func offsets(random *rand.Rand, count, limit int) (list []int) {
	for range count {
		list = append(list, random.IntN(limit))
	}
	return list
}

func TestRandomChangesAndRestartsKeepTheBytes(t *testing.T) {
	const size = 100_000
	for seed := range uint64(8) {
		simulate(t, func(w *world) {
			random := rand.New(rand.NewPCG(seed, 0))
			inos := []uint64{w.create(), w.create(), w.create()}
			for range 80 {
				i := random.IntN(len(inos))
				switch random.IntN(8) {
				case 0:
					w.stop()
					w.start()
				case 1:
					w.clone(inos[i], inos[(i+1)%len(inos)], random.IntN(size), random.IntN(size), random.IntN(size/4))
				default:
					w.write(inos[i], 1+random.IntN(3000), random.IntN(size), offsets(random, 1+random.IntN(30), size)...)
				}
				time.Sleep(time.Duration(random.IntN(9000)) * time.Millisecond)
				w.requireFiles()
			}
			w.requireIdle()
			require.Positive(t, w.composed.Load())
			_, kept := w.kept()
			require.Less(t, kept, len(inos)*size*3/2)
		})
	}
}

func TestChangingFileIsLeftAloneButItsDeadBytesGo(t *testing.T) {
	simulate(t, func(w *world) {
		ino, pages := w.create(), make([]int, 3000)
		for i := range pages {
			pages[i] = (len(pages) - 1 - i) * 512
		}
		first := w.write(ino, 512, 0, pages...)
		w.write(ino, 1<<20, 0, 0)
		for i := range 10 {
			require.Equal(t, time.Duration(i)*12*time.Second > maxDeferral*quiet, w.composed.Load() > 0)
			w.write(ino, 512, 0, pages[2*i])
			time.Sleep(12 * time.Second)
		}
		kept, _ := w.kept()
		require.NotContains(t, kept, first)
		w.requireIdle()
	})
}

func TestFragmentsBecomeOneExtentAndNothingElseChanges(t *testing.T) {
	simulate(t, func(w *world) {
		ino, pages := w.create(), rand.New(rand.NewPCG(1, 1)).Perm(3*extentPage)
		for i := range pages {
			pages[i] = 4096 + pages[i]*512
		}
		w.write(ino, 512, 0, pages...)
		var before *pb.Inode
		w.do(func(ns *namespace.Tx) { before, _ = ns.Peek(ino) })
		w.requireIdle()
		w.do(func(ns *namespace.Tx) {
			after, _ := ns.Peek(ino)
			before.Generation, before.LiveKeys, before.DeadKeys = after.Generation, 1, after.DeadKeys
			require.Equal(t, before.String(), after.String())
			list, _ := ns.StoredExtents(after, 0, math.MaxInt)
			require.Len(t, list, 1)
			require.EqualValues(t, 4096, list[0].Offset)
		})
	})
}

func TestClonesStayShared(t *testing.T) {
	simulate(t, func(w *world) {
		original := w.create()
		w.write(original, 10_000, 2<<20, 0)
		for i := range 300 {
			w.clone(original, w.create(), i, 0, 9000)
		}
		w.requireIdle()
		_, kept := w.kept()
		require.Equal(t, 10_000, kept)
	})
}

func TestUnreadableBlockHoldsUpNoOthers(t *testing.T) {
	simulate(t, func(w *world) {
		bad, good := w.write(w.create(), 100, 50_000, 0), w.write(w.create(), 100, 50_000, 0)
		w.unreadable.Store(bad)
		time.Sleep(2 * time.Minute)
		kept, _ := w.kept()
		require.Contains(t, kept, bad)
		require.NotContains(t, kept, good)
	})
}
