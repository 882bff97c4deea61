package transfer

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBackgroundJobsTogetherTakeAThirdOfASlowDisksTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const jobs, steps, step = 4, 100, 20 * time.Millisecond
		throttle, start := newThrottle(DefaultBackgroundRate), time.Now()
		var running sync.WaitGroup
		for range jobs {
			running.Go(func() {
				pace := throttle.pacer(t.Context())
				for i := 0; i < steps && pace(1<<20) == nil; i++ {
					time.Sleep(step)
				}
			})
		}
		running.Wait()
		require.InEpsilon(t, 3*jobs*steps*step, time.Since(start), 0.1)
	})
}
