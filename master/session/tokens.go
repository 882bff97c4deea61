package session

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// maxOwned bounds the blocks of a restricted session, which one transaction reclaims.
	maxOwned = 2048
	// maxExcluded bounds the work of placing its block.
	maxExcluded = 4096
)

var (
	errBlockRange = fmt.Errorf("a block has at most %d bytes: %w", posix.MaxBlockSize, syscall.EINVAL)
	errManyBlocks = fmt.Errorf("a restricted client writes at most %d blocks at once: %w", maxOwned, syscall.EAGAIN)
	// To the client this is a block that has moved, so it maps its file again.
	errNoToken = fmt.Errorf("the client has no token for the block: %w", syscall.ENOENT)
)

// guardBlocks checks what a restricted client says about blocks. That it seals,
// releases and commits only its own is checked for every client.
func (s *Service) guardBlocks(e *evaluation) error {
	credential := e.conn.credential
	if credential == nil {
		return nil
	}
	switch op := e.request.Op.(type) {
	case *pb.Request_AllocateBlock:
		return s.guardAllocation(e, op.AllocateBlock)
	case *pb.Request_SealBlock:
		if op.SealBlock.Length > posix.MaxBlockSize {
			return errBlockRange
		}
	case *pb.Request_Commit:
		if slices.ContainsFunc(op.Commit.Extents, func(x *pb.Extent) bool { return x.BlockOffset+x.Length > posix.MaxBlockSize }) {
			return errBlockRange
		}
	case *pb.Request_LocateBlock:
		if !s.credentials.Reads(credential, op.LocateBlock.Block, op.LocateBlock.Token) {
			return errNoToken
		}
	case *pb.Request_ReportCorrupt:
		if !s.credentials.Reads(credential, op.ReportCorrupt.Block, op.ReportCorrupt.Token) {
			return errNoToken
		}
		return doubtError{op.ReportCorrupt}
	}
	return nil
}

func (s *Service) guardAllocation(e *evaluation, request *pb.AllocateBlock) error {
	request.Excluded = request.Excluded[:min(len(request.Excluded), maxExcluded)]
	switch {
	case request.Size > posix.MaxBlockSize:
		return errBlockRange
	case s.blocks.Owns(e.tx, e.conn.session.id, maxOwned):
		return errManyBlocks
	}
	return nil
}

// doubtError says that a report must be checked before it counts.
type doubtError struct{ report *pb.ReportCorrupt }

func (doubtError) Error() string { return "the report waits for the chunkd's verdict" }

// answerWhenChecked replies out of order, so the reply carries no state.
func (s *Service) answerWhenChecked(c *call, report *pb.ReportCorrupt) {
	s.spawn(func() {
		err := s.blocks.Doubt(c.conn.ctx, report)
		s.mu.Lock()
		defer s.unlock(nil)
		if err != nil {
			s.fail(c, err, 0)
		} else {
			s.send(c.conn, &pb.ToClient{Reply: &pb.Reply{Seq: c.request.Seq}}, 0)
		}
	})
}

// allowWriting lets a restricted client fill the block that it was given. A resent
// request may name one that has been taken from it since.
func (s *Service) allowWriting(e *evaluation) {
	request := e.request.GetAllocateBlock()
	if e.conn.credential != nil && request != nil && len(e.reply.Blocks) == 1 && s.blocks.Writable(e.tx, e.conn.session.id, e.reply.Blocks[0].Id) {
		s.credentials.AllowWriting(e.conn.credential, e.reply, min(request.Size, posix.MaxBlockSize))
	}
}

// allowReading lets a restricted client read the files in a reply that has its states.
func (s *Service) allowReading(e *evaluation) {
	r := e.request
	if e.conn.credential != nil && (e.locate || r.GetAcquire() != nil || r.GetCreate() != nil || r.GetClone() != nil) {
		s.credentials.AllowReading(e.conn.credential, e.reply)
	}
}
