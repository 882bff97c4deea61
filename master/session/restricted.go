package session

import (
	"slices"
	"time"

	"github.com/dfs/dfs/internal/filelock"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/master/access"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// A client comes by an inode through a request, a replayed request, a claim in a
// hello, or locks in a return. This file puts each of them to package access.

// rulesOf returns nil for the cluster key.
func (s *Service) rulesOf(ss *session, credential *trust.Credential) *access.Rules {
	if credential == nil {
		return nil
	}
	rules := &access.Rules{
		Root: credential.Root, ReadOnly: credential.ReadOnly,
		Holds: func(ino uint64) bool { return s.leases.Level(ss.id, ino) != pb.Level_NONE },
	}
	if user := credential.User; user != nil {
		rules.User = &pb.Caller{Uid: user.UID, Gid: user.GID}
	}
	return rules
}

func (ss *session) readOnly() bool { return ss.rules != nil && ss.rules.ReadOnly }

func (e *evaluation) authorize() error {
	if rules := e.conn.session.rules; rules != nil {
		return rules.Authorize(e.ns, e.request, time.Now().UnixNano())
	}
	return nil
}

// authorizeReplay keeps an old outcome from showing an inode that has since moved away.
func (e *evaluation) authorizeReplay(err error) error {
	rules := e.conn.session.rules
	if rules == nil || err != nil {
		return err
	}
	if _, freed := e.ns.Peek(e.reply.Ino); freed != nil {
		return nil
	}
	return rules.Reach(e.ns, e.reply.Ino)
}

func (e *evaluation) redact() {
	if rules := e.conn.session.rules; rules != nil {
		rules.Redact(e.ns, e.reply)
	}
}

// permits runs a check outside any request.
func (s *Service) permits(check func(*namespace.Tx) error) bool {
	_, err := s.update(func(tx kv.Txn) error { return check(s.namespace(tx, 0)) })
	return err == nil
}

func (s *Service) mayLock(ss *session, ino uint64, locks []*pb.Lock) bool {
	return ss.rules == nil || len(locks) == 0 ||
		s.permits(func(ns *namespace.Tx) error { return ss.rules.MayLock(ns, ino, locks...) })
}

// permittedClaims returns as much of each claim as the session could be granted
// now, and has the welcome report the rest as lost.
func (s *Service) permittedClaims(ss *session, claims []*pb.Claim, w *pb.Welcome) (permitted []*pb.Claim) {
	if ss.rules == nil {
		return claims
	}
	for i, claim := range claims {
		mayHold := func(level pb.Level) bool {
			return i < leaseLimits.PerSession && s.permits(func(ns *namespace.Tx) error { return ss.rules.MayHold(ns, claim.Ino, level) })
		}
		pinned := mayHold(pb.Level_PIN)
		if claim.Level == pb.Level_WRITE && (!pinned || !mayHold(pb.Level_WRITE)) {
			claim.Level, w.LostLeases = pb.Level_PIN, append(w.LostLeases, claim.Ino)
		}
		if len(claim.Locks) > 0 && (!pinned || !s.mayLock(ss, claim.Ino, claim.Locks)) {
			claim.Locks, w.LostLocks = nil, append(w.LostLocks, claim.Ino)
		}
		if pinned {
			permitted = append(permitted, claim)
		}
	}
	return permitted
}

// acceptLocks takes over the locks that a client granted itself.
func (s *Service) acceptLocks(ss *session, ino uint64, locks []*pb.Lock) {
	if s.mayLock(ss, ino, locks) {
		s.replaceLocks(ss, ino, locks)
	} else {
		s.takeLocks(ss, ino)
	}
}

// takeLocks ends the connection too, so that the client hears of the loss in its next welcome.
func (s *Service) takeLocks(ss *session, ino uint64) {
	s.replaceLocks(ss, ino, nil)
	ss.robbed[ino] = true
	s.detach(ss.conn)
}

// displaceLocks lets a session that is read-only, or can no longer reach a file,
// keep others from locking it for one term and no longer. The clock belongs to the
// file, so such sessions gain nothing by taking turns.
func (s *Service) displaceLocks(e *evaluation, ino uint64, want filelock.Lock) {
	asker := e.conn.session
	if asker.readOnly() {
		return
	}
	yielding := map[*session]bool{}
	for _, held := range s.locks[ino] {
		if holder := s.sessions[held.Session]; holder.rules != nil && holder != asker && held.Conflicts(want) &&
			(holder.readOnly() || holder.rules.Reach(e.ns, ino) != nil) {
			yielding[holder] = true
		}
	}
	switch since, known := s.obstructed[ino]; {
	case len(yielding) == 0:
	case !known:
		s.obstructed[ino] = time.Now()
	case time.Since(since) > s.config.Term:
		delete(s.obstructed, ino)
		for holder := range yielding {
			s.config.Log.WithField("client", holder.record.Name).Warn("a restricted client kept a writer waiting for a lock, and loses it")
			s.takeLocks(holder, ino)
		}
	}
}

// displaceReaders clears the way for locks that a writer has held all along. A
// read-only session with one in their way made it up, and must not cost the writer its own.
func (s *Service) displaceReaders(ss *session, claim *pb.Claim) {
	if ss.readOnly() || len(claim.Locks) == 0 {
		return
	}
	for _, held := range slices.Clone(s.locks[claim.Ino]) {
		if holder := s.sessions[held.Session]; holder.readOnly() &&
			slices.ContainsFunc(claim.Locks, func(l *pb.Lock) bool { return held.Conflicts(filelock.FromProto(ss.id, l)) }) {
			s.takeLocks(holder, claim.Ino)
		}
	}
}

// reviewObstructions wakes the calls that have waited long enough for displaceLocks.
func (s *Service) reviewObstructions(now time.Time) {
	for ino, since := range s.obstructed {
		restricted := false
		for _, held := range s.locks[ino] {
			restricted = restricted || s.sessions[held.Session].rules != nil
		}
		if !restricted {
			delete(s.obstructed, ino)
		} else if now.Sub(since) > s.config.Term {
			s.wake(ino)
		}
	}
}
