package vfs

import (
	"context"
	"syscall"

	"github.com/dfs/dfs/client/session"
	"github.com/dfs/dfs/proto/pb"
)

// call is a request to the master, and what to do at the instant of its reply.
// Those functions run with the mutex held.
type call struct {
	request *pb.Request
	// after follows the cache's update whatever the outcome, even if the caller has left.
	after func(*pb.Reply, error)
	// use runs last, on success, and only if the caller still waits.
	use             func(*pb.Reply)
	interrupt, void <-chan struct{}
}

// do makes a call. It releases the mutex meanwhile.
func (v *FS) do(ctx context.Context, c call) (reply *pb.Reply, err error) {
	if v.takesReserved(c.request) {
		return nil, syscall.EEXIST
	}
	c.request.Now = now()
	var received, left bool
	receive := func(r *pb.Reply, failure error) {
		v.timeCall(c.request)
		v.mu.Lock()
		defer v.mu.Unlock()
		if failure == nil {
			v.absorb(c.request, r)
		}
		if c.after != nil {
			c.after(r, failure)
		}
		if left {
			v.announce(c.request, r)
			return
		}
		if received, reply, err = true, r, failure; failure == nil && c.use != nil {
			c.use(r)
		}
	}
	waiter := v.asWaiter(ctx)
	v.mu.Unlock()
	_, gaveUp := v.session.Do(waiter, &session.Call{Request: c.request, Receive: receive, Interrupt: c.interrupt, Void: c.void})
	v.mu.Lock()
	if left = true; !received {
		return nil, gaveUp
	}
	return reply, err
}

// libraryCall is a quick.Lone for as long as no other call waits for the master.
type libraryCall struct {
	context.Context
	session *session.Session
}

func (c libraryCall) Alone() (fd int, alone bool) { return -1, c.session.Pending() <= 1 }

// asWaiter lets a caller read its answer itself. A mount's requests know better when they may.
func (v *FS) asWaiter(ctx context.Context) context.Context {
	if v.kernel != nil {
		return ctx
	}
	return libraryCall{ctx, v.session}
}

// announce tells the kernel of a change whose caller has left. No recall does that.
func (v *FS) announce(request *pb.Request, reply *pb.Reply) {
	for _, state := range reply.GetStates() {
		if n := v.inodes[state.Inode.Ino]; n != nil && request.Changes() {
			v.spawn(func() { v.withdraw(n) })
		}
	}
}

// absorb brings the cache up to date with a reply.
func (v *FS) absorb(request *pb.Request, reply *pb.Reply) {
	for _, state := range reply.States {
		v.absorbState(state, request, reply.Index)
	}
	if list := request.GetList(); list != nil {
		v.absorbListing(list, reply)
	} else {
		for _, e := range reply.Entries {
			v.absorbEntry(e)
		}
	}
	v.blocks.LearnTokens(reply)
	if request.GetAllocateBlock() == nil && len(reply.Blocks) > 0 {
		v.blocks.Learn(reply.Blocks)
	}
	if v.overfull() {
		v.chores.Raise()
	}
}

// blockMaster passes the block layer's calls through the session.
type blockMaster struct{ v *FS }

func (m blockMaster) call(ctx context.Context, request *pb.Request) (*pb.Block, error) {
	reply, err := m.v.session.Do(ctx, &session.Call{Request: request, Receive: func(*pb.Reply, error) {}})
	if err != nil || len(reply.Blocks) == 0 {
		return nil, err
	}
	m.v.blocks.LearnTokens(reply)
	return reply.Blocks[0], nil
}

func (m blockMaster) Allocate(ctx context.Context, req *pb.AllocateBlock) (*pb.Block, error) {
	return m.call(ctx, &pb.Request{Op: &pb.Request_AllocateBlock{AllocateBlock: req}})
}

func (m blockMaster) Seal(ctx context.Context, req *pb.SealBlock) error {
	_, err := m.call(ctx, &pb.Request{Op: &pb.Request_SealBlock{SealBlock: req}})
	return err
}

func (m blockMaster) Release(ctx context.Context, block uint64) error {
	_, err := m.call(ctx, &pb.Request{Op: &pb.Request_ReleaseBlock{ReleaseBlock: &pb.ReleaseBlock{Block: block}}})
	return err
}

func (m blockMaster) Locate(ctx context.Context, block uint64) (*pb.Block, error) {
	locate := &pb.LocateBlock{Block: block, Token: m.v.blocks.Proof(block)}
	return m.call(ctx, &pb.Request{Op: &pb.Request_LocateBlock{LocateBlock: locate}})
}

func (m blockMaster) ReportCorrupt(ctx context.Context, block, node uint64) error {
	report := &pb.ReportCorrupt{Block: block, Node: node, Token: m.v.blocks.Proof(block)}
	_, err := m.call(ctx, &pb.Request{Op: &pb.Request_ReportCorrupt{ReportCorrupt: report}})
	return err
}
