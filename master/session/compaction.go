package session

import (
	"context"

	"github.com/dfs/dfs/master/compact"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

// quietTerms is how long compaction leaves changed data alone: 20 s by default.
const quietTerms = 2

func (s *Service) compact(ctx context.Context) {
	pool := link.NewPool(s.config.Key)
	defer pool.Close()
	compact.Run(ctx, compact.Config{
		Update: s.Update, Blocks: s.blocks, Quiet: quietTerms * s.config.Term, Log: s.config.Log,
		Read: func(ctx context.Context, at *pb.Location, ranges []link.Range) ([]link.Miss, error) {
			return pool.Read(ctx, at, ranges, link.Limit(link.DefaultSilence))
		},
	})
}

// noteLayout tells compaction what an operation did to the layout of a file.
func (s *Service) noteLayout(e *evaluation) {
	if e.request.GetClone() != nil {
		for _, block := range e.ns.ChangedBlocks() {
			s.blocks.Share(e.tx, block)
		}
	}
	wrote, recounted := len(e.request.GetCommit().GetExtents()) > 0, e.request.GetSetAttr().GetChange().GetReplication() != 0
	for _, use := range e.ns.Used {
		if n := use.Inode; wrote && n.Spilled || recounted && n.Allocated > 0 {
			s.blocks.QueueFile(e.tx, n.Ino)
		}
	}
}
