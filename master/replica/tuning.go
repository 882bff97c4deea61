package replica

import (
	"time"

	"github.com/dfs/dfs/master/replica/reserve"
)

// A follower stands for election after 12 to 23 ticks of silence.
const (
	heartbeatTicks = 3
	electionTicks  = 12
)

// tuning holds the sizes and times that tests shrink.
type tuning struct {
	tick time.Duration
	// syncDelay is how long an entry stays unsynced if nobody waits for it.
	syncDelay time.Duration
	// hungSync is how long a sync may take before a leader hands over.
	hungSync time.Duration
	// applyInterval and applyWeight say when durable entries go to the store.
	applyInterval time.Duration
	applyWeight   int
	// maxWeight bounds the write sets that a leader's store lacks.
	maxWeight   int
	cacheWeight int

	segmentSize int
	// keptSegments of applied entries spare a briefly absent member a snapshot.
	// Up to four times as many stay while a member is catching up.
	keptSegments int

	reserve   int64
	freeSpace func(dir string) (int64, error)
}

var defaultTuning = tuning{
	tick:          50 * time.Millisecond,
	syncDelay:     50 * time.Millisecond,
	hungSync:      10 * time.Second,
	applyInterval: time.Second,
	applyWeight:   8 << 20,
	maxWeight:     32 << 20,
	cacheWeight:   32 << 20,
	segmentSize:   8 << 20,
	keptSegments:  4,
	reserve:       128 << 20,
	freeSpace:     reserve.FreeSpace,
}

func (t tuning) electionTimeout() time.Duration { return electionTicks * t.tick }
