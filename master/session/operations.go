package session

import (
	"cmp"
	"fmt"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

var errMasterFull = fmt.Errorf("the master's disk is full: %w", syscall.ENOSPC)

// allowedInGrace reports whether no lease of an earlier reign can conflict with the request.
func allowedInGrace(r *pb.Request) bool {
	return r.StoresData() || r.GetStatFs() != nil || r.GetLocateBlock() != nil || r.GetReportCorrupt() != nil
}

// grows reports whether the request must be refused when the master's disk is full.
func grows(r *pb.Request) bool {
	return r.GetCreate() != nil || r.GetLink() != nil || r.GetClone() != nil || len(r.GetCommit().GetExtents()) > 0 ||
		r.GetSetXattr() != nil && !r.GetSetXattr().Remove
}

// apply runs the operation in the transaction, and fills in the reply.
func (s *Service) apply(e *evaluation) (err error) {
	if s.reign.Full() && grows(e.request) {
		return errMasterFull
	}
	if err := checkFrozen(e.request); err != nil {
		return err
	}
	ns, reply := e.ns, e.reply
	switch op := e.request.Op.(type) {
	case *pb.Request_Lookup:
		// The kernel locks the directory during these two, so they must not wait.
		e.peek, e.locate = true, true
		reply.Ino, err = ns.Lookup(op.Lookup)
	case *pb.Request_List:
		e.peek, e.locate = true, true
		reply.End, err = ns.List(op.List)
	case *pb.Request_Acquire:
		err = acquire(e, op.Acquire)
	case *pb.Request_Create:
		err = create(e, op.Create)
	case *pb.Request_Link:
		reply.Ino = op.Link.Ino
		err = ns.Link(op.Link, s.leases.Level(e.conn.session.id, reply.Ino) != pb.Level_NONE)
	case *pb.Request_Remove:
		err = ns.Remove(op.Remove)
	case *pb.Request_Rename:
		err = rename(e, op.Rename)
	case *pb.Request_SetAttr:
		if reply.Ino = op.SetAttr.Ino; op.SetAttr.Open && op.SetAttr.Size != nil {
			e.need = pb.Level_WRITE
		}
		err = ns.SetAttr(op.SetAttr)
	case *pb.Request_GetXattrs:
		err = getXattrs(e, op.GetXattrs)
	case *pb.Request_SetXattr:
		reply.Ino = op.SetXattr.Ino
		err = ns.SetXattr(op.SetXattr)
	case *pb.Request_SetLock:
		err = s.setLock(e, op.SetLock)
	default:
		err = s.applyToData(e)
	}
	return err
}

func (s *Service) applyToData(e *evaluation) (err error) {
	if err := s.guardBlocks(e); err != nil {
		return err
	}
	ns, reply := e.ns, e.reply
	switch op := e.request.Op.(type) {
	case *pb.Request_Commit:
		err = s.commit(e, op.Commit)
	case *pb.Request_MapExtents:
		e.locate, reply.Ino = true, op.MapExtents.Ino
		reply.Extents, reply.Count, err = ns.MapExtents(op.MapExtents)
	case *pb.Request_Fallocate:
		reply.Ino = op.Fallocate.Ino
		reply.Count, err = ns.Fallocate(op.Fallocate)
	case *pb.Request_Clone:
		reply.Ino = op.Clone.To
		reply.Count, err = ns.Clone(op.Clone)
	case *pb.Request_Sync:
		var n *pb.Inode
		if n, err = ns.Inode(op.Sync.Ino); err == nil {
			e.durable, e.marks, reply.LostVersion = true, ns.Unsynced(n), n.LostVersion
		}
	default:
		err = s.applyToBlocks(e)
	}
	return err
}

func (s *Service) applyToBlocks(e *evaluation) (err error) {
	session := e.conn.session.id
	var block *pb.Block
	switch op := e.request.Op.(type) {
	case *pb.Request_AllocateBlock:
		block, err = s.blocks.Allocate(e.tx, session, e.conn.client, op.AllocateBlock)
	case *pb.Request_SealBlock:
		err = s.blocks.Seal(e.tx, session, op.SealBlock)
	case *pb.Request_ReleaseBlock:
		err = s.blocks.Release(e.tx, session, op.ReleaseBlock.Block)
	case *pb.Request_LocateBlock:
		block, err = s.blocks.Locate(e.tx, op.LocateBlock.Block, e.conn.client)
	case *pb.Request_ReportCorrupt:
		s.blocks.ReportCorrupt(e.tx, op.ReportCorrupt)
	case *pb.Request_StatFs:
		e.reply.Usage, err = s.blocks.Usage(), s.reportQuotas(e, op.StatFs)
	default:
		err = fmt.Errorf("the master does not know this operation; upgrade it: %w", syscall.EOPNOTSUPP)
	}
	if block != nil {
		e.reply.Blocks = []*pb.Block{block}
	}
	return err
}

func acquire(e *evaluation, req *pb.Acquire) error {
	n, err := e.ns.Inode(req.Ino)
	if err != nil {
		return err
	}
	e.reply.Ino, e.peek, e.locate = n.Ino, req.Peek && !req.Write, !req.Write
	if req.Pin {
		e.need = pb.Level_PIN
	}
	if req.Write {
		e.need, err = pb.Level_WRITE, posix.CheckRegular(n)
	}
	return cmp.Or(err, posix.Access(e.ns.Caller, n, req.Access))
}

func create(e *evaluation, req *pb.Create) error {
	n, created, err := e.ns.Create(req)
	e.reply.Ino, e.reply.Created = n.GetIno(), created
	if created && req.Open {
		e.need = pb.Level_WRITE
	}
	return err
}

func getXattrs(e *evaluation, req *pb.GetXattrs) error {
	n, err := e.ns.Inode(req.Ino)
	if err == nil {
		e.reply.Ino, e.reply.Xattrs = n.Ino, e.ns.Xattrs(n)
	}
	return err
}

// commit is where a client that lost its lease, or its blocks, is fenced off.
func (s *Service) commit(e *evaluation, req *pb.Commit) (err error) {
	session := e.conn.session.id
	if s.leases.Level(session, req.Ino) != pb.Level_WRITE {
		return syscall.ESTALE
	}
	ends := make(map[uint64]uint64, 2)
	for _, x := range req.Extents {
		if err := posix.CheckRange(x.BlockOffset, x.Length); err != nil {
			return err
		}
		ends[x.Block] = max(ends[x.Block], x.BlockOffset+x.Length)
	}
	for block, end := range ends {
		var synced uint64
		for _, mark := range req.Synced {
			if mark.Block == block {
				synced = mark.Length
			}
		}
		if err := s.blocks.Admit(e.tx, session, block, end, synced); err != nil {
			return err
		}
	}
	e.reply.Ino = req.Ino
	e.reply.Count, err = e.ns.Commit(req)
	return err
}
