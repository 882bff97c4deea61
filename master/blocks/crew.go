package blocks

import (
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxRepairs bounds the blocks in repair, maxTransfers the copies and
	// verifications that one chunkd takes part in. Chunkds also limit their rate.
	maxRepairs   = 1024
	maxTransfers = 4
	// maxBackoff is the most times that the wait after a failure doubles.
	maxBackoff = 10
)

// crew runs repairs, one at a time for each block.
type crew struct {
	random  *rand.Rand // Belongs to the mender's goroutine.
	running sync.WaitGroup

	mu        sync.Mutex
	blocks    map[uint64]bool
	transfers map[uint64]int
	failures  *simplelru.LRU[uint64, int]
}

func newCrew() *crew {
	failures, _ := simplelru.NewLRU[uint64, int](maxScheduled, nil) // Only a bad size fails.
	return &crew{random: newRandom(), blocks: map[uint64]bool{}, transfers: map[uint64]int{}, failures: failures}
}

func (c *crew) has(block uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.blocks[block]
}

func (c *crew) idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.transfers) == 0
}

func (c *crew) wait() { c.running.Wait() }

// start runs work on a block unless that would go over a limit. Then it calls
// done, with a wait in ticks that grows with each failure in a row.
func (c *crew) start(block uint64, nodes []uint64, work func() error, done func(ticks int)) (started bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blocks[block] || len(c.blocks) >= maxRepairs ||
		slices.ContainsFunc(nodes, func(node uint64) bool { return c.transfers[node] >= maxTransfers }) {
		return false
	}
	c.blocks[block] = true
	for _, node := range nodes {
		c.transfers[node]++
	}
	c.running.Go(func() { done(c.finish(block, nodes, work())) })
	return true
}

func (c *crew) finish(block uint64, nodes []uint64, err error) (ticks int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.blocks, block)
	for _, node := range nodes {
		if c.transfers[node]--; c.transfers[node] == 0 {
			delete(c.transfers, node)
		}
	}
	if err == nil {
		c.failures.Remove(block)
		return 0
	}
	failures, _ := c.failures.Get(block)
	c.failures.Add(block, min(failures+1, maxBackoff))
	return 1 << failures
}
