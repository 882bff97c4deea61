package session

import (
	"context"
	"errors"
	"time"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

const evictionPoll = 20 * time.Millisecond

// ErrNoSuchClient means that no session has or had the id.
var ErrNoSuchClient = errors.New("no client has that id")

var errEvicted = errors.New("the client was evicted")

// Evict bars a session for good, and returns once all that it held is free.
//
// That cannot be at once: the client trusts its leases until it learns of this, or
// its term runs out. The bar is stored, so any leader finishes what this one began,
// and a client that wakes up much later is still refused.
func (s *Service) Evict(ctx context.Context, id uint64) error {
	index, err := s.Update(func(tx kv.Txn) error {
		if ss := s.sessions[id]; ss != nil {
			kv.Store(tx, kv.Evictions.Key(id), ss.record)
			s.detach(ss.conn)
		} else if tx.Get(kv.Evictions.Key(id)) == nil {
			return ErrNoSuchClient
		}
		return nil
	})
	for ended := false; err == nil; {
		if err = s.reign.WaitDurable(ctx, index); ended || err != nil {
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(evictionPoll):
			ended, index, err = s.endIfLapsed(id)
		}
	}
	return err
}

func (s *Service) endIfLapsed(id uint64) (ended bool, index uint64, err error) {
	s.mu.Lock()
	defer s.unlock(nil)
	ss := s.sessions[id]
	if ss != nil && ss.record.Lapsed {
		index, err = s.end(ss)
		return true, index, err
	}
	index, err = s.update(func(kv.Txn) error { return nil })
	return ss == nil, index, err
}

// refuseEvicted answers the hello of an evicted session. A client gives up its caches
// before it says hello, so nobody need wait for its term to run out.
func (s *Service) refuseEvicted(c *conn, id uint64) error {
	if id == 0 {
		return nil
	}
	_, err := s.update(func(tx kv.Txn) error {
		if tx.Get(kv.Evictions.Key(id)) != nil {
			return errEvicted
		}
		return nil
	})
	if errors.Is(err, errEvicted) {
		if ss := s.sessions[id]; ss != nil && !ss.record.Lapsed {
			s.lapse(ss)
		}
		c.stream.Queue(&pb.ToClient{Evicted: true})
	}
	return err
}
