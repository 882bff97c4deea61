package session

import (
	"context"
	"slices"
	"time"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

const (
	tidyPeriod = time.Second
	// lingerPeriods is how long an unlinked inode stays, even if nobody holds it.
	// A client that found its name just before can then still open it.
	lingerPeriods = 5
	// pinTerms is how long a lapsed session keeps deleted files from being freed. With
	// the term that it missed, that is a minute by default.
	pinTerms = 5
	// choresPerStep keeps the mutex held for about a millisecond.
	choresPerStep = 64
)

// tidy frees unlinked inodes and finishes truncates, until the reign ends.
func (s *Service) tidy(ctx context.Context) {
	ticker := time.NewTicker(tidyPeriod)
	defer ticker.Stop()
	var (
		marks []uint64 // the newest id at each of the last ticks
		next  uint64   // chores below this id are done, or in held
		held  []namespace.Chore
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.mu.Lock()
		marks = append(marks, s.ids.next)
		var due []namespace.Chore
		held = slices.DeleteFunc(held, func(c namespace.Chore) bool {
			free := !s.pinned(c.Ino)
			if free {
				due = append(due, c)
			}
			return free
		})
		s.mu.Unlock()
		held = append(held, s.doChores(due)...)
		if len(marks) <= lingerPeriods {
			continue
		}
		for end := marks[0] + 1; next < end && s.pinsKnown() && ctx.Err() == nil; {
			_, _ = s.Update(func(tx kv.Txn) error { // fails only when the reign is over
				due = namespace.Chores(tx, next, end, 16*choresPerStep)
				return nil
			})
			if next = end; len(due) > 0 {
				next = due[len(due)-1].ID + 1
			}
			held = append(held, s.doChores(due)...)
		}
		marks = marks[1:]
	}
}

func (s *Service) mayPin(ss *session) bool {
	return !ss.record.Lapsed || time.Since(ss.deadline) < pinTerms*s.config.Term
}

func (s *Service) pinned(ino uint64) bool {
	return s.leases.Held(ino) && slices.ContainsFunc(s.leases.Above(0, ino, pb.Level_NONE), func(id uint64) bool { return s.mayPin(s.sessions[id]) })
}

// pinsKnown reports whether every session that counts has told this reign which files it has open.
func (s *Service) pinsKnown() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ss := range s.sessions {
		if !ss.declared && s.mayPin(ss) {
			return false
		}
	}
	return true
}

// doChores returns those whose inodes are still in use.
func (s *Service) doChores(chores []namespace.Chore) (held []namespace.Chore) {
	for len(chores) > 0 {
		_, err := s.Update(func(tx kv.Txn) error {
			ns := s.namespace(tx, 0)
			defer ns.Finish()
			for range min(len(chores), choresPerStep) {
				switch ns.Tidy(chores[0], s.pinned(chores[0].Ino)) {
				case namespace.Unfinished:
					return nil
				case namespace.InUse:
					held = append(held, chores[0])
					s.chargeUnnamed(ns, chores[0].Ino)
				case namespace.Done:
					delete(s.unnamed, chores[0].Ino)
				}
				chores = chores[1:]
			}
			return nil
		})
		if err != nil {
			break
		}
	}
	return held
}
