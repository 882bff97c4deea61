package session

import (
	"slices"
	"time"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// maxLocated bounds the blocks that a connection remembers having located.
const maxLocated = 256

// addStates puts the inodes of the operation in the reply, with what can be leased.
func (s *Service) addStates(e *evaluation) {
	session := e.conn.session.id
	if lookup := e.request.GetLookup(); lookup != nil && !posix.IsSnapshotsDir(lookup.Dir) && s.leases.Level(session, lookup.Dir) >= pb.Level_READ {
		// The client has the directory, as it is now. Only a list of snapshots gains names before its recall.
		e.ns.Used = slices.DeleteFunc(e.ns.Used, func(use namespace.Use) bool { return use.Inode.Ino == lookup.Dir })
	}
	states := make([]pb.State, len(e.ns.Used))
	e.reply.States = make([]*pb.State, len(states))
	for i, use := range e.ns.Used {
		n, state := use.Inode, &states[i]
		need := pb.Level_NONE
		if n.Ino == e.reply.Ino {
			need = e.need
		}
		q := s.parked[n.Ino]
		offer := s.awaited == 0 && (q == nil || q.changers == 0) &&
			(!posix.IsDir(n) || !s.contention.Contended(session, n.Ino, use.Changed, time.Now()))
		state.Inode, state.Locked = n, len(s.locks[n.Ino]) > 0 || q != nil
		state.Level, state.Stamp = s.leases.Grant(session, n.Ino, need, offer)
		e.reply.States[i] = state
	}
}

// addLocations spares the client a call for each block that it is about to read. Small
// files share blocks, so lookups name each only once between two heartbeats.
func (s *Service) addLocations(e *evaluation) {
	if !e.locate {
		return
	}
	seen := e.conn.located
	if e.request.GetLookup() == nil || len(seen) >= maxLocated {
		seen = map[uint64]bool{}
	}
	add := func(extents []*pb.Extent) {
		for _, x := range extents {
			if seen[x.Block] {
				continue
			}
			seen[x.Block] = true
			if block, err := s.blocks.Locate(e.tx, x.Block, e.conn.client); err == nil {
				e.reply.Blocks = append(e.reply.Blocks, block)
			}
		}
	}
	add(e.reply.Extents)
	for _, use := range e.ns.Used {
		add(use.Inode.Extents)
	}
}
