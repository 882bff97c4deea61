package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/replica/store"
	"github.com/dfs/dfs/master/replica/writeset"
	"github.com/dfs/dfs/master/wal"
	"github.com/dfs/dfs/proto/pb"
)

// Backup writes a checksummed copy of the metadata at one point in time, while
// transactions go on. It has all that was committed before the call. On any
// member but the leader it fails with masters.NotLeader, before it writes.
func (r *Replica) Backup(ctx context.Context, w io.Writer) error {
	var g *Reign
	var s *store.Store
	err := ErrDeposed
	if r.do(func() { g, s = r.reign, r.store }) == nil && g != nil {
		if err = g.Confirm(ctx); err == nil {
			err = g.waitApplied(ctx, g.newest.Load())
		}
	}
	if errors.Is(err, ErrDeposed) {
		return masters.NotLeader(r.Leader())
	} else if err != nil {
		return err
	}
	// The pipe lets the store close while w is stalled.
	reader, writer := io.Pipe()
	var dumping sync.WaitGroup
	defer dumping.Wait()
	defer reader.Close()
	dumping.Go(func() { writer.CloseWithError(s.Dump(writer)) })
	defer breakWhenDone(ctx, writer)()
	defer breakWhenDone(r.ctx, writer)()
	_, err = io.Copy(w, reader)
	return err
}

// Restore makes a directory that holds no metadata into that of a lone master
// with the backup's keys and cluster id. The caller locks the directory.
func Restore(dir string, backup io.Reader) error {
	logPath := filepath.Join(dir, logName)
	stores, err := listStores(dir)
	if err != nil {
		return err
	}
	if _, err := os.Stat(logPath); err == nil || len(stores) > 0 {
		return fmt.Errorf("%s already holds a master's metadata; restore into an empty directory", dir)
	}
	dump, err := store.ReadDump(backup)
	if err != nil {
		return err
	}
	// With a new id it cannot be mistaken for a member of the old group.
	member, checkpoint := newID(), dump.Checkpoint
	checkpoint.Members, checkpoint.Removed = []*pb.RaftMember{{Id: member}}, nil
	// What the backup grants may have been revoked since, so the restore leaves its mark.
	dump.Extra = writeset.New(0, 0).Add(kv.Restores.Key(member), []byte{1})
	s, err := dump.Load(filepath.Join(dir, storeName(checkpoint.Index)), logrus.StandardLogger())
	if err != nil {
		return err
	}
	if err := s.Close(); err != nil {
		return err
	}
	// The log comes last, since a store without one is refused.
	log, _, err := wal.Open(logPath, wal.Options{SegmentSize: defaultTuning.segmentSize})
	if err != nil {
		return err
	}
	return errors.Join(log.Append(stateAt(checkpoint, member), nil), log.Close())
}
