package session

import (
	"fmt"
	"syscall"

	"github.com/dfs/dfs/proto/pb"
)

// ErrEvicted is the result of every call after an operator has evicted the client.
var ErrEvicted = fmt.Errorf("an operator evicted this client: %w", syscall.EIO)

// abandon fails all calls and open files for good, because no master will have the
// session back. It runs between links.
func (s *Session) abandon(cause error) {
	s.config.Log.WithError(cause).Error("every call now fails; unmount and mount again")
	s.mu.Lock()
	s.barred = cause
	s.mu.Unlock()
	lost := new(pb.Welcome)
	for _, claim := range s.hello.Claims {
		lost.LostLeases, lost.LostLocks = append(lost.LostLeases, claim.Ino), append(lost.LostLocks, claim.Ino)
	}
	s.holder.Resume(s.hello.Claims, lost)
	s.failPending(cause, func(*Call) bool { return true })
}
