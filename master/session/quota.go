package session

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// quotaPage bounds the quotas that one transaction lists.
const quotaPage = 64

// SetQuota returns once the change is durable. The counting goes on in the background.
func (s *Service) SetQuota(ctx context.Context, change *pb.QuotaChange) error {
	index, err := s.Update(func(tx kv.Txn) error {
		ns := s.namespace(tx, 0)
		dir, err := ns.Resolve(string(change.Path))
		if err == nil {
			err = ns.SetQuota(dir, change)
		}
		if err == nil {
			ns.Recount()
			ns.Finish()
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.WaitDurable(ctx, index)
}

// Quotas visits all quotas, oldest first.
func (s *Service) Quotas(visit func(*pb.PlacedQuota) error) error {
	for from, more := uint64(0), true; more; {
		var page []*pb.PlacedQuota
		_, err := s.Update(func(tx kv.Txn) error {
			ns := s.namespace(tx, 0)
			tx.Scan(kv.Quotas.Key(), kv.Quotas.Key(from), func(key, value []byte) bool {
				if q := new(pb.Quota); kv.Decode(tx, key, value, q) {
					path, _ := ns.Path(q.Dir) // empty if it is too deep to have one
					page = append(page, &pb.PlacedQuota{Path: []byte(path), Quota: q, Counting: ns.Counting()})
				}
				from = kv.Number(key, 0) + 1
				return len(page) < quotaPage
			})
			return nil
		})
		for i := 0; err == nil && i < len(page); i++ {
			err = visit(page[i])
		}
		if more = len(page) == quotaPage; err != nil {
			return err
		}
	}
	return nil
}

// reportQuotas adds to the answer of a StatFS. It waits for no lease, and grants none.
func (s *Service) reportQuotas(e *evaluation, req *pb.StatFS) error {
	e.ns.Used = nil
	if req.Dir == 0 {
		return nil
	}
	if req.Exact && (s.dischargeClosed(e.ns) || e.ns.Counting()) {
		e.ns.Recount()
		return namespace.ErrAgain
	}
	dir, err := e.ns.Peek(req.Dir)
	if err == nil {
		e.reply.Quotas = e.ns.QuotasOver(dir)
	}
	return err
}

// recount brings quotas up to date with new ones and with moved directories, until
// the reign ends. The work is stored, so the next reign goes on with it.
func (s *Service) recount(ctx context.Context) {
	ticker := time.NewTicker(tidyPeriod)
	defer ticker.Stop()
	for {
		done := false
		_, err := s.Update(func(tx kv.Txn) error {
			ns := s.namespace(tx, 0)
			done = ns.Recount()
			ns.Finish()
			return nil
		})
		if err == nil && !done {
			runtime.Gosched() // let calls in between the steps
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// Quotas count a file without names while it is open, and the master frees it some
// seconds after that. s.unnamed has those that are counted, so that nobody is refused
// for one that is closed already.

func (s *Service) noteUnnamed(e *evaluation) {
	for _, use := range e.ns.Used {
		switch n := use.Inode; {
		case !use.Changed || len(n.Quotas) == 0 && len(s.unnamed) == 0:
		case n.Nlink == 0 && n.Charged:
			s.unnamed[n.Ino] = true
		default:
			delete(s.unnamed, n.Ino)
		}
	}
}

// chargeUnnamed follows a chore that found the inode still held.
func (s *Service) chargeUnnamed(ns *namespace.Tx, ino uint64) {
	if s.heldByWriter(ino) && ns.ChargeUnnamed(ino, true) {
		s.unnamed[ino] = true
	}
}

// dischargeClosed reports whether it found any.
func (s *Service) dischargeClosed(ns *namespace.Tx) bool {
	count := 0
	for ino := range s.unnamed {
		if count < choresPerStep && !s.heldByWriter(ino) {
			count++
			delete(s.unnamed, ino)
			ns.ChargeUnnamed(ino, false)
		}
	}
	return count > 0
}

// makeRoom reports whether a call that a quota refused is worth another try.
func (s *Service) makeRoom() (made bool) {
	_, err := s.update(func(tx kv.Txn) error {
		ns := s.namespace(tx, 0)
		made = s.dischargeClosed(ns)
		ns.Finish()
		return nil
	})
	return made && err == nil
}

// heldByWriter leaves out read-only sessions, which must not keep a quota full.
func (s *Service) heldByWriter(ino uint64) bool {
	return slices.ContainsFunc(s.leases.Above(0, ino, pb.Level_NONE), func(id uint64) bool { return !s.sessions[id].readOnly() })
}
