package agent

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/dfs/dfs/internal/wake"
)

// maxScrubPause makes a chunkd with few replicas check them more often.
const maxScrubPause = 10 * time.Minute

// Scrub verifies every closed replica about once a period, evenly spread, until
// ctx ends. The store marks the rotten ones, and the next heartbeat reports them.
// The order is random, so that restarts do not keep some from their turn.
func (a *Agent) Scrub(ctx context.Context, period time.Duration) {
	for {
		replicas := a.Store.List()
		rand.Shuffle(len(replicas), func(i, j int) { replicas[i], replicas[j] = replicas[j], replicas[i] })
		pause := min(period/time.Duration(len(replicas)+1), maxScrubPause)
		for _, replica := range replicas {
			if wake.Sleep(ctx, pause) != nil {
				return
			}
			if now, ok := a.Store.Get(replica.ID); !ok || !now.Finalized || now.Corrupt {
				continue
			}
			if err := a.Transfers.Verify(ctx, replica.ID); err != nil && ctx.Err() == nil {
				a.Log.WithField("block", replica.ID).WithError(err).Debug("a replica failed its scrub")
			}
		}
		if wake.Sleep(ctx, pause) != nil {
			return
		}
	}
}
